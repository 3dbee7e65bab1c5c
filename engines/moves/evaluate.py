"""Computes the model card's metrics: python -m engines.moves.evaluate DATA FOLDS

Each real clip is scored by the fold model that held it out. Simulated bouts are scored by the shipped weights.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import typer
from msgspec.structs import replace

from calibration.moves import plot_reliability
from engines.moves.clip_classification import classify_drill, classify_foil_clip, compute_clip_metrics, score_classifier
from engines.moves.corpus import MoveCorpus
from engines.moves.folds import read_folds
from engines.moves.real_datasets import BLADE_WORK, LabelledClip
from fera_live.analysis.model_selection.paths import SHIPPED_MOVES
from fera_live.analysis.moves.body import JOINT_NAMES
from fera_live.analysis.moves.merging import merge_lanes
from fera_live.analysis.moves.motion import is_visible
from fera_live.analysis.moves.network import MoveModel
from fera_live.analysis.moves.resampling import to_seconds
from fera_live.analysis.moves.windows import WindowConfig
from fera_live.core.fencing import MOVES
from fera_live.learning.evaluation.labelled_sequence import LabelledSequence
from fera_live.learning.evaluation.matching import MoveMatches, match_segments, match_sequences, predict_segments
from fera_live.learning.evaluation.simulated import TEST_SEED, simulate_sequences
from fera_live.runtime import stage_factory

Folds = list[tuple[MoveModel, list[LabelledClip]]]
PERMUTATION_COUNT = 5  # random orders in which each fold's clips are concatenated
BLEND_STEPS = 12


def classify_concatenated_clips(model: MoveModel, clips: list[LabelledClip], seed: int) -> Iterator[tuple[str, str]]:
    """Yield each clip's label and prediction, with the clips shuffled and linearly blended into one stream."""
    clips = [clips[index] for index in np.random.default_rng(seed).permutation(len(clips))]
    parts = [clip.sequence.motion[is_visible(clip.sequence.motion)] for clip in clips]
    parts = [np.concatenate([a, np.linspace(a[-1], b[0], BLEND_STEPS)]) for a, b in pairwise([*parts, parts[-1][-1:]])]
    segments = predict_segments(LabelledSequence.from_motion(np.concatenate(parts)), model)
    ends = [to_seconds(step - BLEND_STEPS / 2) for step in np.cumsum([len(part) for part in parts])]
    for clip, start_s, end_s in zip(clips, [0, *ends], ends):
        clip_segments = (segment for segment in segments if start_s <= (segment.start_s + segment.end_s) / 2 < end_s)
        yield clip.label, classify_foil_clip(merge_lanes(clip_segments))


def freeze_sword_arm(clip: LabelledClip) -> LabelledClip:
    """Return a control clip: the sword elbow and wrist at their median offsets from the shoulder, all else equal."""
    motion = clip.sequence.motion.copy()
    shoulder, *arm = (
        motion[:, 2 * JOINT_NAMES.index(f"sword_{joint}") :][:, :2] for joint in ("shoulder", "elbow", "wrist")
    )
    for joint in arm:
        joint[:] = shoulder + np.nanmedian(joint - shoulder, 0)
    return clip._replace(sequence=clip.sequence._replace(motion=motion))


def count_blade_work(folds: Folds) -> str:
    has_blade_work = [
        any(segment.moves[0] in BLADE_WORK for segment in predict_segments(clip.sequence, model))
        for model, clips in folds
        for clip in clips
    ]
    return f"{sum(has_blade_work)} of {len(has_blade_work)}"


