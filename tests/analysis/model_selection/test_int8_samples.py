"""Tests the sampling of calibration frames, which needs no extra."""

from fera_live.analysis.model_selection.int8 import collect_samples
from fera_live.analysis.model_selection.paths import WEIGHTS_DIRECTORY, resolve_pose_models
from fera_live.analysis.model_selection.selection import InferenceConfig
from fera_live.bus.messages import Frame
from fera_live.runtime import stage_factory
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.demo import DEMO_CAMERA
from fera_live.sources.simulator.phrase_scripts import COMMON_SCRIPTS
from fera_live.sources.simulator.render import render_bout


def test_samples_videos_of_two_resolutions_are_both_sampled():
    large = [frame for frame, _ in zip(render_bout(simulate_bout(0, COMMON_SCRIPTS[:1], fps=4), DEMO_CAMERA), range(6))]
    small = [Frame(frame.t, frame.pixels[::2, ::2].copy(), (640, 360)) for frame in large]
    models = resolve_pose_models(WEIGHTS_DIRECTORY)
    samples = collect_samples(
        [large, small],
        lambda: stage_factory.create_pose_stage(InferenceConfig(models.detector, models.poses[-1], "fp32", "")),
    )
    assert {sample.image.shape for sample in samples} == {large[0].pixels.shape, small[0].pixels.shape}
