"""The CSV and MP4 exports, the replay overlay, and name rendering."""

import csv
import io

import av
import numpy as np
import pytest
from anyascii import anyascii
from msgspec.structs import replace

from fera_live.history.bout.events import AppealEvent, CardEvent, DecisionEvent
from fera_live.history.store.queries import read_bout
from fera_live.web.export.csv_export import export_csv
from fera_live.web.export.mp4_export import PANEL_HEIGHT, export_mp4, format_caption
from fera_live.web.export.name_rendering import draw_name
from fera_live.web.export.overlay import OverlayLamp, PrioritySpan, read_overlay
from tests.support.piste_driver import PisteDriver, create_call, create_touch


def read_csv_rows(piste, delimiter=","):
    text = export_csv(piste.store, read_bout(piste.store, piste.view.bout.id))
    return list(csv.reader(io.StringIO(text), delimiter=delimiter))


def test_export_csv_lists_events_with_running_score(tmp_path):
    piste = PisteDriver(tmp_path, left='Ana "Z", Jr', right="李娜", kind="pool")
    first_id = piste.add_touch()
    for event in (
        CardEvent("right", "yellow"),
        CardEvent("right", "yellow"),
        DecisionEvent(piste.add_touch(), "right"),
        AppealEvent("left", False),
    ):
        piste.add_event(event)
    piste.add_event(DecisionEvent(first_id, "left"))
    header, *cells = read_csv_rows(piste)
    table = [dict(zip(header, row, strict=True)) for row in cells]
    assert [
        (row["event"], row["decision"], row["overruled"], row["left_score"], row["right_score"]) for row in table
    ] == [
        ("touch", "left", "", "1", "0"),
        ("touch", "right", "yes", "1", "1"),
        ("yellow card", "", "", "1", "1"),
        ("red card", "", "", "2", "1"),
        ("appeal rejected", "", "", "2", "1"),
    ]
    assert table[0]["left"] == 'Ana "Z", Jr'
    assert table[0]["right"] == "李娜"
    assert table[1]["suggestion"] == "left"
    assert "moves=" in table[0]["models"]


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "x;=1+1;", 'x;"=1'])
@pytest.mark.parametrize("delimiter", ",;")
def test_export_csv_formula_in_name_is_escaped(tmp_path, name, delimiter):
    piste = PisteDriver(tmp_path, source=name, left=name)
    piste.add_touch()
    assert not [cell for cell in read_csv_rows(piste, delimiter)[1] if cell.strip('" \t').startswith(tuple("=+-@"))]


def test_overlay_uses_clip_time_and_hides_call_from_trainee(tmp_path):
    piste = PisteDriver(tmp_path, trainee=True)
    touch_id = piste.add_recorded_touch().id
    hidden = read_overlay(piste.store, touch_id)
    assert hidden.priority == []
    assert hidden.deciding_s is None
    assert hidden.moves == {"left": [], "right": []}
    assert "Attack" not in str(read_csv_rows(piste))
    piste.add_event(DecisionEvent(touch_id, "left"))
    overlay = read_overlay(piste.store, touch_id)
    assert overlay.priority == [PrioritySpan(5.5, 6, "left")]
    assert overlay.deciding_s == 5.5
    assert overlay.lamps["left"] == OverlayLamp(6, "on")
    assert [(move.start_s, move.moves) for move in overlay.moves["left"]] == [(5.5, ("lunge",))]
    assert overlay.skeletons[0][1][0] == pytest.approx([1000 / 1280, 100 / 720], abs=1e-4)


@pytest.mark.parametrize(("skeletons", "full_clip", "duration_s"), [(True, False, 5), (False, True, 7)])
def test_export_mp4_renders_overlay(tmp_path, skeletons, full_clip, duration_s):
    piste = PisteDriver(tmp_path, left="李娜", kind="pool")
    export_mp4(tmp_path, piste.add_recorded_touch().id, tmp_path / "out.mp4", "fr", skeletons, full_clip)
    with av.open(tmp_path / "out.mp4") as container:
        decoder = container.streams.video[0].codec_context
        assert decoder.name == "h264"
        assert decoder.pix_fmt == "yuv420p"
        frames = {round(frame.time, 2): frame.to_ndarray(format="bgr24") for frame in container.decode()}
    assert min(frames) == 0
    assert max(frames) == duration_s
    assert (frames[0][350, 200, 2] > 150) == skeletons
    before, lit = (frames[round(duration_s - offset_s, 2)][-PANEL_HEIGHT + 20, 30] for offset_s in (1.1, 1))
    assert before.max() < 90
    assert lit[2] > 200
    assert np.argmax(lit) == 2


@pytest.mark.parametrize(
    ("dropped_frames", "expected_span_s"), [((19, 20, 21, 22), 5.2), ((21, 22, 23), 5), ((66, 67, 68, 69), 5)]
)
def test_export_mp4_dropped_frames_keep_replay_span(tmp_path, dropped_frames, expected_span_s):
    export_mp4(tmp_path, PisteDriver(tmp_path).add_recorded_touch(dropped_frames).id, tmp_path / "out.mp4", "en")
    with av.open(tmp_path / "out.mp4") as container:
        assert container.duration / av.time_base == pytest.approx(expected_span_s + 1 / 30, abs=0.01)
        assert max(frame.time for frame in container.decode()) == pytest.approx(expected_span_s)


def render_name(name):
    image = np.zeros((70, 390, 3), np.uint8)
    draw_name(image, name, 50, (255, 255, 255))
    return image


@pytest.mark.parametrize("name", ["李娜", "오상욱", "Δήμη", "Nguyễn Thị Lệ", "太田 ゆうき", "Юлия", "محمد", "Łęcka"])
def test_draw_name_supported_script_has_own_glyphs(name):
    for letter in (letter for letter in name if not letter.isascii()):
        image = render_name(letter)
        assert image.any()
        assert not any(np.array_equal(image, render_name(text)) for text in ("?", anyascii(letter), "\ue000"))


def test_draw_name_missing_glyph_is_transliterated():
    assert np.array_equal(render_name("สมชาย🤺"), render_name("smchay"))


def test_draw_name_long_name_is_not_cropped():
    image = render_name("Αλεξάνδρα Παπακωνσταντίνου-Nguyễn")
    assert image.any()
    assert not image[:, :4].any()
    assert not image[:, -4:].any()


def test_export_mp4_chinese_and_korean_names_are_drawn(tmp_path):
    piste = PisteDriver(tmp_path, left="张家朗", right="오상욱")
    export_mp4(tmp_path, piste.add_recorded_touch().id, tmp_path / "out.mp4", "en")
    with av.open(tmp_path / "out.mp4") as container:
        panel = next(container.decode(video=0)).to_ndarray(format="gray")[-PANEL_HEIGHT:]
    for name, left in (("张家朗", 20), ("오상욱", 870)):
        expected = render_name(name)[14:66, :, 0]
        assert np.corrcoef(panel[16:68, left : left + 390].ravel(), expected.ravel())[0, 1] > 0.9


def test_format_caption_abstention_has_no_suggestion_prefix(tmp_path):
    piste = PisteDriver(tmp_path)
    piste.add_touch()
    touch = create_touch(piste.t + 3)
    bout = piste.send_messages(touch, replace(create_call(touch), priority="unknown", call="No suggestion.")).bout
    captions = [format_caption(bout, record, "en") for record in bout.touches]
    assert captions == ["Suggests: Attack from the left. Point left.", "No suggestion."]