def compute_real_metrics(foil: Folds, drills: Folds) -> Iterator[tuple[str, object]]:
    yield "foil-moves", score_classifier(classify_foil_clip, foil)
    streams = [
        pair
        for seed in range(PERMUTATION_COUNT)
        for model, clips in foil
        for pair in classify_concatenated_clips(model, clips, seed)
    ]
    yield "foil-moves joined into streams", compute_clip_metrics(*zip(*streams))
    parries = [(model, [clip for clip in clips if clip.label == "parry"]) for model, clips in foil]
    yield "parry clips with a parry or beat", count_blade_work(parries)
    yield (
        "  with the sword arm stilled",
        count_blade_work([(model, list(map(freeze_sword_arm, clips))) for model, clips in parries]),
    )
    others = [(model, [clip for clip in clips if clip.label not in ("parry", "lunge")]) for model, clips in foil]
    yield "advance, retreat and neutral clips with a parry or beat", count_blade_work(others)
    yield "drills", score_classifier(classify_drill, drills)
    yield "drills with a false parry or beat", count_blade_work(drills)


def compute_simulated_metrics(matches: MoveMatches) -> Iterator[tuple[str, object]]:
    yield from (
        (move, f"F1 {f1:.2f}, ECE {matches.compute_reliability([move]).ece:.3f}, n={label_count}")
        for move, f1, label_count in zip(MOVES, matches.f1, matches.label_counts)
    )
    yield "segments", {"macro_f1": matches.macro_f1, "ece": matches.compute_reliability().ece}
    pairs = [(segment, label) for segment, label in matches.detections if label]
    for moves in (("lunge", "fleche"), ("hit",)):
        errors = [abs(segment.start_s - label.start_s) for segment, label in pairs if label.move in moves]
        yield f"start of {' or '.join(moves)}, median error", f"{1000 * np.median(errors):.0f} ms, n={len(errors)}"
    blade_counts = Counter(label.blade for _, label in pairs)
    accuracy = np.mean([segment.blade == label.blade for segment, label in pairs])
    yield "blade line", {"accuracy": accuracy, "always the commonest": max(blade_counts.values()) / len(pairs)}


def _match_merged_timeline(model: MoveModel, sequence: LabelledSequence) -> MoveMatches:
    """Match after merging the lanes, which gives a hand move the interval of the footwork that it accompanies."""
    timeline = merge_lanes(predict_segments(sequence, model))
    return match_segments(sequence, [replace(segment, moves=(move,)) for segment in timeline for move in segment.moves])


def main(data: Path, folds: Path, bouts: int = 100, figures: Path = Path("docs/figures")) -> None:
    corpus = MoveCorpus.from_directory(data)
    seeds = range(TEST_SEED, TEST_SEED + bouts)
    shipped = stage_factory.load_move_network(SHIPPED_MOVES)
    parts = [
        (stage_factory.load_move_network(path), corpus.select_groups(held_out))
        for path, held_out in read_folds(folds).items()
    ]
    sequences = list(simulate_sequences(seeds))
    curves = {
        "simulated, no temperatures": match_sequences(
            sequences, MoveModel(shipped.scorer, thresholds=shipped.thresholds)
        ),
        "simulated": match_sequences(sequences, shipped),
        "real clips, cross-validated": MoveMatches.from_parts(
            match_sequences(clips, model) for model, part in parts for clips in part.evaluation_sets
        ),
    }
    plot_reliability(curves, figures / "reliability.png")
    foil = [(model, part.foil) for model, part in parts]
    drills = [(model, part.drills) for model, part in parts]
    for name, metric in (
        *compute_real_metrics(foil, drills),
        *compute_simulated_metrics(curves["simulated"]),
        (
            "macro-F1 as one timeline",
            round(
                MoveMatches.from_parts(_match_merged_timeline(shipped, sequence) for sequence in sequences).macro_f1, 3
            ),
        ),
        (
            "macro-F1 stopping when confident",
            round(match_sequences(sequences, shipped, WindowConfig(stop_when_confident=True)).macro_f1, 3),
        ),
        *(
            (f"ECE, {name}", f"{matches.compute_reliability().ece:.3f}, n={len(matches.detections)}")
            for name, matches in curves.items()
        ),
        ("temperatures", dict(zip(MOVES, shipped.temperatures))),
        ("thresholds", dict(zip(MOVES, shipped.thresholds))),
    ):
        text = ", ".join(f"{key} {value:.3g}" for key, value in metric.items()) if isinstance(metric, dict) else metric
        typer.echo(f"{name}: {text}")


if __name__ == "__main__":
    typer.run(main)
