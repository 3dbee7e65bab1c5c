"""Refits the priority model after each day of real sabre touches, in order: python -m benchmarks.learning DATA

The shipped parameters were fitted to most of these days, so the initial ones are fitted to simulation only.
"""

import shutil
import tempfile
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import typer
from msgspec.structs import replace

from calibration.datasets import read_csv_rows
from calibration.priority import CALIBRATION_BOUT_COUNT, build_simulated_prior
from fera_live.analysis.model_selection.paths import SHIPPED_MOVES, load_shipped_priority_params
from fera_live.analysis.referee.config import CallConfig
from fera_live.analysis.referee.priority_params import FEATURE_NAMES, PriorityModelParams
from fera_live.core.fencing import PRIORITIES, Priority
from fera_live.formats.csv_table import parse_choice
from fera_live.formats.track import read_track
from fera_live.history.bout.events import DecisionEvent
from fera_live.history.store.bouts import add_event, create_bout
from fera_live.history.store.database import Store
from fera_live.history.store.model_registry import ModelRegistry
from fera_live.history.store.records import BoutDetails
from fera_live.history.store.runs import create_run
from fera_live.history.store.writer_stage import HistoryWriter
from fera_live.learning.evaluation.simulated import CALIBRATION_SEED
from fera_live.learning.feedback.comparison import HeldOutScores
from fera_live.learning.feedback.decisions import read_decided_touches
from fera_live.learning.feedback.fitting import FeatureBatch, fit_weights
from fera_live.learning.feedback.priority import build_feature_batch, compute_learning_curve, refit_priority_model

TOUCHES_PER_BOUT = 9  # the dataset has no bout boundaries
Day = list[tuple[Path, Priority]]


def read_days(directory: Path) -> dict[str, Day]:
    """Return each day's (track path, label) pairs, by the `group` column of `labels.csv`."""
    sorted_rows = sorted(read_csv_rows(directory / "labels.csv"), key=lambda row: row["file"])
    return {
        day: [(directory / row["file"], parse_choice("priority", row["label"], PRIORITIES)) for row in day_rows]
        for day, day_rows in groupby(sorted_rows, lambda row: row["group"])
    }


def store_day(store: Store, day: Sequence[tuple[Path, Priority]]) -> None:
    """Store the day's tracks as touches, each with its label as the referee's decision."""
    run = create_run(store, "piste", CallConfig("sabre"), None, SHIPPED_MOVES)
    writer = HistoryWriter(store, run)
    for index, (track, decision) in enumerate(day):
        if index % TOUCHES_PER_BOUT == 0:
            bout_id = create_bout(store, run, BoutDetails())
        writer.handle_message(replace(read_track(track)[1][0], id=str(index)))
        shutil.copyfile(track, store.get_track_path(run, str(index)))
        add_event(store, bout_id, DecisionEvent(store.query_scalar("SELECT max(id) FROM touches"), decision))


def fit_to_simulation(empty_batch: FeatureBatch) -> PriorityModelParams:
    prior = build_simulated_prior(range(CALIBRATION_SEED, CALIBRATION_SEED + CALIBRATION_BOUT_COUNT // 2))
    weights = fit_weights(empty_batch, prior)
    return PriorityModelParams(dict(zip(FEATURE_NAMES, weights.tolist())), 0.9, 1)


def main(data: Path, shuffles: int = 100) -> None:
    with tempfile.TemporaryDirectory() as temp_directory, Store(Path(temp_directory)) as store:
        batches = {}  # cumulative: each has every touch up to the end of its day
        for name, day in read_days(data / "sabre-calls").items():
            store_day(store, day)
            batches[name] = build_feature_batch(read_decided_touches(store, "sabre"), "sabre", SHIPPED_MOVES)
        full_batch = batches[name]
        indices = np.arange(len(full_batch.groups))
        initial_params = fit_to_simulation(full_batch.select_rows(indices < 0))
        daily_probabilities = []
        known_count = 0
        for name, batch in batches.items():
            registry = ModelRegistry(store.directory, "sabre")
            day_batch = full_batch.select_rows((known_count <= indices) & (indices < len(batch.groups)))
            fitted_model = registry.load_priority_model()
            current_params = fitted_model.params if fitted_model else initial_params
            daily_probabilities.append(
                [
                    day_batch.predict_probabilities(params.to_weight_vector())
                    for params in (initial_params, current_params)
                ]
            )
            outcome = refit_priority_model(batch, registry, initial_params)
            known_count = len(batch.groups)
            status = "adopted" if outcome.adopted else "rejected"
            typer.echo(f"After {name}, {known_count} touches: {status} ({outcome.reason})")
        for title, probabilities in zip(("the initial model", "that day's model"), zip(*daily_probabilities)):
            scores = HeldOutScores.from_probabilities(np.concatenate(probabilities), full_batch.label_mask)
            typer.echo(f"Each day, with {title}: {_format_scores(scores)}")
        base_models = {"simulation": initial_params, "the shipped model": load_shipped_priority_params()}
        for title, base_params in base_models.items():
            typer.echo(f"From {title}")
            for point in compute_learning_curve(full_batch, base_params):
                typer.echo(f"  {point.touch_count:4} touches: {_format_scores(point.scores)}")
            shuffled = (np.random.default_rng(seed).permutation(full_batch.label_mask) for seed in range(shuffles))
            registries = (ModelRegistry(Path(tempfile.mkdtemp(dir=temp_directory)), "sabre") for _ in range(shuffles))
            adopted_count = sum(
                refit_priority_model(full_batch._replace(label_mask=labels), empty_registry, base_params).adopted
                for labels, empty_registry in zip(shuffled, registries)
            )
            typer.echo(f"  With shuffled labels, {adopted_count} of {shuffles} refits are adopted")


def _format_scores(scores: HeldOutScores) -> str:
    return f"log loss {scores.log_loss}, accuracy {scores.accuracy}"


if __name__ == "__main__":
    typer.run(main)
