"""The delay that `TimingStage` gives a live touch, for each source of lamps and each profile."""

import pytest

from fera_live.analysis.timing.stage import TimingStage
from fera_live.analysis.touch.stage import TouchStage
from fera_live.bus.messages import Hit, ProfileChanged, Touch
from fera_live.core.fencing import SIDES
from fera_live.core.piste_profile import Profile
from tests.analysis.timing.broadcast import BOX, OVERLAY, make_frames


def get_delays(profile, box_s=(1.12,), lamps_s=(1.6,), source="picture", restored=(), **options):
    """Return the touches' delays as a `pytest.approx`. Each touch must be emitted at its second hit, with no wait."""
    stage = TimingStage(TouchStage(), profile, **options)
    delays_s = []
    for touch in restored:
        stage.restore_output(touch)
    list(stage.handle_message(ProfileChanged("start", profile)))
    for frame in make_frames(lamps_s[-1] + 0.1, box_s, lamps_s):
        assert not list(stage.handle_message(frame))
        if round(frame.t, 2) in lamps_s:
            outputs = [
                output for side in SIDES for output in stage.handle_message(Hit.from_lamp(frame.t, side, "on", source))
            ]
            delays_s += [output.delay_s for output in outputs if isinstance(output, Touch)]
    return pytest.approx(delays_s, abs=0.05)


@pytest.mark.parametrize(
    ("profile", "options", "expected"),
    [
        (Profile(lamps=OVERLAY), {}, -0.5),
        (Profile(lamps=OVERLAY), {"is_delay_explicit": True}, 0),
        (Profile(lamps=OVERLAY, camera_delay_s=-0.3), {}, -0.3),
        (Profile(lamps=BOX), {}, 0),
        (Profile(lamps=BOX, camera_delay_s=0.3), {}, 0.3),
        (Profile(lamps=BOX, camera_delay_s=0.3, box="favero:COM3"), {}, 0),
        (Profile(lamps=BOX, camera_delay_s=0.3), {"has_box_recording": True, "is_delay_explicit": True}, 0),
        (Profile(lamps=BOX, camera_delay_s=0.3, microphone="Hall"), {}, 0),
    ],
    ids=["estimated", "off", "manual", "filmed box", "filmed box, manual", "data link", "box recording", "microphone"],
)
def test_timing_stage_picture_touch_gets_the_delay_meant_for_lamps(profile, options, expected):
    assert get_delays(profile, **options) == [expected]


@pytest.mark.parametrize("source", ["box", "key"])
def test_timing_stage_other_source_is_not_shifted(source):
    assert get_delays(Profile(lamps=OVERLAY, camera_delay_s=0.3), source=source) == [0]


def test_timing_stage_leading_overlay_applies_from_the_second_touch():
    assert get_delays(Profile(lamps=OVERLAY), box_s=(1.8, 4.8), lamps_s=(1.6, 4.6)) == [0, 0.16]


def test_timing_stage_restart_keeps_the_pooled_delay():
    restored = [Touch(str(t), t, dict.fromkeys(SIDES, "on"), dict.fromkeys(SIDES, t), delay_s=-0.5) for t in (-9, -5)]
    assert get_delays(Profile(lamps=OVERLAY), box_s=(), restored=restored) == [-0.5]
