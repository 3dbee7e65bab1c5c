"""Saves and reads the cross-validation models. Each fold is a `--models` directory that lists its held-out groups."""

from pathlib import Path

from fera_live.analysis.model_selection.paths import MOVES_FILE

HELD_OUT_FILE = "unseen.txt"


def save_fold(folds_directory: Path, index: int, model: bytes, held_out_groups: set[str]) -> None:
    directory = folds_directory / f"fold-{index}"
    directory.mkdir(parents=True, exist_ok=True)
    (directory / HELD_OUT_FILE).write_text("\n".join(sorted(held_out_groups)), "utf-8")
    (directory / MOVES_FILE).write_bytes(model)


def read_folds(folds_directory: Path) -> dict[Path, set[str]]:
    group_files = sorted(folds_directory.glob(f"*/{HELD_OUT_FILE}"))
    return {file.with_name(MOVES_FILE): set(file.read_text("utf-8").splitlines()) for file in group_files}
