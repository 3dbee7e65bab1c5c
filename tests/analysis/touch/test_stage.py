"""Tests the hit detection and touch stages together, on synthetic frames, key presses and real broadcasts."""

import json

import numpy as np
import pytest
from msgspec.structs import replace

from fera_live.analysis.touch.stage import TouchStage
from fera_live.bus.messages import Frame, Hit, Lamps, LampVisibility, Pause, ProfileChanged, SourceFinished, Tick, Touch
from fera_live.bus.stage import run_stages
from fera_live.core.piste_profile import Profile
from fera_live.runtime import stage_factory
from fera_live.sources.camera.video_reader import VideoReader

REGIONS = {
    "left_on": (0.1, 0.4, 0.2, 0.6),
    "left_off_target": (0.35, 0.4, 0.45, 0.6),
    "right_off_target": (0.55, 0.4, 0.65, 0.6),
    "right_on": (0.8, 0.4, 0.9, 0.6),
}
RED, GREEN, WHITE = (30, 30, 240), (40, 230, 30), (245, 245, 245)


def render_frames(*patches, fps=25, duration_s=8):
    """Each of `patches` is (lamp name or region, start_s, end_s, BGR colour or a function of time that returns one)."""
    for t in np.arange(duration_s * fps) / fps:
        image = np.full((100, 200, 3), 50, np.uint8)
        for region, start, end, colour in patches:
            if start <= t < end:
                x1, y1, x2, y2 = np.rint(np.multiply(REGIONS.get(region, region), (200, 100, 200, 100))).astype(int)
                image[y1:y2, x1:x2] = colour(t) if callable(colour) else colour
        yield Frame(float(t), image, (200, 100))


def detect_touches(messages, regions=REGIONS, manual_touches=(), weapon="foil"):
    outputs = run_stages(stage_factory.create_touch_stages(regions, manual_touches, weapon), messages)
    return [
        (pytest.approx(message.time_s, abs=0.07), *message.lamps.values())
        for message in outputs
        if isinstance(message, Touch)
    ]


@pytest.mark.parametrize("fps", [15, 25, 60])
def test_stage_each_halt_emits_one_touch(fps):
    patches = [("left_on", 1, 3, RED), ("right_on", 1.28, 3, GREEN), ("right_off_target", 6, 8, WHITE)]
    assert detect_touches(render_frames(*patches, fps=fps)) == [(1, "on", "on"), (6, "none", "off_target")]


MOTION = (0, 0, 0.05, 0.1), 0, 8, lambda t: 30 * t  # prevents the video from being detected as frozen
CASES = {
    "lit from the start": ([("right_on", 0, 2, GREEN)], []),
    "lit from the start, hidden, seen again": (
        [("right_on", 0, 3, GREEN), ((0.7, 0, 1, 1), 1, 1.5, (180, 180, 180))],
        [],
    ),
    "one red frame": ([("left_on", 2, 2.02, RED)], []),
    "a banner that drifts in": ([("left_on", 1, 8, lambda t: (50, 50, 50 + 22 * (t - 1)))], []),
    "a white jacket in front of the box": ([((0, 0, 1, 1), 2, 3, (238, 238, 238))], []),
    "a second lamp soon after the lockout": (
        [("left_on", 1, 3, RED), ("right_on", 1.8, 3, GREEN)],
        [(1, "on", "none"), (1, "on", "unknown")],
    ),
    "a second lamp long after it": ([MOTION, ("left_on", 1, 3, RED), ("right_on", 2.4, 3, GREEN)], [(1, "on", "none")]),
    "an overlay's second lamp, a little late": (
        [("left_on", 1, 3, RED), ("right_on", 1.43, 3, GREEN)],
        [(1, "on", "none"), (1, "on", "on")],
    ),
    "hidden for a moment": ([("left_on", 1, 3.2, RED), ("left_on", 3.8, 6, RED)], [(1, "on", "none")]),
    "hidden by someone who lingers": (
        [("left_on", 1, 7, RED), ((0, 0, 0.3, 1), 2.5, 5, (180, 180, 180))],
        [(1, "on", "none")],
    ),
    "the same lamp again soon": (
        [("left_on", 1, 3, RED), ("left_on", 4.2, 6, RED)],
        [(1, "on", "none"), (4.2, "on", "none")],
    ),
    "flicker": ([("left_on", 1, 5, lambda t: 50 if round(t * 25) % 3 == 2 else RED)], [(1, "on", "none")]),
    "white in a coloured lamp's region": ([("right_on", 1, 3, WHITE)], [(1, "none", "unknown")]),
    "on the last frame": ([("left_on", 7.95, 8, RED)], [(7.96, "on", "unknown")]),
    "white, then colour": ([("left_off_target", 1, 3, WHITE), ("left_on", 1.1, 3, RED)], [(1, "off_target", "none")]),
}


