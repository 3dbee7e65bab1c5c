"""The reviewer's training, predictions, saliency, checkpoints and calibration, on the toy club's videos."""

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from fera_live.core.errors import InputError
from fera_live.history.store.database import Store
from fera_live.learning.feedback.decisions import read_decided_touches
from fera_live.learning.reviewer.augmentation import mirror_clip
from fera_live.learning.reviewer.calibration import build_opinion, calibrate_reviewer, compute_probabilities
from fera_live.learning.reviewer.clip_extraction import ClipExtractor
from fera_live.learning.reviewer.config import PRESETS, ReviewerConfig
from fera_live.learning.reviewer.ensemble import DEVICE, Reviewer
from fera_live.learning.reviewer.incidents import split_incidents
from fera_live.learning.reviewer.metadata import CheckpointMetadata, read_metadata
from fera_live.learning.reviewer.scoring import ALL_BRANCHES, compute_reviewer_metrics, predict_incidents
from fera_live.learning.reviewer.training import compute_loss, create_reviewer, train_reviewer
from tests.support.club import BAR_COLUMNS, build_toy_preset, skip_progress, store_bouts

METADATA = CheckpointMetadata(ReviewerConfig("fencing", PRESETS["small"]), [], [1 / 3] * 3)


@pytest.fixture(scope="module")
def incidents(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("other-club")) as store:
        store_bouts(store, 3)
        return [touch.incident for touch in read_decided_touches(store, "foil")]


@pytest.fixture(scope="module")
def reviewer(toy_reviewer):
    return Reviewer.from_checkpoint(toy_reviewer)


@pytest.fixture(scope="module")
def clips(reviewer, incidents):
    return list(ClipExtractor(reviewer.metadata.config, None)(incidents))


def test_reviewer_appearance_only_signal_is_learned(reviewer, clips):
    metrics = compute_reviewer_metrics(reviewer, predict_incidents(reviewer, clips, with_corruptions=True))
    assert metrics.accuracy.count == 12
    assert metrics.macro_f1 == 1
    assert metrics.kappa == 1
    assert metrics.ablation["appearance alone"].count == 12
    assert metrics.ablation["skeleton alone"].count <= 6
    assert metrics.robustness["4 frames a second"].count == 12


def test_predict_incidents_averages_views_of_one_incident(reviewer, clips):
    (incident, clip), (_, other_clip) = clips[:2]
    predictions = predict_incidents(reviewer, [(incident, clip), (incident, other_clip)])
    expected = (reviewer.compute_logits(clip) + reviewer.compute_logits(other_clip)) / 2
    assert predictions.names == [incident.name]
    assert predictions.logits[ALL_BRANCHES] == pytest.approx(expected, abs=1e-5)


def test_saliency_covers_discriminative_region_and_time(reviewer, clips):
    for incident, clip in clips[:2]:
        saliency = reviewer.review_clip(clip)[1]
        left, _, right, _ = saliency.box
        heatmap = np.sum(saliency.heatmap, 0)
        column_x = 160 * (left + (right - left) * (np.arange(len(heatmap)) + 0.5) / len(heatmap))
        is_near_bar = abs(column_x - np.mean(BAR_COLUMNS[incident.label])) < 12  # about a sixth of the columns
        assert heatmap[is_near_bar].sum() > 0.35 * heatmap.sum()
        assert 1 <= saliency.key_frame_s < 1.6
        assert sum(saliency.attention) == pytest.approx(1, abs=0.01)


def test_reviewer_mirrored_clip_swaps_probabilities(reviewer, clips):
    original, flipped = (
        reviewer.review_clip(view)[0].probabilities for view in (clips[0][1], mirror_clip(clips[0][1]))
    )
    assert list(original.values()) == pytest.approx([flipped["right"], flipped["left"], flipped["none"]], abs=2e-3)


def test_reviewer_low_keypoint_scores_reduce_skeleton_weight_and_confidence(reviewer, clips):
    clip = clips[0][1]

    def measure_skeleton_effect(score):
        low_score_clip = clip._replace(scores=score * clip.scores)
        with_skeleton, without_skeleton = reviewer.compute_logits(low_score_clip, [["skeleton"], []])
        return abs(with_skeleton - without_skeleton).max()

    assert measure_skeleton_effect(1) > 3 * measure_skeleton_effect(0.01) > 0
    assert measure_skeleton_effect(0) == 0
    assert reviewer.review_clip(clip)[0].is_confident
    assert not reviewer.review_clip(clip._replace(scores=0 * clip.scores))[0].is_confident


