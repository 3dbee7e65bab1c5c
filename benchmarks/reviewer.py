"""Scores a reviewer on rendered bouts by kind of phrase, and measures how much of its Grad-CAM is on the blades.

python -m benchmarks.reviewer DIRECTORY REVIEWER.safetensors, with a directory from `benchmarks.blade_bouts`
"""

import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import typer

from benchmarks.blade_bouts import simulate_blade_bout
from fera_live.analysis.model_selection.paths import WEIGHTS_DIRECTORY
from fera_live.cli.review import format_reviewer_report
from fera_live.core.skeleton import WRISTS
from fera_live.core.types import Array
from fera_live.history.store.opinion import Saliency
from fera_live.learning.evaluation.calls import Proportion
from fera_live.learning.reviewer.calibration import compute_probabilities
from fera_live.learning.reviewer.clip_extraction import ClipExtractor
from fera_live.learning.reviewer.cropping import CroppedClip
from fera_live.learning.reviewer.datasets import read_dataset
from fera_live.learning.reviewer.ensemble import Reviewer
from fera_live.learning.reviewer.incidents import Incident
from fera_live.learning.reviewer.scoring import ALL_BRANCHES, compute_reviewer_metrics, predict_incidents
from fera_live.sources.simulator.bout import SimulatedBout
from fera_live.sources.simulator.camera import FRAME_SIZE, SimulatedCamera
from fera_live.sources.simulator.kinematics import BLADE_LENGTH_M, TIP_INDEX

MAX_BLADE_DISTANCE_M = 0.2  # about one heatmap cell


def compute_blade_mask(saliency: Saliency, bout: SimulatedBout, camera: SimulatedCamera) -> Array:
    """Return whether each heatmap cell is within `MAX_BLADE_DISTANCE_M` of a blade, with shape (rows, columns)."""
    frame_index = int(abs(bout.t - saliency.key_frame_s).argmin())
    left, top, right, bottom = np.multiply(saliency.box, FRAME_SIZE * 2)
    row_count, column_count = np.shape(saliency.heatmap)
    x, y = np.meshgrid((np.arange(column_count) + 0.5) / column_count, (np.arange(row_count) + 0.5) / row_count)
    cells = np.stack([left + x * (right - left), top + y * (bottom - top)], -1)
    pan_angle = camera.compute_pan_angles(bout)[frame_index]
    blade_points = []
    for joints in bout.joints[frame_index]:
        tip = joints[TIP_INDEX]
        wrist = min(joints[WRISTS], key=lambda joint: abs(float(np.linalg.norm(joint - tip)) - BLADE_LENGTH_M))
        blade_points += list(camera.project_points(np.linspace(wrist, tip, 20), pan_angle))
    distances_px = np.linalg.norm(cells[:, :, None] - np.array(blade_points), axis=-1).min(-1)
    return distances_px < MAX_BLADE_DISTANCE_M * FRAME_SIZE[0] / camera.view_width


def score_saliency(saliency: Saliency, bout: SimulatedBout, camera: SimulatedCamera) -> tuple[float, float, float]:
    """Return whether the peak is in the blade mask, and the mask's fractions of the total saliency and of the area."""
    blade_mask = compute_blade_mask(saliency, bout, camera)
    heatmap = np.array(saliency.heatmap)
    return blade_mask.flat[heatmap.argmax()], heatmap[blade_mask].sum() / max(heatmap.sum(), 1), blade_mask.mean()


def main(directory: Path, path: Path, harmed: bool = True) -> None:
    """`--harmed` also scores the clips under each corruption."""
    reviewer = Reviewer.from_checkpoint(path)
    incidents = [incident for incident in read_dataset(directory)[1] if not reviewer.metadata.is_trained_on(incident)]
    get_bout = cache(simulate_blade_bout)
    kinds = []
    saliency_scores = []
    times_s = []

    # An untrained control: the network samples features near the hands, so some saliency is on the blades by design.
    control = Reviewer(reviewer.metadata, reviewer.backbones[0])

    def iterate_clips() -> Iterator[tuple[Incident, CroppedClip]]:
        for incident, clip in ClipExtractor(reviewer.metadata.config, WEIGHTS_DIRECTORY)(incidents):
            bout, camera = get_bout(int(incident.video.stem.removeprefix("bout-")))
            phrase = min(bout.phrases, key=lambda candidate: abs(candidate.touch.time_s - (incident.contact_s or 0)))
            kinds.append(phrase.name.partition("_")[0] if phrase.name.startswith(("beat_", "line_")) else "plain")
            start_s = time.perf_counter()
            _, saliency = reviewer.review_clip(clip)
            times_s.append(time.perf_counter() - start_s)
            saliency_scores.append(
                [score_saliency(saliency, bout, camera), score_saliency(control.review_clip(clip)[1], bout, camera)]
            )
            yield incident, clip

    predictions = predict_incidents(reviewer, iterate_clips(), harmed)
    typer.echo("\n".join(format_reviewer_report(compute_reviewer_metrics(reviewer, predictions))))
    for name, names in {"beat": ["beat"], "line": ["line"], "blade": ["beat", "line"], "plain": ["plain"]}.items():
        typer.echo(f"\n{name.capitalize()} phrases")
        is_selected = np.isin(kinds, names)
        for choice in (ALL_BRANCHES, "appearance alone", "motion alone", "skeleton alone"):
            probabilities = compute_probabilities(predictions.logits[choice], reviewer.metadata)
            is_correct = probabilities.argmax(1) == predictions.labels
            typer.echo(f"  {choice:18}{Proportion.from_outcomes(is_correct[is_selected])}")
        scores_by_model = np.array(saliency_scores)[is_selected].transpose(1, 2, 0)
        for model_label, (peaks, saliency_fractions, area_fractions) in zip(("Trained", "Untrained"), scores_by_model):
            peak_rate = Proportion.from_outcomes(peaks)
            typer.echo(f"  {model_label}: Grad-CAM peaks within {MAX_BLADE_DISTANCE_M} m of a blade in {peak_rate}")
            typer.echo(
                f"    {saliency_fractions.mean():.0%} of it is there, in {area_fractions.mean():.0%} of the crop"
            )
    typer.echo(f"\nAn opinion with its Grad-CAM: median {np.median(times_s):.2f} s")


if __name__ == "__main__":
    typer.run(main)
