"""Tests the pose stage on synthetic scenes with known ground truth. Only the two networks are faked."""

import cv2
import numpy as np
import pytest

from fera_live.analysis.moves.body import ON_GUARD_POSE
from fera_live.analysis.pose.person import Person
from fera_live.analysis.pose.stage import PoseStage
from fera_live.analysis.pose.tracking import FencerTracker
from fera_live.bus.messages import Frame, ProfileChanged
from fera_live.core.geometry import compute_iou
from fera_live.core.piste_profile import Profile
from fera_live.core.skeleton import BONES, HIPS

FPS = 30
SIZE = (640, 360)


def generate_background(seed):
    rng = np.random.default_rng(seed)
    coarse, fine = (cv2.resize(rng.random(shape), (1400, 360)) for shape in ((5, 16, 3), (60, 230, 3)))
    return (70 * coarse + 40 * fine).astype(np.uint8)


def create_person(x, facing, floor_y=280, torso=36, is_upright=False, shade=235):
    body = np.concatenate([np.tile([0.25, -1.4], (5, 1)), ON_GUARD_POSE.reshape(12, 2)])
    return body * [facing * (0.25 if is_upright else 1), 1] * torso + [x, floor_y - 1.45 * torso], shade


class PoseStageHarness:
    def __init__(self, min_height_fraction=0):
        self.min_height_fraction = min_height_fraction
        self.stage = PoseStage(self.detect_people, self.estimate_poses)
        self.detection_count = 0
        self.batch_sizes = []
        self.frame_count = 0
        self.rng = np.random.default_rng(0)

    def process_frame(self, *people, pan=0, background=generate_background(0)):  # noqa: B008
        self.people = [xy for xy, _ in people]
        image = background[:, round(pan) : round(pan) + SIZE[0]].copy()
        for xy, shade in people:
            cv2.polylines(image, list(xy[np.array(BONES)].astype(np.int32)), False, (shade,) * 3, 9)
        (self.poses,) = self.stage.handle_message(Frame(self.frame_count / FPS, image, SIZE))
        self.frame_count += 1
        return self.poses.xy[:, HIPS, 0].mean(1)

    def get_boxes(self):
        return np.array([[*xy.min(0) - 6, *xy.max(0) + 6] for xy in self.people]).reshape(-1, 4)

    def detect_people(self, image, window):
        self.detection_count += 1
        boxes = self.get_boxes()
        is_inside = (boxes[:, :2] >= window[:2]).all(1) & (boxes[:, 2:] <= window[2:] + 20).all(1)
        boxes = boxes[is_inside & (boxes[:, 3] - boxes[:, 1] >= self.min_height_fraction * (window[3] - window[1]))]
        return boxes, np.full(len(boxes), 0.8)

    def estimate_poses(self, image, boxes):
        self.batch_sizes.append(len(boxes))
        for box in boxes:
            ious = [compute_iou(box, other) for other in self.get_boxes()]
            if max(ious, default=0) < 0.2:
                yield self.rng.uniform(box[:2], box[2:], (17, 2)), np.full(17, 0.08)
            else:
                yield self.people[np.argmax(ious)] + self.rng.normal(0, 0.5, (17, 2)), np.full(17, 0.8)


REFEREE = create_person(330, 1, floor_y=350, torso=62, is_upright=True, shade=15)
NEXT_PISTE = create_person(90, 1, floor_y=150, torso=22), create_person(230, -1, floor_y=150, torso=22)
TEAMMATE = create_person(590, -1, floor_y=215, torso=30, is_upright=True)


def test_stage_with_bystanders_tracks_only_fencers():
    harness = PoseStageHarness()
    for _ in range(60):
        hips = harness.process_frame(*NEXT_PISTE, TEAMMATE, create_person(470, -1), create_person(170, 1), REFEREE)
        assert hips == pytest.approx([170, 470], abs=3)


def test_stage_absent_fencer_is_not_replaced():
    harness = PoseStageHarness()
    for frame in range(200):
        is_absent = 30 <= frame < 170
        hips = harness.process_frame(
            *NEXT_PISTE, *([] if is_absent else [create_person(150, 1)]), create_person(470, -1), REFEREE
        )
        if 40 < frame < 170:
            assert np.isnan(hips[0])
    assert hips == pytest.approx([150, 470], abs=3)


def test_tracker_spurious_skeleton_replaces_no_fencer():
    tracker = FencerTracker()
    white_image = np.full((360, 640, 3), 235, np.uint8)

    def create_detection(*arguments, confidence=0.8, **options):
        return Person(create_person(*arguments, **options)[0], np.full(17, confidence), white_image)

    for frame in range(5):
        tracker.update_tracks(
            frame / FPS, [create_detection(150, 1, torso=26), create_detection(400, -1)], should_reselect=True
        )
    blurred = (
        create_detection(400, -1, torso=46, confidence=0.35),
        create_detection(385, 1, torso=52, floor_y=300, confidence=0.45),
    )
    xy, _ = tracker.update_tracks(5 / FPS, [create_detection(150, 1, torso=26), *blurred], should_reselect=True)
    assert xy[:, HIPS, 0].mean(1) == pytest.approx([150, 400], abs=3)


