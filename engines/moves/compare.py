"""FERA's architecture comparison and ablations (Tables 2 to 4): python -m engines.moves.compare DATA RESULTS

Every variant has the same short training schedule. Results are cached in RESULTS, so an interrupted run resumes.
"""

import json
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
import typer
from rich.progress import track

from calibration.moves import MoveCalibrator
from engines.moves import encoders
from engines.moves.clip_classification import classify_drill, classify_foil_clip, score_classifier
from engines.moves.comparison_report import format_tables, plot_co_occurrence
from engines.moves.corpus import FOLD_COUNT, MoveCorpus
from engines.moves.recipe import MoveRecipe
from fera_live.analysis.moves.network import MoveModel
from fera_live.learning.evaluation.labelled_sequence import LabelledSequence
from fera_live.learning.evaluation.metrics import compute_multilabel_metrics
from fera_live.learning.evaluation.move_report import MoveReport, evaluate_move_model
from fera_live.learning.evaluation.simulated import CALIBRATION_SEED, TEST_SEED, TRAINING_SEED, simulate_sequences
from fera_live.learning.moves.augmentation import MotionAugmentation
from fera_live.learning.moves.dataset import SequenceDataset
from fera_live.learning.moves.export import to_move_model
from fera_live.learning.moves.network import build_default_network
from fera_live.learning.moves.train import MoveTrainingConfig

BOUT_COUNT = 500
BOUTS_PER_FOLD = 10
BASELINE_RECIPE = MoveRecipe(encoders.build_fera_mdt, MoveTrainingConfig(steps=3000), real_steps=800)
FULL_AUGMENTATION = MotionAugmentation()
NO_AUGMENTATION = MotionAugmentation(jitter=0, noise=0, rotation=0, scale=0, domain_randomization=0)


def _override_training(**changes: Any) -> MoveRecipe:
    return BASELINE_RECIPE._replace(training=BASELINE_RECIPE.training._replace(**changes))


VARIANTS = {
    "FERA-MDT": BASELINE_RECIPE,
    "TCN": BASELINE_RECIPE._replace(build_network=build_default_network),
    "Plain Transformer": _override_training(uses_class_weights=False)._replace(
        build_network=encoders.build_plain_transformer
    ),
    "BiLSTM": BASELINE_RECIPE._replace(build_network=encoders.build_bilstm),
    "The 101 features, without travel and distance": BASELINE_RECIPE._replace(feature_count=101),
    "Raw joints (24)": BASELINE_RECIPE._replace(feature_count=24),
    "Mean pooling alone": BASELINE_RECIPE._replace(build_network=encoders.build_fera_mdt_mean_only),
    "No augmentation": _override_training(augmentation=NO_AUGMENTATION),
    "Noise only": _override_training(augmentation=NO_AUGMENTATION._replace(noise=FULL_AUGMENTATION.noise)),
    "Temporal jitter only": _override_training(augmentation=NO_AUGMENTATION._replace(jitter=FULL_AUGMENTATION.jitter)),
    "Rotation and scale only": _override_training(
        augmentation=NO_AUGMENTATION._replace(rotation=FULL_AUGMENTATION.rotation, scale=FULL_AUGMENTATION.scale)
    ),
    "Equal loss weights": _override_training(blade_weight=1.0),
    "Another seed": _override_training(seed=1),
}


def evaluate_variant(corpus: MoveCorpus, bouts: list[LabelledSequence], name: str) -> dict[str, Any]:
    """Train and cross-validate the variant `name`. Return its metrics, keyed by the name of the table row."""
    torch.set_num_threads(1)
    recipe = VARIANTS[name]
    simulated = SequenceDataset(bouts, np.random.default_rng(0))
    silent_progress = partial(track, disable=True)
    pretrained = recipe.pretrain_network(simulated, silent_progress)
    uncalibrated = list(map(to_move_model, recipe.train_folds(pretrained, simulated, corpus, silent_progress)))
    calibrate = MoveCalibrator(
        [(model, corpus.get_fold(index).evaluation_sets) for index, model in enumerate(uncalibrated)],
        list(simulate_sequences(range(CALIBRATION_SEED, CALIBRATION_SEED + 2 * BOUTS_PER_FOLD))),
    )
    models = [calibrate(model, index) for index, model in enumerate(uncalibrated)]
    rows = {name: models}
    if recipe is BASELINE_RECIPE:
        rows["No per-class thresholds"] = [MoveModel(model.scorer, temperatures=model.temperatures) for model in models]
        rows["No per-class temperatures"] = [MoveModel(model.scorer, thresholds=model.thresholds) for model in models]
    return {row: dict(_score_folds(row_models, corpus)) for row, row_models in rows.items()}


def _score_folds(models: list[MoveModel], corpus: MoveCorpus) -> Iterator[tuple[str, Any]]:
    folds = [(model, corpus.get_fold(index)) for index, model in enumerate(models)]
    seeds = TEST_SEED + np.arange(FOLD_COUNT * BOUTS_PER_FOLD).reshape(FOLD_COUNT, -1)
    simulated = [
        evaluate_move_model(model, simulate_sequences(fold_seeds)) for model, fold_seeds in zip(models, seeds.tolist())
    ]
    for kind, reports in (
        ("real", [evaluate_move_model(model, chain(*fold.evaluation_sets)) for model, fold in folds]),
        ("simulated", simulated),
    ):
        yield kind, np.mean([compute_multilabel_metrics(fold_report.intervals) for fold_report in reports], 0).tolist()
    segments, intervals = MoveReport.from_parts(simulated)
    yield "segment_f1", segments.macro_f1
    yield "together", [(cells.T.astype(int) @ cells).tolist() for cells in (intervals.labels, intervals.predictions)]
    yield "foil", score_classifier(classify_foil_clip, [(model, fold.foil) for model, fold in folds])
    yield "drills", score_classifier(classify_drill, [(model, fold.drills) for model, fold in folds])


def main(data: Path, results: Path, jobs: int = 2, figures: Path = Path("docs/figures")) -> None:
    results.mkdir(parents=True, exist_ok=True)
    files = {name: results / f"{name}.json" for name in VARIANTS}
    missing = [name for name, file in files.items() if not file.exists()]
    if missing:
        job = partial(
            evaluate_variant,
            MoveCorpus.from_directory(data),
            list(simulate_sequences(range(TRAINING_SEED, TRAINING_SEED + BOUT_COUNT))),
        )
        with ProcessPoolExecutor(jobs) as pool:
            for name, rows in zip(track(missing, "Comparing"), pool.map(job, missing)):
                files[name].write_text(json.dumps(rows))
    rows = {row: metrics for file in files.values() for row, metrics in json.loads(file.read_text()).items()}
    typer.echo(format_tables(rows))
    plot_co_occurrence({name: rows[name]["together"] for name in list(VARIANTS)[:4]}, figures / "co-occurrence.png")


if __name__ == "__main__":
    typer.run(main)