def test_paper_preset_dilates_last_stage_and_trains_backbones(toy_backbone, incidents, tmp_path):
    preset = build_toy_preset(toy_backbone, stage_count=4, trains_backbones=True, epochs=1)
    config = ReviewerConfig("fencing", preset)
    reviewer = create_reviewer(config, 0)
    before = reviewer.backbones[0].appearance.stem.embedder.convolution.weight.clone()
    maps = reviewer.backbones[0](*(torch.zeros(1, 2, 64, 128, channels, device=DEVICE) for channels in (3, 2)))
    assert [feature_map.shape[2:4] for feature_map in maps] == [(8, 16), (4, 8), (4, 8), (2, 4)]
    dataset_split = split_incidents(incidents, 0)
    extract_clips = ClipExtractor(config, None)
    train_reviewer(reviewer, dataset_split, extract_clips, 0, skip_progress)
    first, second = (backbones.appearance.stem.embedder.convolution.weight for backbones in reviewer.backbones)
    assert not torch.equal(first, before)
    assert not torch.equal(first, second)
    path = tmp_path / "paper.safetensors"
    path.write_bytes(reviewer.to_checkpoint())
    clip = next(extract_clips(dataset_split.test))[1]
    assert Reviewer.from_checkpoint(path).review_clip(clip) == reviewer.review_clip(clip)
    assert [all(map(read_metadata(path).is_trained_on, part)) for part in dataset_split] == [True, True, False]


def test_checkpoint_newer_or_truncated_raises(toy_reviewer, tmp_path):
    newer = Reviewer.from_checkpoint(toy_reviewer)
    newer.metadata = replace(newer.metadata, version=2)
    for content, expected_error in (
        (newer.to_checkpoint(), "later fera-live"),
        (toy_reviewer.read_bytes()[:-9], "is not a reviewer"),
    ):
        path = tmp_path / "reviewer.safetensors"
        path.write_bytes(content)
        with pytest.raises(InputError, match=expected_error):
            Reviewer.from_checkpoint(path)


def test_loss_weights_classes_and_penalizes_inconsistent_views():
    labels = torch.tensor([0, 1])
    uniform_weights = torch.ones(3)
    agreeing = torch.tensor([[2.0, 1, 0], [2.0, 1, 0]]).repeat(2, 1, 1)
    assert compute_loss(agreeing, labels, torch.tensor([1.0, 9, 1])) > compute_loss(agreeing, labels, uniform_weights)
    differing = torch.tensor([[[2.0, 1, 0]], [[2.0, 0, 1]]])
    differing_loss = compute_loss(differing, labels[:1], uniform_weights)
    agreeing_loss = compute_loss(agreeing[:, :1], labels[:1], uniform_weights)
    assert differing_loss - agreeing_loss == pytest.approx(0.0464, abs=1e-3)


def test_calibration_recovers_temperature_and_limits_small_sample_confidence():
    rng = np.random.default_rng(0)
    true_logits = rng.normal(0, 1.5, (3000, 1, 3))
    labels = (true_logits[:, 0] + rng.gumbel(size=(3000, 3))).argmax(1)
    assert calibrate_reviewer(METADATA, 3 * true_logits, labels).temperature == pytest.approx(3, rel=0.1)
    certain = np.array([[[30.0, 0, 0]]])
    assert compute_probabilities(certain, calibrate_reviewer(METADATA, certain, np.array([0]))).max() < 0.8


def test_opinion_disagreeing_members_is_not_confident():
    unanimous = build_opinion(np.tile([5.0, 0, 0], (10, 1)), METADATA)
    assert unanimous.is_confident
    assert unanimous.disagreement == 0
    divided = build_opinion(np.array([[9.0, 0, 0]] * 9 + [[0, 9.0, 0]]), METADATA)
    assert divided.confidence == 0.9
    assert not divided.is_confident
