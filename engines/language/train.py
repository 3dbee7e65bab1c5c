"""Trains the shipped student model and retrieval embeddings: python -m engines.language.train TAUGHT.json

The training set's move sequences are written to TAUGHT.json, so that `engines.language.evaluate` can exclude them.
"""

import json
from pathlib import Path

import numpy as np
import torch
import typer
from rich.progress import track

from calibration.phrases import simulate_phrases
from engines.language.dataset import generate_examples
from engines.language.embedding import train_embeddings
from engines.language.export import export_student
from engines.language.fine_tuning import build_vocabulary, train_student
from engines.language.pruning import build_pruned_student
from fera_live.analysis.explanation.retrieval import RuleRetriever
from fera_live.analysis.model_selection.paths import RETRIEVAL_FILE, STUDENT_FILE, WEIGHTS_DIRECTORY
from fera_live.learning.evaluation.simulated import TRAINING_SEED

BOUT_COUNT = 600
EXAMPLE_COUNT = 250_000


def main(taught: Path, output: Path = WEIGHTS_DIRECTORY) -> None:
    torch.set_num_threads(1)  # deterministic, and as fast as two threads at this batch size
    phrases = list(simulate_phrases(track(range(TRAINING_SEED, TRAINING_SEED + BOUT_COUNT), "Simulating")))
    examples = generate_examples(phrases, EXAMPLE_COUNT, np.random.default_rng(0))
    taught.write_text(json.dumps(sorted({example.moves_text for example in examples})), "utf-8")
    embeddings = train_embeddings(examples, track)
    vocabulary = build_vocabulary(examples)
    student = build_pruned_student(vocabulary)
    train_student(student, vocabulary, examples, RuleRetriever(embeddings), track)
    np.save(output / RETRIEVAL_FILE, embeddings)
    export_student(student, vocabulary, output / STUDENT_FILE)


if __name__ == "__main__":
    typer.run(main)