@pytest.mark.parametrize(("patches", "expected"), CASES.values(), ids=CASES)
def test_stage_lamp_scenario_emits_expected_touches(patches, expected):
    assert detect_touches(render_frames(*patches)) == expected


def create_key_hit(time_s, side, lamp="on"):
    return Hit.from_lamp(time_s, side, lamp, "key")


def test_stage_key_without_camera_emits_lamps_then_touch():
    stage = TouchStage()
    assert list(stage.handle_message(create_key_hit(3, "right"))) == [Lamps(3, {"left": "none", "right": "on"})]
    assert not list(stage.handle_message(Tick(3.9)))
    assert list(stage.handle_message(Tick(4.6))) == [Touch.from_hits({"right": ("on", 3)})]


def test_stage_keys_within_halt_form_one_touch():
    keys = [
        create_key_hit(3, "right"),
        create_key_hit(3.1, "right"),
        create_key_hit(3.7, "left", "off_target"),
        create_key_hit(4, "right", "off_target"),
        create_key_hit(9, "left"),
    ]
    assert detect_touches(keys) == [(3, "off_target", "on"), (9, "on", "none")]


def test_stage_key_during_halt_revises_touch():
    frames = list(render_frames(("right_on", 1, 3, GREEN)))
    outputs = run_stages(
        stage_factory.create_touch_stages(REGIONS, []),
        [*frames[:55], create_key_hit(2.2, "left", "off_target"), *frames[55:]],
    )
    first, second = (message for message in outputs if isinstance(message, Touch))
    assert first.revision == 0
    assert first.lamps == {"left": "none", "right": "on"}
    assert second.id == first.id
    assert second.revision == 1
    assert second.lamps == {"left": "off_target", "right": "on"}


DOUBLE = ("left_on", 2, 4, RED), ("right_on", 2.2, 4, GREEN)


def test_stage_second_lamp_in_frame_gap_counts():
    assert detect_touches(frame for frame in render_frames(*DOUBLE) if not 2.15 < frame.t < 2.7) == [(2, "on", "on")]


def test_stage_unobserved_lamp_is_unknown():
    before = [frame for frame in render_frames(*DOUBLE) if frame.t < 2.15]
    assert detect_touches([*before, Tick(3.5)]) == [(2, "on", "unknown")]
    # A restarted stage gets the first hit from the journal, and has missed the second.
    after = [frame for frame in render_frames(*DOUBLE) if frame.t > 2.3]
    assert detect_touches([Hit.from_lamp(2, "left", "on", "picture"), *after]) == [(2, "on", "unknown")]


def test_stage_source_finished_flushes_last_lamp():
    messages = [*render_frames(("left_on", 7.7, 8, RED), ("right_on", 7.95, 8, GREEN)), SourceFinished("source", 7.96)]
    hit_stage, stage = stage_factory.create_touch_stages(REGIONS, ())
    detections = [output for message in messages for output in hit_stage.handle_message(message)]
    *_, touch = (output for message in detections for output in stage.handle_message(message))
    assert touch.lamps == {"left": "on", "right": "on"}


@pytest.mark.parametrize(("resume_s", "expected"), [(3, [(3, "on", "none")]), (9, [])])
def test_stage_lamp_in_outage_counts_only_if_short(resume_s, expected):
    frames = render_frames(("left_on", resume_s - 0.5, resume_s + 1.5, RED), duration_s=12)
    assert detect_touches(frame for frame in frames if not 1 < frame.t < resume_s) == expected