def test_stage_lone_referee_is_not_tracked():
    assert np.isnan(PoseStageHarness().process_frame(REFEREE)).all()


@pytest.mark.parametrize(("facing", "side"), [(1, 0), (-1, 1)])
def test_stage_lone_fencer_side_follows_facing(facing, side):
    hips = PoseStageHarness().process_frame(create_person(320, facing))
    assert hips[side] == pytest.approx(320, abs=3)
    assert np.isnan(hips[1 - side])


def test_stage_small_fencers_are_detected():
    # The detector needs 0.25 of its window's height, and these fencers are 0.18 of the image's, so it must zoom.
    harness = PoseStageHarness(min_height_fraction=0.25)
    for _ in range(20):
        hips = harness.process_frame(
            create_person(200, 1, floor_y=220, torso=18), create_person(450, -1, floor_y=220, torso=18)
        )
    assert hips == pytest.approx([200, 450], abs=3)


def test_stage_among_taller_bystanders_finds_fencers():
    harness = PoseStageHarness()
    bystanders = [
        create_person(x, 1, floor_y=270, torso=40, is_upright=True, shade=15) for x in (30, 80, 320, 560, 610)
    ]
    for _ in range(20):
        hips = harness.process_frame(*bystanders, create_person(190, 1), create_person(450, -1))
    assert hips == pytest.approx([190, 450], abs=3)


def test_stage_fleche_preserves_sides():
    harness = PoseStageHarness()
    for x in [*[150] * 10, *range(150, 520, 9)]:
        hips = harness.process_frame(create_person(x, 1), create_person(340, -1, floor_y=276))
    assert hips == pytest.approx([x, 340], abs=4)


def test_stage_change_of_ends_swaps_sides():
    harness = PoseStageHarness()
    for x in [*range(150, 500, 5), *[500] * 70]:
        direction = 1 if x < 500 else -1
        hips = harness.process_frame(create_person(x, direction), create_person(650 - x, -direction, floor_y=276))
    assert hips == pytest.approx([150, 500], abs=4)


def test_stage_after_cut_finds_both_on_first_frame():
    harness = PoseStageHarness()
    for _ in range(20):
        harness.process_frame(create_person(170, 1), create_person(400, -1))
    after = create_person(400, 1, floor_y=200, torso=25), create_person(560, -1, floor_y=200, torso=25)
    assert harness.process_frame(*after, background=generate_background(1)) == pytest.approx([400, 560], abs=3)


def test_stage_panning_camera_x_compensates():
    harness = PoseStageHarness()
    for pan in range(0, 200, 4):
        hips = harness.process_frame(create_person(300 - pan, 1), create_person(560 - pan, -1), pan=pan)
    assert hips + harness.poses.camera_x == pytest.approx([300, 560], abs=5)


def test_stage_fixed_camera_reports_no_pan():
    harness = PoseStageHarness()
    for x in range(100, 300, 4):
        harness.process_frame(create_person(x, 1), create_person(x + 200, -1))
    assert harness.poses.camera_x == pytest.approx(0, abs=1)


def test_stage_stable_tracks_throttles_detector_and_batches_crops():
    harness = PoseStageHarness()
    for _ in range(3 * FPS):
        harness.process_frame(create_person(170, 1), create_person(470, -1))
    assert harness.detection_count <= 7
    assert [count for count in harness.batch_sizes if count] == [2] * 3 * FPS


def test_smoothing_reduces_jitter_without_lag():
    harness = PoseStageHarness()
    resting_poses = []
    for _ in range(90):
        harness.process_frame(create_person(170, 1), create_person(520, -1))
        resting_poses.append(harness.poses.xy[0])
    assert np.std(resting_poses, axis=0).mean() < 0.4  # the injected noise has a standard deviation of 0.5
    lag = [x - harness.process_frame(create_person(x, 1), create_person(520, -1))[0] for x in range(178, 330, 8)]
    assert abs(np.mean(lag)) < 0.3


def test_smoothing_missing_pose_is_extrapolated_with_zero_score():
    harness = PoseStageHarness()
    for x in range(100, 220, 6):
        harness.process_frame(create_person(x, 1), create_person(520, -1))
    assert harness.process_frame(create_person(520, -1))[0] == pytest.approx(220, abs=3)
    assert not harness.poses.score[0].any()
    for _ in range(5):
        hips = harness.process_frame(create_person(520, -1))
    assert np.isnan(hips[0])


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 1, 3)], ids=["round", "crossed"])
def test_stage_marked_piste_overrides_nearer_bout(order):
    harness = PoseStageHarness()
    people = (*NEXT_PISTE, create_person(400, 1), create_person(560, -1))
    assert [harness.process_frame(*people) for _ in range(5)][-1] == pytest.approx([400, 560], abs=3)
    corners = [(0, 0.36), (1, 0.36), (1, 0.46), (0, 0.46)]
    profile = Profile(piste=tuple(corners[index] for index in order))
    assert not list(harness.stage.handle_message(ProfileChanged("a", profile)))
    assert [harness.process_frame(*people) for _ in range(5)][-1] == pytest.approx([90, 230], abs=3)
