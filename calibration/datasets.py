"""Reads the public track datasets. Each is a directory whose labels.csv has the columns `file`, `label` and `group`."""

import csv
from pathlib import Path

# Days of sabre-calls excluded from all fitting and tuning. Only `calibration.priority --set-aside` reads them.
HELD_OUT_DAYS = {"20251103", "20260127"}


def read_training_labels(directory: Path) -> list[dict[str, str]]:
    return [row for row in read_csv_rows(directory / "labels.csv") if row["group"] not in HELD_OUT_DAYS]


def read_csv_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(line for line in file if not line.startswith("#")))
