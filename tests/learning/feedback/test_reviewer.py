"""Refitting the video reviewer on stored clips, and its background worker."""

import pytest

from fera_live.history.store.model_registry import REVIEWER_FILE, ModelRegistry
from fera_live.history.store.queries import read_bout
from fera_live.learning.feedback import reviewer
from fera_live.learning.feedback.decisions import read_decided_touches
from fera_live.learning.feedback.reviewer_worker import ReviewerWorker
from fera_live.learning.reviewer.ensemble import Reviewer
from fera_live.web.export.overlay import read_overlay
from tests.support.club import build_toy_preset, get_touch_key, skip_progress, store_bout, store_bouts


@pytest.fixture
def run_refit(store, toy_backbone, monkeypatch):
    monkeypatch.setattr(reviewer, "MIN_HELD_OUT", 8)

    def run_refit():
        incidents = [touch.incident for touch in read_decided_touches(store, "foil")]
        preset = build_toy_preset(toy_backbone, members=1)
        return reviewer.refit_reviewer(incidents, ModelRegistry(store.directory, "foil"), preset, skip_progress)

    return run_refit


@pytest.mark.slow
def test_refit_reviewer_must_beat_baseline_then_predecessor(store, run_refit):
    store_bouts(store, 3)
    assert "4 touches can be held out" in run_refit().reason
    store_bouts(store, 10)
    first = run_refit()
    assert first.adopted
    assert first.old is None
    assert first.new.accuracy.total == 12
    adopted = ModelRegistry(store.directory, "foil").get_latest_path(REVIEWER_FILE)
    store_bouts(store, 14, shuffled=True)
    second = run_refit()
    assert not second.adopted
    assert second.old.accuracy.total == 20
    assert ModelRegistry(store.directory, "foil").get_latest_path(REVIEWER_FILE) == adopted


@pytest.mark.slow
def test_reviewer_worker_reviews_only_uncertain_calls(store, toy_reviewer):
    (abstained_id,) = store_bout(store, ["right"])
    (flagged_id,) = store_bout(store, ["left"], priority="right", review=True)
    store_bout(store, ["left"], priority="right")
    (corrupt_clip_id,) = store_bout(store, ["left"])
    store.get_clip_path(*get_touch_key(store, corrupt_clip_id)).write_text("truncated")
    worker = ReviewerWorker(Reviewer.from_checkpoint(toy_reviewer), "foil")
    assert [worker.review_next_touch(store) for _ in range(4)] == [True, True, True, False]
    opinions = [read_bout(store, bout).touches[0].opinion for bout in range(1, 5)]
    assert [opinion and opinion.predicted_class for opinion in opinions] == ["right", "left", None, None]
    assert read_overlay(store, abstained_id).saliency
    assert not read_overlay(store, flagged_id, blind=True).saliency
