"""`review`: trains, evaluates and runs the reviewer, which gives a second opinion from pixels and poses."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
import typer

from fera_live.cli import options
from fera_live.cli.output import (
    ErrorCollector,
    create_progress,
    format_confusion_matrix,
    format_coverage_table,
    print_result,
    print_status,
)
from fera_live.core.errors import InputError
from fera_live.core.fencing import Weapon

if TYPE_CHECKING:
    from rich.progress import Progress

    from fera_live.history.store.opinion import ReviewerOpinion
    from fera_live.learning.reviewer.ensemble import Reviewer
    from fera_live.learning.reviewer.incidents import Incident
    from fera_live.learning.reviewer.scoring import ReviewerMetrics

app = typer.Typer(help="Train, score and ask a reviewer that looks at the pictures too.")

Dataset = Annotated[
    Path, typer.Argument(metavar="FOLDER", help="Videos with labels.csv or annotations.json, or a folder per class.")
]


@app.command("train")
def train_reviewer(
    dataset: Dataset,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT.safetensors", help="The reviewer to write.")],
    preset: Annotated[Literal["small", "paper"], typer.Option(help="`small` is for a laptop's CPU.")] = "small",
    backbone: options.Backbone = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="At most.", show_default="the preset's")] = None,
    members: Annotated[int | None, typer.Option(min=1, max=20, show_default="the preset's")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="Decides the split and the training's draws.")] = 0,
    models: options.Models = None,
) -> None:
    """Train a reviewer on labelled videos of fencing or football, and score it on the bouts held back."""
    from fera_live.core.files import create_new_file
    from fera_live.core.huggingface import require_transformers
    from fera_live.learning.reviewer.clip_extraction import ClipExtractor
    from fera_live.learning.reviewer.config import ReviewerConfig
    from fera_live.learning.reviewer.datasets import read_dataset
    from fera_live.learning.reviewer.incidents import TooFewGroupsError, split_incidents
    from fera_live.learning.reviewer.metadata import CHECKPOINT_SUFFIX

    require_transformers("the reviewer", "review")
    if output.suffix != CHECKPOINT_SUFFIX:
        raise InputError(f"{output}: a reviewer's name must end in {CHECKPOINT_SUFFIX}")
    if output.exists():
        raise InputError(f"{output}: already exists; remove it, or choose another name")
    sport, incidents = read_dataset(dataset)
    try:
        parts = split_incidents(incidents, seed)
    except TooFewGroupsError as error:
        raise InputError(f"{dataset}: {error}") from error
    from fera_live.learning.reviewer import training

    config = ReviewerConfig(sport, options.build_preset(preset, backbone, epochs=epochs, members=members))
    print_status(
        "{} clips: {} to learn from, {} to calibrate on, {} to test on".format(sport.capitalize(), *map(len, parts))
    )
    with ErrorCollector() as errors, create_progress() as progress:
        with create_new_file(output) as file:
            reviewer = training.create_reviewer(config, seed)
            extractor = ClipExtractor(config, models, errors.collect_errors)
            training.train_reviewer(reviewer, parts, extractor, seed, progress.track)
            file.write(reviewer.to_checkpoint())
        print_status(f"Saved {output}. Use it with --reviewer {output}")
        metrics = _score_reviewer(reviewer, parts.test, models, progress, errors, with_corruptions=False)
        print_result("\n".join(format_reviewer_report(metrics)))


@app.command("evaluate")
def evaluate_reviewer(
    dataset: Dataset,
    reviewer: options.Reviewer = None,
    store: options.StoreOption = None,
    weapon: options.WeaponOption = "foil",
    models: options.Models = None,
    as_json: options.Json = False,
) -> None:
    """Score a reviewer, each of its branches and its robustness, on what it has not been trained on."""
    from fera_live.learning.reviewer.datasets import read_dataset
    from fera_live.learning.reviewer.metadata import read_metadata

    path = _require_reviewer(reviewer, store, weapon)
    metadata = read_metadata(path)
    sport, incidents = read_dataset(dataset)
    if sport != metadata.config.sport_name:
        raise InputError(f"{dataset}: has labels for {sport}, and {path} reviews {metadata.config.sport_name}")
    held_out = [incident for incident in incidents if not metadata.is_trained_on(incident)]
    trained_groups = sorted(
        {incident.group for incident in incidents} - {incident.group for incident in held_out} - {""}
    )
    reason = "the reviewer was trained on the same videos"
    reason += f", or on groups of the same names, such as {trained_groups[0]}" if trained_groups else ""
    if not held_out:
        raise InputError(f"{dataset}: nothing is left to score, since {reason}")
    if len(held_out) < len(incidents):
        print_status(f"Left out: {len(incidents) - len(held_out)} of {len(incidents)} clips, since {reason}")
    from fera_live.learning.reviewer.ensemble import Reviewer

    with ErrorCollector() as errors:
        with create_progress() as progress:
            metrics = _score_reviewer(
                Reviewer.from_checkpoint(path), held_out, models, progress, errors, with_corruptions=True
            )
        print_result(msgspec.json.encode(metrics).decode() if as_json else "\n".join(format_reviewer_report(metrics)))


@app.command("predict")
def review_incidents(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...")],
    at: Annotated[
        list[float] | None,
        typer.Option(min=0, metavar="SECONDS", help="The lamp or the contact. May be repeated.", show_default=False),
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="OUT.png", help="Also draw where it looked.")] = None,
    reviewer: options.Reviewer = None,
    store: options.StoreOption = None,
    weapon: options.WeaponOption = "foil",
    models: options.Models = None,
    jsonl: options.Jsonl = False,
) -> None:
    """Give an opinion of each incident."""
    from fera_live.formats.figure import check_figure_path, save_figure
    from fera_live.learning.reviewer.clip_extraction import ClipExtractor
    from fera_live.learning.reviewer.incidents import Incident
    from fera_live.sources.camera.recording import read_player_clock

    path = _require_reviewer(reviewer, store, weapon)
    times_s = list[float | None](at or []) or [None]
    incidents = [Incident(str(video), video, time_s) for video in videos for time_s in times_s]
    if plot:
        check_figure_path(plot)
        if len(incidents) > 1:
            raise InputError(f"--plot: accepts one incident, not {len(incidents)}")
    from fera_live.learning.reviewer.ensemble import Reviewer

    model = Reviewer.from_checkpoint(path)
    with ErrorCollector() as errors:
        for incident, clip in ClipExtractor(model.metadata.config, models, errors.collect_errors)(incidents):
            player_times_s = clip.t * read_player_clock(incident.video).slow_motion
            opinion, saliency = model.review_clip(clip._replace(t=player_times_s))
            verdict = _format_opinion(opinion, clip.has_people)
            identity = {"source": incident.name, "time_s": incident.contact_s}
            fields = {**identity, **msgspec.to_builtins(opinion), "look": msgspec.to_builtins(saliency)}
            print_result(json.dumps(fields) if jsonl else f"{incident.name}  {incident.contact_s:.2f} s  {verdict}")
            if plot:
                from fera_live.learning.reviewer.plot import plot_saliency

                save_figure(plot_saliency(incident.video, incident.contact_s or 0, saliency, verdict), plot)


def _require_reviewer(reviewer_path: Path | None, store: Path | None, weapon: Weapon) -> Path:
    from fera_live.core.huggingface import require_transformers
    from fera_live.learning.reviewer.metadata import read_metadata

    path = options.find_reviewer(reviewer_path, store, weapon)
    if not path:
        raise InputError(
            "there is no trained reviewer, and none is shipped. Train one with `fera-live review train FOLDER -o "
            "ours.safetensors` and name it with --reviewer, or let `fera-live learn` train one on your stored touches"
        )
    require_transformers("the reviewer", "review")
    read_metadata(path)  # rejects an invalid file before the slow import of torch
    return path


def _format_opinion(opinion: ReviewerOpinion, has_people: bool) -> str:
    text = f"{opinion.predicted_class.replace('_', ' ')} ({opinion.confidence:.0%})"
    if not opinion.is_confident:
        text = ("unsure, leaning to " if has_people else "it could not follow both people; at a guess, ") + text
    return text.capitalize()


def _score_reviewer(
    reviewer: Reviewer,
    incidents: list[Incident],
    models: Path | None,
    progress: Progress,
    errors: ErrorCollector,
    with_corruptions: bool,
) -> ReviewerMetrics:
    from fera_live.learning.reviewer.clip_extraction import ClipExtractor
    from fera_live.learning.reviewer.scoring import compute_reviewer_metrics, predict_incidents

    extractor = ClipExtractor(reviewer.metadata.config, models, errors.collect_errors)
    clips = progress.track(extractor(incidents), len(incidents), description="Scoring")
    return compute_reviewer_metrics(reviewer, predict_incidents(reviewer, clips, with_corruptions))


def format_reviewer_report(metrics: ReviewerMetrics) -> list[str]:
    proportions = {
        "The lean is right": metrics.accuracy,
        "It is sure": metrics.coverage,
        "  and right": metrics.when_confident,
    }
    kappa = "undefined" if metrics.kappa is None else f"{metrics.kappa:.3f}"
    return [
        *(f"{name + ':':22}{proportion}" for name, proportion in proportions.items()),
        f"Macro-F1 {metrics.macro_f1:.3f}, balanced accuracy {metrics.balanced_accuracy:.3f}",
        f"Kappa {kappa}, ECE {metrics.ece:.3f}",
        "",
        *(
            f"{name.capitalize() + ':':22}{proportion}"
            for name, proportion in (metrics.ablation | metrics.robustness).items()
        ),
        "",
        *format_coverage_table(metrics.curve, "confidence"),
        "",
        *format_confusion_matrix(metrics.confusion),
    ]
