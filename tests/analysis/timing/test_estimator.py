"""The delay measured at one touch of a synthetic broadcast, and its pooling over neighbouring touches."""

import numpy as np
import pytest
from msgspec.structs import replace

from fera_live.analysis.timing.estimator import DelayEstimator
from fera_live.analysis.timing.measurement import DelayMeasurement
from fera_live.analysis.timing.pooling import TouchObservation, compute_histogram, pool_delay
from fera_live.bus.messages import Tone
from tests.analysis.timing.broadcast import OVERLAY, make_frames, make_touch

TOUCH = make_touch(1.6)


def estimate_delay(frames, touch=TOUCH, tones=(), swap_lamps=False):
    estimator = DelayEstimator(OVERLAY, lambda: tones, swap_lamps)
    for frame in frames:
        estimator.add_frame(frame)
    estimator.measure_touch(touch)
    return estimator.estimate_delay(touch)


@pytest.mark.parametrize("pan_speed", [0, 110])
@pytest.mark.parametrize("delay_s", [-0.8, -0.48, -0.2, 0.2])
def test_estimator_box_in_view_gives_its_delay(delay_s, pan_speed):
    frames = make_frames(2.3, [1.6 + delay_s], [1.6], pan_speed=pan_speed)
    assert estimate_delay(frames) == pytest.approx(delay_s, abs=0.05)


@pytest.mark.parametrize("pan_speed", [0, 110])
@pytest.mark.parametrize("box_s", [[], [1.6], [0.0]], ids=["never lights", "in step", "already lit"])
def test_estimator_no_evidence_of_delay_gives_zero(box_s, pan_speed):
    assert estimate_delay(make_frames(2.3, box_s, [1.6], pan_speed=pan_speed)) == 0


@pytest.mark.parametrize(("swap_lamps", "expected"), [(False, 0), (True, -0.52)])
def test_estimator_lamp_counts_only_in_the_colour_that_lit(swap_lamps, expected):
    frames = make_frames(2.3, [1.12], [1.6], box_sides=["right"])
    assert estimate_delay(frames, make_touch(1.6, ["left"]), swap_lamps=swap_lamps) == pytest.approx(expected)


def test_estimator_slow_repeater_gives_zero():
    assert estimate_delay(make_frames(2.3, [1.88], [1.6])) == 0


def test_estimator_cut_to_coloured_shot_gives_zero():
    def cut_frame(frame):
        image = frame.pixels.copy()
        image[:290] = 255 - image[289::-1]
        image[40:80, 100:200] = 40, 40, 250
        return replace(frame, pixels=image) if frame.t > 1.78 else frame

    assert estimate_delay(map(cut_frame, make_frames(2.3, [], [1.6]))) == 0


@pytest.mark.parametrize(
    ("tones", "expected"),
    [
        ([Tone(1.18, 4000, -30, 0.8)], -0.5),
        ([Tone(0.9, 4000, -42, 0.8), Tone(1.18, 4000, -30, 0.8)], -0.5),
        ([Tone(1.18, 4000, -30, 0.3)], 0),
        ([Tone(1.18, 580, -30, 0.8, is_clear=False)], 0),
        ([Tone(0.2, 4000, -30, 0.8)], 0),
    ],
    ids=["buzzer", "louder of two", "short beep", "shout", "too early"],
)
def test_estimator_no_box_in_view_uses_only_a_clear_buzzer(tones, expected):
    assert estimate_delay(make_frames(2.3, [], [1.6]), tones=tones) == pytest.approx(expected)


STRONG, WEAK, LEADING = DelayMeasurement(-0.5, True), DelayMeasurement(-0.5, False), DelayMeasurement(0.2, True)


@pytest.mark.parametrize(
    ("measurements", "expected"),
    [
        ([STRONG, None, None], [-0.5] * 3),
        ([WEAK, None], [-0.5, 0]),
        ([WEAK, None, WEAK], [-0.5] * 3),
        ([STRONG, DelayMeasurement(0.2, False), STRONG], [-0.5] * 3),
        ([STRONG, STRONG, LEADING, STRONG, STRONG], [-0.5] * 5),
        ([STRONG, LEADING, STRONG], [-0.5, 0.2, -0.5]),
        ([STRONG] * 8 + [None] + [LEADING] * 8, [-0.5] * 8 + [0] + [0.2] * 8),
    ],
    ids=["inherited", "unconfirmed", "confirmed", "weak outlier", "strong outlier", "joined clips", "joined bouts"],
)
def test_pool_delay_one_scene_follows_the_majority(measurements, expected):
    observations = [TouchObservation(measurement, None) for measurement in measurements]
    assert [pool_delay(observations, index) for index in range(len(observations))] == pytest.approx(expected)


def test_pool_delay_another_scene_inherits_nothing():
    blue, grey = (compute_histogram(np.full((9, 16, 3), colour, np.uint8)) for colour in [(200, 60, 40), (90, 90, 90)])
    observations = [TouchObservation(STRONG, blue), TouchObservation(None, grey), TouchObservation(None, blue)]
    assert [pool_delay(observations, index) for index in range(3)] == [-0.5, 0, -0.5]
