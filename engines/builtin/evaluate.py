"""Measures PCK (the percentage of correct keypoints) on human-annotated stills.

Usage: `python -m engines.builtin.evaluate DATA MODEL...`. A MODEL is an ONNX file with RTMPose's interface, or the
teacher's .tflite. Each is given the box that encloses the true joints.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from engines.builtin.scenes import align_limb_sides, compute_enclosing_box, compute_torso_length
from engines.builtin.sources import AnnotatedStill, load_stills
from engines.builtin.teachers import BlazePoseTeacher
from engines.builtin.venues import HELD_OUT_GROUPS, VALIDATION_GROUP
from fera_live.analysis.inference import create_image_backend
from fera_live.analysis.pose.networks import PoseEstimator
from fera_live.analysis.pose.onnx_graphs import read_pose_graph
from fera_live.core.skeleton import BODY, WRISTS
from fera_live.core.types import Array

PCK_THRESHOLD = 0.2  # in torso lengths

PoseFunction = Callable[[Array, Array], Array]  # (image, box) -> joints (17, 2)


def load_pose_function(model: Path) -> PoseFunction:
    if model.suffix == ".tflite":
        teacher = BlazePoseTeacher(model)
        return lambda image, box: teacher.predict_pose(image, teacher.compute_roi(image, box)).xy
    estimate = PoseEstimator(create_image_backend("fp32"), read_pose_graph(model))
    return lambda image, box: next(estimate(image, [box]))[0]


def score_still(estimate: PoseFunction, still: AnnotatedStill) -> Iterator[tuple[list[bool], list[bool]]]:
    """For each fencer, yield whether each labelled limb joint is correct, and whether the sword wrist is.

    The sword wrist is the one nearest to a labelled blade. Its list is empty if neither is within 0.6 torso lengths.
    """
    image = still.read_image()
    for true_xy in (xy for xy in still.xy if compute_torso_length(xy) > 0):
        torso_length = compute_torso_length(true_xy)
        predicted_xy = align_limb_sides(estimate(image, compute_enclosing_box(true_xy)), true_xy)
        is_correct = np.linalg.norm(predicted_xy - true_xy, axis=1) < PCK_THRESHOLD * torso_length
        blade_distances = np.linalg.norm(true_xy[WRISTS, None] - still.blades.reshape(-1, 2), axis=2)
        nearest_blade_distances = np.nan_to_num(blade_distances, nan=np.inf).min(1, initial=np.inf)
        has_blade = nearest_blade_distances.min() < 0.6 * torso_length
        sword_wrist = [is_correct[WRISTS][nearest_blade_distances.argmin()]] if has_blade else []
        yield list(is_correct[BODY][np.isfinite(true_xy[BODY, 0])]), sword_wrist


def main(
    data_directory: Annotated[Path, typer.Argument(metavar="DATA")],
    models: list[Path],
    use_validation_venue: Annotated[bool, typer.Option("--watched/--no-watched")] = False,
) -> None:
    """With --watched, it scores the validation venue, which may be inspected during training."""
    selected_stills = [
        still
        for still in load_stills(data_directory, "fencing")
        if still.group in ([VALIDATION_GROUP] if use_validation_venue else HELD_OUT_GROUPS)
    ]
    for model in models:
        estimate = load_pose_function(model)
        fencers = [result for still in selected_stills for result in score_still(estimate, still)]
        joints, wrists = (np.concatenate(column) for column in zip(*fencers))
        print(
            f"{model}: {len(fencers)} fencers; {joints.mean():.1%} of {len(joints)} limb joints; "
            f"{wrists.mean():.1%} of {len(wrists)} sword wrists"
        )


if __name__ == "__main__":
    typer.run(main)
