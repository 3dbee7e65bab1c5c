"""Trains the shipped weights and the five cross-validation models: python -m engines.moves.train DATA FOLDS"""

from pathlib import Path

import numpy as np
import torch
import typer
from rich.progress import track

from calibration.moves import MoveCalibrator
from engines.moves.corpus import MoveCorpus
from engines.moves.folds import save_fold
from engines.moves.recipe import MoveRecipe
from fera_live.analysis.model_selection.paths import SHIPPED_MOVES
from fera_live.learning.evaluation.simulated import CALIBRATION_SEED, TRAINING_SEED, simulate_sequences
from fera_live.learning.moves.dataset import SequenceDataset
from fera_live.learning.moves.export import export_move_model, to_move_model

TRAINING_BOUT_COUNT = 1200
CALIBRATION_BOUT_COUNT = 60


def main(data: Path, folds: Path, output: Path = SHIPPED_MOVES) -> None:
    torch.set_num_threads(1)  # deterministic, and as fast as two threads at this batch size
    recipe = MoveRecipe()
    corpus = MoveCorpus.from_directory(data)
    bouts = simulate_sequences(track(range(TRAINING_SEED, TRAINING_SEED + TRAINING_BOUT_COUNT), "Simulating"))
    simulated = SequenceDataset(list(bouts), np.random.default_rng(0))
    pretrained = recipe.pretrain_network(simulated, track)
    networks = recipe.train_folds(pretrained, simulated, corpus, track)
    calibrate = MoveCalibrator(
        [(to_move_model(network), corpus.get_fold(index).evaluation_sets) for index, network in enumerate(networks)],
        list(simulate_sequences(range(CALIBRATION_SEED, CALIBRATION_SEED + CALIBRATION_BOUT_COUNT))),
    )
    for index, network in enumerate(networks):
        save_fold(
            folds,
            index,
            export_move_model(network, calibrate(to_move_model(network), index)),
            corpus.get_fold(index).groups,
        )
    network = recipe.fine_tune_network(pretrained, simulated, corpus, track)
    output.write_bytes(export_move_model(network, calibrate(to_move_model(network))))


if __name__ == "__main__":
    typer.run(main)