@pytest.mark.parametrize(("break_s", "untimed"), [(0, False), (0.15, False), (0.3, True), (3, True)])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_stage_lamp_in_gap_or_freeze_is_untimed(is_frozen, break_s, untimed):
    frames = list(render_frames(MOTION, ("left_on", 4, 6, RED)))
    last = [frame for frame in frames if frame.t <= 4.02 - break_s][-1]
    frames = [
        replace(last, t=frame.t) if last.t < frame.t < 4.02 else frame
        for frame in frames
        if is_frozen or not last.t < frame.t < 4.02
    ]
    outputs = run_stages(stage_factory.create_touch_stages(REGIONS, ()), frames)
    assert [message.untimed for message in outputs if isinstance(message, Touch)] == [untimed]


def test_stage_aspect_ratio_change_emits_no_touch():
    # A green banner, which the crop moves into the green lamp's region.
    frames = render_frames(((0.7, 0.4, 0.78, 0.6), 0, 8, GREEN))
    assert not detect_touches(
        frame if frame.t < 3 else Frame(frame.t, frame.pixels[:, 25:165], (140, 100)) for frame in frames
    )


def test_stage_manual_touch_replaces_detected_lamps():
    manual_touches = [Touch.from_hits({"left": ("on", 1.7), "right": ("on", 1.8)})]
    patches = [("left_on", 1, 3, RED), ("right_on", 6, 8, GREEN)]
    assert detect_touches(render_frames(*patches), manual_touches=manual_touches) == [
        (1.7, "on", "on"),
        (6, "none", "on"),
    ]


def test_stage_restart_does_not_repeat_touches():
    manual_touch = Touch.from_hits({"left": ("on", 1)})
    stage = TouchStage([manual_touch])
    for touch in (manual_touch, Touch.from_hits({"left": ("on", 5.9), "right": ("on", 6)})):
        stage.restore_output(touch)
    assert not list(run_stages([stage], [create_key_hit(6, "right")]))


@pytest.mark.slow
def test_stage_real_broadcasts_match_labelled_touches(shared_directory):
    clips = json.loads((shared_directory / "data/clips/clips.json").read_text())
    marked = {name: clip for name, clip in clips.items() if clip.get("lamp_regions")}
    assert len(marked) >= 16
    for name, clip in marked.items():
        # No white lamp is marked in any of them.
        lamps = {"on": "on", "none": "unknown" if clip["weapon"] == "foil" else "none"}
        expected = [
            (min(filter(None, (touch["left_t"], touch["right_t"]))), lamps[touch["left"]], lamps[touch["right"]])
            for touch in clip["touches"]
        ]
        frames = VideoReader(shared_directory / "data/clips" / name).read_frames()
        assert detect_touches(frames, clip["lamp_regions"], weapon=clip["weapon"]) == expected, name


def test_stage_weapon_test_emits_lamps_but_no_touch():
    frames = render_frames(("left_on", 2, 3, RED), ("right_on", 6, 8, GREEN))
    pauses = [Pause("a", 1, np.inf), Pause("b", 5, 5)]
    outputs = list(run_stages(stage_factory.create_touch_stages(REGIONS, ()), [*pauses, *frames]))
    lamp_events = {(message.t, message.is_weapon_test) for message in outputs if isinstance(message, Lamps)}
    assert lamp_events == {(2, True), (6, False)}
    assert [message.time_s for message in outputs if isinstance(message, Touch)] == [6]


def test_stage_swapped_lamps_assign_red_to_right():
    swapped = ProfileChanged("a", Profile(swap_lamps=True, lamps=REGIONS))
    frames = render_frames(("left_on", 2, 4, RED), ("right_off_target", 2.1, 4, WHITE))
    assert detect_touches([swapped, *frames], {}) == [(2, "off_target", "on")]


@pytest.mark.parametrize(("last_frame_s", "expected_right"), [(11, "on"), (10.05, "unknown")])
def test_stage_frames_behind_the_clock_waits_for_second_lamp_until_they_stop(last_frame_s, expected_right):
    hits = {0: Hit.from_lamp(10, "left", "on", "picture"), 2: Hit.from_lamp(10.08, "right", "on", "picture")}
    messages = []
    for index in range(-5, 50):
        t = 10 + index / 25
        if t <= last_frame_s:
            messages += filter(None, [hits.get(index), LampVisibility(t, t)])
        messages.append(Tick(t + 3))
    (touch,) = (message for message in run_stages([TouchStage()], messages) if isinstance(message, Touch))
    assert touch.lamps == {"left": "on", "right": expected_right}
