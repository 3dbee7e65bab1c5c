"""Rejudging corrected touches in the golden store, whose first touch is a simulated attack from the left at 3.467 s."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from fera_live.analysis.model_selection.paths import SHIPPED_MOVES
from fera_live.analysis.referee.config import CallConfig
from fera_live.bus.messages import Clip, Poses, Replay
from fera_live.formats.track import read_track
from fera_live.history.bout.events import AddTouchEvent, CorrectionEvent, DecisionEvent
from fera_live.history.store import bouts, queries
from fera_live.history.store.database import Store
from fera_live.history.store.label_queue import read_label_queue
from fera_live.learning.feedback.decisions import read_decided_touches
from fera_live.learning.feedback.priority import build_feature_batch
from fera_live.runtime import rejudging
from tests.support.piste_driver import SKELETONS, PisteDriver, create_call, create_touch

CALL_CONFIG = CallConfig(min_confidence=0.5, language_model="none")


@pytest.fixture
def store(tmp_path):
    with Store(shutil.copytree(Path(__file__).parents[1] / "golden/6e8a264/store", tmp_path / "store")) as store:
        yield store


def apply_event_and_rejudge(store, event, bout=1):
    bouts.add_event(store, bout, event)
    while rejudging.judge_next_touch(store, CALL_CONFIG):
        pass
    return queries.read_bout(store, bout).touches


def test_rejudging_changed_lamp_uses_stored_track(store):
    (entry,) = apply_event_and_rejudge(store, CorrectionEvent(1, {"left": "off_target"}))
    assert entry.suggestion.priority == "left"
    assert entry.suggestion.point == "none"
    assert not entry.needs_call
    assert entry.opinion
    (entry,) = apply_event_and_rejudge(store, CorrectionEvent(1, {"left": "none"}))
    assert entry.suggestion.point == "right"
    assert not entry.contested
    assert entry.opinion is None


def test_rejudging_moved_touch_ends_phrase_at_hit_time(store):
    (entry,) = apply_event_and_rejudge(store, CorrectionEvent(1, clip_time_s=2.0))
    moves = store.query_scalar("SELECT json_extract(call, '$.moves') FROM touches WHERE id = 1")
    assert "step_forward" in moves
    assert "lunge" not in moves
    assert entry.opinion is None


@pytest.mark.parametrize("track_content", [None, b"truncated"])
def test_rejudging_without_track_abstains(store, track_content):
    (track,) = store.track_directory.iterdir()
    if track_content:
        track.write_bytes(track_content)
    else:
        track.unlink()
    (entry,) = apply_event_and_rejudge(store, CorrectionEvent(1, {"left": "off_target"}))
    assert entry.suggestion.priority == "unknown"
    assert entry.suggestion.point == "unknown"


def test_rejudging_untimed_touch_abstains_until_time_is_set(store):
    store.execute("UPDATE touches SET hindrance = 'untimed' WHERE id = 1")
    (entry,) = apply_event_and_rejudge(store, CorrectionEvent(1, {"right": "off_target"}))
    assert "moment of the hit is not known" in entry.suggestion.call
    bouts.add_event(store, 1, DecisionEvent(1, "left"))
    assert read_decided_touches(store, "foil") == []
    (entry,) = apply_event_and_rejudge(store, CorrectionEvent(1, clip_time_s=3.47))
    assert entry.suggestion.point == "left"
    assert len(read_decided_touches(store, "foil")) == 1


def test_rejudging_added_touch_has_suggestion_only_with_replay(store):
    for event, expected_point in ((AddTouchEvent(1, 3.4), "left"), (AddTouchEvent(1), "unknown")):
        added_id = max(entry.id for entry in apply_event_and_rejudge(store, event))
        touches = apply_event_and_rejudge(store, CorrectionEvent(added_id, {"left": "on", "right": "on"}))
        assert [entry.suggestion.point for entry in touches if entry.id == added_id] == [expected_point]


def test_rejudging_concurrent_correction_discards_stale_call(store, monkeypatch):
    judge_touch = rejudging._judge_touch

    def add_concurrent_correction(*arguments):
        bouts.add_event(store, 1, CorrectionEvent(1, {"left": "none"}))
        return judge_touch(*arguments)

    monkeypatch.setattr(rejudging, "_judge_touch", add_concurrent_correction)
    (entry,) = apply_event_and_rejudge(store, CorrectionEvent(1, {"left": "off_target"}))
    assert entry.suggestion.point == "right"


def test_learn_sees_corrected_time_and_lamps(store):
    def read_features():
        return build_feature_batch(read_decided_touches(store, "foil"), "foil", SHIPPED_MOVES).features.tolist()

    original_features = read_features()
    bouts.add_event(store, 1, CorrectionEvent(1, clip_time_s=3.0))
    assert read_decided_touches(store, "foil")[0].incident.contact_s == 3.0
    assert read_features() != original_features
    bouts.add_event(store, 1, CorrectionEvent(1, {"left": "none"}))
    assert read_decided_touches(store, "foil") == []
    assert read_label_queue(store, "foil") == []


def test_rejudging_correction_before_track_is_saved_is_judged_again(tmp_path):
    piste = PisteDriver(tmp_path)
    touch = create_touch(3)
    (entry,) = piste.send_messages(touch, create_call(touch)).bout.touches
    apply_event_and_rejudge(piste.store, CorrectionEvent(entry.id, {"left": "off_target"}))
    assert not piste.view.bout.touches[0].needs_call
    poses = [Poses(index / 10, SKELETONS, np.ones((2, 17))) for index in range(41)]
    (entry,) = piste.send_messages(*poses, Replay(touch.id, Clip([0.0, 4.0], (1280, 720)))).bout.touches
    assert entry.needs_call
    assert read_track(piste.store.get_track_path(piste.run, touch.id))[1][0].lamps == entry.lamps
