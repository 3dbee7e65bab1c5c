"""Tests the built-in models' training recipe, without its pretrained backbone and teachers."""

import numpy as np
import pytest
import torch

from engines.builtin import label, sources
from engines.builtin.examples import POSE_CROP_SIZE, ExampleSampler
from engines.builtin.losses import compute_detector_loss, compute_pose_loss
from engines.builtin.networks import compute_cell_centres, compute_soft_argmax, decode_boxes, split_joint_maps
from engines.builtin.renders import render_scenes
from engines.builtin.scenes import MIRRORED_JOINTS, align_limb_sides, compute_torso_length, load_scenes
from engines.builtin.teachers import TeacherPrediction, load_pose_teacher
from engines.builtin.venues import HELD_OUT_GROUPS, VALIDATION_GROUP
from fera_live.analysis.model_selection.paths import SHIPPED_POSE
from fera_live.core.geometry import compute_iou
from fera_live.core.skeleton import BODY, JOINT_COUNT


@pytest.fixture(scope="module")
def scene():
    return next(render_scenes())


def test_venues_held_out_groups_exist_in_data(shared_directory):
    names = {still.group for still in sources.load_stills(shared_directory / "data", "fencing")}
    names |= {clip.stem for clip in sources.list_clips(shared_directory / "data")}
    assert HELD_OUT_GROUPS | {VALIDATION_GROUP} <= names


def test_pseudo_label_rtmpose_teacher_matches_true_joints(scene):
    xy, _ = label.pseudo_label_person(
        load_pose_teacher(SHIPPED_POSE.poses[0]), scene.image, scene.boxes[0], [scene.image] * 2
    )
    true_xy = scene.xy[0]
    errors = np.linalg.norm(align_limb_sides(xy, true_xy) - true_xy, axis=1)[BODY] / compute_torso_length(true_xy)
    assert np.isfinite(errors).sum() >= 10
    assert np.nanmax(errors) < 0.3


def test_pseudo_label_inconsistent_joint_is_dropped(scene):
    true_xy = scene.xy[0]
    next_image = scene.image.copy()

    class InconsistentTeacher:
        def compute_roi(self, image, box):
            return box.reshape(2, 2)

        def predict_pose(self, image, roi):
            xy = true_xy.copy()
            is_flipped = roi[0, 0] > roi[1, 0]
            xy[9, 1] += compute_torso_length(true_xy) * is_flipped
            xy[15, 1] -= compute_torso_length(true_xy) * (image is next_image)
            return TeacherPrediction((xy * [-1, 1] + [image.shape[1] - 1, 0])[MIRRORED_JOINTS] if is_flipped else xy)

    xy, _ = label.pseudo_label_person(InconsistentTeacher(), scene.image, scene.boxes[0], [scene.image, next_image])
    assert np.flatnonzero(np.isnan(xy[:, 0])).tolist() == [9, 15]
    assert xy[10] == pytest.approx(true_xy[10])


@pytest.fixture(scope="module")
def sampler(scene, tmp_path_factory):
    directory = tmp_path_factory.mktemp("labels")
    scene.save_npz(directory / "any-0.npz")
    return ExampleSampler(
        {kind: load_scenes(directory, "any") for kind in ("taught", "fencers", "athletes", "rendered")}
    )


def test_sampler_without_masks_returns_expected_shapes(scene):
    unmasked = [scene._replace(masks=0 * scene.masks)]
    rng = np.random.default_rng(0)
    sampler = ExampleSampler({"taught": unmasked, "fencers": unmasked, "athletes": unmasked, "rendered": [scene]})
    for sample_example, shape in (
        (sampler.sample_pose_example, (160, 160, 3)),
        (sampler.sample_detector_example, (160, 224, 3)),
    ):
        assert {sample_example(rng)[0].shape for _ in range(120)} == {shape}


def optimise_maps(compute_loss, map_count, size, targets):
    """Minimise `compute_loss` over free output maps, and return them with the cell centres."""
    maps = torch.zeros(1, map_count, size[1] // 8, size[0] // 8, requires_grad=True)
    optimiser = torch.optim.Adam([maps], 0.1)
    targets = [torch.tensor(target)[None] for target in targets]
    for step in range(150):
        optimiser.param_groups[0]["lr"] = 0.2 * (1 - step / 150)
        optimiser.zero_grad()
        compute_loss(maps, compute_cell_centres(size), *targets).backward()
        optimiser.step()
    return maps.detach(), compute_cell_centres(size)


def test_pose_loss_minimised_recovers_joints_and_absence(sampler):
    _, xy, is_absent, stature = sampler.sample_pose_example(np.random.default_rng(1))
    xy[15:] = np.nan
    is_absent[15:] = True
    maps = optimise_maps(compute_pose_loss, 4 * JOINT_COUNT, (POSE_CROP_SIZE,) * 2, (xy, is_absent, stature))
    *coordinates, logit = (output[0].numpy() for output in compute_soft_argmax(*split_joint_maps(*maps)))
    assert align_limb_sides(np.hstack(coordinates), xy)[:15] == pytest.approx(xy[:15], abs=1)
    assert (logit[:, 0] > 0).tolist() == [True] * 15 + [False] * 2


def test_detector_loss_minimised_recovers_boxes(sampler):
    image, boxes, is_confident = sampler.sample_detector_example(np.random.default_rng(0))
    predicted_boxes, logit = decode_boxes(
        *optimise_maps(compute_detector_loss, 5, image.shape[1::-1], (boxes, is_confident))
    )
    detections = predicted_boxes[logit[..., 0] > 0.5].numpy()
    assert is_confident.any()
    assert all(max(compute_iou(box, detection) for detection in detections) > 0.8 for box in boxes[is_confident])
