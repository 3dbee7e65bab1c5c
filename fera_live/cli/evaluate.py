"""`evaluate calls`: measures the agreement between the calls and a referee's labels."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from fera_live.cli import options
from fera_live.cli.output import (
    add_video_task,
    create_progress,
    format_confusion_matrix,
    format_coverage_table,
    print_result,
    print_status,
)
from fera_live.core.errors import InputError

if TYPE_CHECKING:
    from fera_live.learning.evaluation.calls import CallMetrics


def evaluate_calls(
    labels: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Recordings, with a labels.csv of who had the priority.")
    ],
    weapon: options.WeaponOption = "foil",
    confidence: options.Confidence = None,
    lm: options.LanguageModel = None,
    models: options.Models = None,
    store: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Score what `learn` adopted there, on touches that are not in it."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="OUT.png", help="Also draw the coverage curve and the confusion matrix.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Score the calls against a referee's."""
    from fera_live.analysis.referee.scoring import drop_fault_lamps, is_decided_by_priority
    from fera_live.formats.call_labels import read_call_labels
    from fera_live.formats.csv_table import group_by_recording
    from fera_live.formats.figure import check_figure_path, save_figure
    from fera_live.learning.evaluation.calls import CallPredictions
    from fera_live.learning.evaluation.labelled_calls import predict_labelled_calls
    from fera_live.runtime.offline import RecordingAnalyzer

    if plot:
        check_figure_path(plot)
    files = group_by_recording(read_call_labels(labels))
    call_config = options.parse_call_config(weapon, "en", confidence, lm)
    if store:
        call_config = options.apply_fitted_model(call_config, store)
        if not call_config.priority_params:
            raise InputError(f"--store: nothing has been learnt there for {weapon}")
    with create_progress() as progress:
        analyzer = RecordingAnalyzer(models, add_video_task(progress))
        tracked_files = progress.track(files, description="Calling")
        pairs = [pair for rows in tracked_files for pair in predict_labelled_calls(rows, analyzer, call_config)]
    contested = [(call, label) for call, label in pairs if is_decided_by_priority(drop_fault_lamps(call.lamps, weapon))]
    if not contested:
        raise InputError(f"{labels}: the lamps alone decide every touch, so there is no call to score")
    if len(contested) < len(pairs):
        print_status(f"Left out, as the lamps alone decide them: {len(pairs) - len(contested)} of {len(pairs)} touches")
    predictions = CallPredictions.from_calls(contested)
    metrics = predictions.compute_metrics()
    print_result(msgspec.json.encode(metrics).decode() if as_json else "\n".join(_format_metrics(metrics)))
    if plot:
        from fera_live.learning.evaluation.calls_plot import plot_call_metrics

        save_figure(plot_call_metrics({weapon: predictions}), plot)


def _format_metrics(metrics: CallMetrics) -> list[str]:
    from fera_live.learning.evaluation.calls import format_call_metrics

    return [
        *format_call_metrics(metrics),
        "",
        *format_coverage_table(metrics.curve, "--confidence"),
        "",
        *format_confusion_matrix(metrics.confusion),
    ]
