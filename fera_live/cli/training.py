"""`train moves` and `evaluate moves`: fine-tune and score the move model on a user's labels."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fera_live.cli import options
from fera_live.cli.output import add_video_task, create_progress, print_result, print_status
from fera_live.core.errors import InputError, require_extra

if TYPE_CHECKING:
    from rich.progress import Progress

    from fera_live.learning.evaluation.labelled_sequence import LabelledSequence

train_app = typer.Typer(help="Teach a model from your own labels.")
evaluate_app = typer.Typer(help="Score a model on your own labels.")

Labels = Annotated[Path, typer.Argument(metavar="LABELS.csv", help="Who did what when, in videos or tracks.")]


@train_app.command("moves")
def train_moves(
    labels: Labels,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for moves.onnx.")],
    models: options.Models = None,
    steps: Annotated[int, typer.Option(min=1, help="How long to train.")] = 2000,
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="Decides the split and the training's draws.")] = 0,
) -> None:
    """Adapt the move model to your fencers and camera. Use the result with --models DIR."""
    from fera_live.analysis.model_selection.paths import MOVES_FILE, resolve_move_model
    from fera_live.core.files import create_new_file
    from fera_live.learning.evaluation.move_report import evaluate_move_model, format_move_report
    from fera_live.runtime.stage_factory import load_move_network

    target = output / MOVES_FILE
    initial_path = resolve_move_model(models)
    require_extra("train", "training needs PyTorch", "torch")
    if target.exists():
        raise InputError(f"{target}: already exists; remove it, or choose another directory")
    initial_model = load_move_network(initial_path)
    with create_progress() as progress:
        sequences = _load_labelled_sequences(labels, models, progress)
        from fera_live.learning.moves.fine_tune import fine_tune_model, split_sequences

        parts = split_sequences(sequences, seed)
        with create_new_file(target) as model:
            model.write(fine_tune_model(initial_path, parts, steps, seed, progress.track))
    print_status(f"Saved {target}. Use it with --models {output}")
    if not parts.test:
        print_status("It has no score: holding labels back for a test takes three groups or more.")
        return
    old_report = evaluate_move_model(initial_model, parts.test)
    new_report = evaluate_move_model(load_move_network(target), parts.test)
    print_result(f"On groups held back from training: {', '.join(sorted({sequence.group for sequence in parts.test}))}")
    print_result("\n".join(format_move_report(new_report)))
    old_f1 = old_report.segments.macro_f1
    new_f1 = new_report.segments.macro_f1
    print_result(f"Segment F1 was {old_f1:.3f} before training and is {new_f1:.3f} after.")
    if new_f1 < old_f1:
        print_status("The new model did worse than the one that it started from. More labels may help.")


@evaluate_app.command("moves")
def evaluate_moves(
    labels: Labels,
    models: options.Models = None,
    as_json: options.Json = False,
) -> None:
    """Score the move model. Labels that it was trained on give no true score."""
    from fera_live.analysis.model_selection.paths import resolve_move_model
    from fera_live.learning.evaluation.move_report import encode_move_report, evaluate_move_model, format_move_report
    from fera_live.runtime.stage_factory import load_move_network

    model = load_move_network(resolve_move_model(models))
    with create_progress() as progress:
        sequences = _load_labelled_sequences(labels, models, progress)
        move_report = evaluate_move_model(model, progress.track(sequences, description="Scoring"))
    print_result(json.dumps(encode_move_report(move_report)) if as_json else "\n".join(format_move_report(move_report)))


def _load_labelled_sequences(labels: Path, models: Path | None, progress: Progress) -> list[LabelledSequence]:
    from fera_live.formats.csv_table import group_by_recording
    from fera_live.formats.move_labels import read_move_labels
    from fera_live.learning.evaluation.labelled_moves import build_sequences
    from fera_live.runtime.input_clock import read_input_clock
    from fera_live.runtime.offline import RecordingAnalyzer

    table = read_move_labels(labels)
    analyzer = RecordingAnalyzer(models, add_video_task(progress))
    labelled_moves = {move for row in table for move in row.moves}
    files = progress.track(group_by_recording(table), description="Reading recordings")
    sequences: list[LabelledSequence] = []
    for rows in files:
        sequences += build_sequences(
            rows, labelled_moves, analyzer.estimate_poses, read_input_clock(rows[0].file).slow_motion
        )
    if sequences:
        return sequences
    raise InputError(f"{labels}: the labelled fencer is not visible in any row")
