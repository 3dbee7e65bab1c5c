"""The background process that runs the video reviewer on abstained and flagged calls.

It communicates only through the store, so no live stage can block on it.
"""

import logging
import sqlite3
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from fera_live.core.errors import InputError, skip_on_reported_error
from fera_live.core.fencing import Weapon
from fera_live.core.process import initialize_child_process
from fera_live.history.store.database import Store
from fera_live.history.store.work_queues import read_pending_reviews, save_review
from fera_live.learning.feedback.decisions import build_incident
from fera_live.learning.reviewer.clip_extraction import ClipExtractor

if TYPE_CHECKING:
    from fera_live.learning.reviewer.ensemble import Reviewer

POLL_INTERVAL_S = 0.1
RETRY_DELAY_S = 1.0  # before the store is reopened after an error

log = logging.getLogger(__name__)


class ReviewerWorker:
    def __init__(self, reviewer: Reviewer, weapon: Weapon) -> None:
        self._reviewer = reviewer
        self._weapon = weapon
        self._extract_clips = ClipExtractor(reviewer.metadata.config, None)
        self._attempted_keys: set[tuple[int, float, float]] = set()

    def review_next_touch(self, store: Store) -> bool:
        """Review the newest pending touch that has not been attempted. Return False if there is none."""
        rows = read_pending_reviews(store, self._weapon)
        row = next((row for row in rows if _get_key(row) not in self._attempted_keys), None)
        if not row:
            return False
        self._attempted_keys.add(_get_key(row))
        for _, clip in self._extract_clips(filter(None, [build_incident(store, row)])):
            if clip.has_people:  # a prediction for an empty piste is meaningless
                save_review(store, row, *self._reviewer.review_clip(clip))
        return True


def _get_key(row: sqlite3.Row) -> tuple[int, float, float]:
    """The key includes the hit time, so a touch that the referee has moved gets a new opinion."""
    return row["id"], row["time_s"], row["delay_s"]


def main(store_directory: Path, reviewer_path: Path, weapon: Weapon, parent_pid: int) -> None:
    initialize_child_process("reviewer", parent_pid)
    import torch

    from fera_live.learning.reviewer.ensemble import Reviewer

    torch.set_num_threads(1)
    try:
        worker = ReviewerWorker(Reviewer.from_checkpoint(reviewer_path), weapon)
    except InputError as error:
        log.error("%s, so there are no second opinions", error)
        sys.exit(2)
    while True:
        with skip_on_reported_error(), Store(store_directory) as store:
            while True:
                if not worker.review_next_touch(store):
                    time.sleep(POLL_INTERVAL_S)
        time.sleep(RETRY_DELAY_S)


if __name__ == "__main__":
    typer.run(main)
