"""Refitting, adopting and undoing the priority model."""

import json

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.learning import read_days, store_day
from fera_live.analysis.model_selection.paths import SHIPPED_MOVES, load_shipped_priority_params
from fera_live.analysis.referee.config import CallConfig
from fera_live.cli.options import apply_fitted_model, apply_reviewer
from fera_live.history.store.database import Store
from fera_live.history.store.model_registry import PRIORITY_MODEL_FILE, REVIEWER_FILE, ModelRegistry
from fera_live.learning.feedback.comparison import HeldOutScores
from fera_live.learning.feedback.decisions import read_decided_touches
from fera_live.learning.feedback.fitting import FeatureBatch
from fera_live.learning.feedback.priority import build_feature_batch, compute_learning_curve, refit_priority_model
from tests.support.command import invoke_cli, invoke_cli_expecting_error, invoke_cli_jsonl, run_cli

SHIPPED_PARAMS = load_shipped_priority_params()
# Relies on the rule engine alone, which fits the real sabre labels poorly.
RULES_ONLY_PARAMS = replace(
    SHIPPED_PARAMS, weights=SHIPPED_PARAMS.weights | {"movement": 0, "rules": 1.5, "early_arm": 0}
)


def sample_batch(params, count, first_bout=0):
    """Return random features, 10 rows per bout, with labels sampled from the model `params`."""
    rng = np.random.default_rng([count, first_bout])
    features = rng.normal(0, 1, (count, 1, 7)) * (1, 1, 1, 0, 0, 0, 0) + (0, 0, 0, 1, 0, 0, 0)
    batch = FeatureBatch(features, np.empty(0), first_bout + np.arange(count) // 10, np.full(count, False))
    probabilities = batch.predict_probabilities(params.to_weight_vector())
    return batch._replace(label_mask=rng.multinomial(1, probabilities).astype(bool))


def test_refit_different_labels_is_adopted_once_and_can_be_undone(tmp_path):
    batch = sample_batch(RULES_ONLY_PARAMS, 300)
    result = refit_priority_model(batch, ModelRegistry(tmp_path, "foil"), SHIPPED_PARAMS)
    assert result.adopted
    assert result.new.accuracy.count > result.old.accuracy.count + 60
    params = ModelRegistry(tmp_path, "foil").load_priority_model().params
    assert params.weights == pytest.approx(RULES_ONLY_PARAMS.weights, abs=0.35)
    test_batch = sample_batch(RULES_ONLY_PARAMS, 3000, 100)
    probabilities = test_batch.predict_probabilities(params.to_weight_vector())
    is_called = probabilities.max(1) >= params.min_confidence
    assert is_called.mean() > 0.3
    scores = HeldOutScores.from_probabilities(probabilities[is_called], test_batch.label_mask[is_called])
    assert scores.accuracy.high > 0.9
    repeated = refit_priority_model(batch, ModelRegistry(tmp_path, "foil"), SHIPPED_PARAMS)
    assert "0 touches can be held out" in repeated.reason
    assert ModelRegistry(tmp_path, "sabre").load_priority_model() is None
    assert len(ModelRegistry(tmp_path, "foil").undo_adoption()) == 1
    assert ModelRegistry(tmp_path, "foil").load_priority_model() is None


def test_refit_already_optimal_model_is_kept(tmp_path):
    assert not refit_priority_model(
        sample_batch(SHIPPED_PARAMS, 200), ModelRegistry(tmp_path, "foil"), SHIPPED_PARAMS
    ).adopted
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_refit_shuffled_new_labels_is_rejected(tmp_path):
    good = sample_batch(RULES_ONLY_PARAMS, 240)
    later = sample_batch(RULES_ONLY_PARAMS, 60, 100)
    assert refit_priority_model(good, ModelRegistry(tmp_path, "foil"), SHIPPED_PARAMS).adopted
    for seed in range(5):
        shuffled = later._replace(label_mask=np.random.default_rng(seed).permutation(later.label_mask))
        both = FeatureBatch(*map(np.concatenate, zip(good, shuffled)))
        assert not refit_priority_model(both, ModelRegistry(tmp_path, "foil"), SHIPPED_PARAMS).adopted


@pytest.mark.slow
def test_refit_sided_labels_keep_base_weight(tmp_path):
    batch = sample_batch(RULES_ONLY_PARAMS, 600)
    sided_batch = batch._replace(is_sided=~batch.is_sided).select_rows(~batch.label_mask[:, 2])
    assert refit_priority_model(sided_batch, ModelRegistry(tmp_path, "foil"), SHIPPED_PARAMS).adopted
    assert ModelRegistry(tmp_path, "foil").load_priority_model().params.weights["base"] == pytest.approx(
        SHIPPED_PARAMS.weights["base"], abs=0.1
    )


def test_registry_undone_model_is_not_overwritten(tmp_path):
    for content in (b"first", b"second"):
        ModelRegistry(tmp_path, "foil").adopt_model(REVIEWER_FILE, content)
        ModelRegistry(tmp_path, "foil").undo_adoption()
    assert {path.read_bytes() for path in tmp_path.rglob("undone-*")} == {b"first", b"second"}


def test_registry_corrupt_models_fall_back_to_defaults(tmp_path, capsys):
    for kind in (PRIORITY_MODEL_FILE, REVIEWER_FILE):
        ModelRegistry(tmp_path, "foil").adopt_model(kind, b"{")
    assert apply_reviewer(apply_fitted_model(CallConfig(), tmp_path), tmp_path, None) == CallConfig()
    assert capsys.readouterr().err.count("learn --undo") == 2


@pytest.fixture(scope="module")
def days(shared_directory):
    return list(read_days(shared_directory / "data/sabre-calls").values())


@pytest.mark.slow
def test_refit_real_days_improves_and_rejects_shuffled_labels(days, tmp_path):
    with Store(tmp_path) as store:
        for day in [*days, days[0]]:
            store_day(store, day)
        batch = build_feature_batch(read_decided_touches(store, "sabre"), "sabre", SHIPPED_MOVES)
    assert len(batch.groups) == 153  # the repeated day is deduplicated
    first, *_, last = compute_learning_curve(batch, RULES_ONLY_PARAMS)
    assert first.touch_count == 0
    assert last.touch_count > 90
    assert last.scores.accuracy.total > 45
    assert last.scores.log_loss < first.scores.log_loss - 0.1
    for seed in range(10):
        shuffled = batch._replace(label_mask=np.random.default_rng(seed).permutation(batch.label_mask))
        assert "guessing" in refit_priority_model(shuffled, ModelRegistry(tmp_path, "sabre"), RULES_ONLY_PARAMS).reason
    assert refit_priority_model(batch, ModelRegistry(tmp_path, "sabre"), RULES_ONLY_PARAMS).adopted


@pytest.mark.slow
def test_learn_without_torch_changes_calls_until_undone(days, tmp_path, monkeypatch):
    tracks = [track for day in days for track, _ in day][:70]
    store_options = ("--weapon", "sabre", "--store", tmp_path)
    assert "no history" in invoke_cli_expecting_error("learn", *store_options)
    with Store(tmp_path) as store:
        store_day(store, [(track, "left") for track in tracks])
        batch = build_feature_batch(read_decided_touches(store, "sabre"), "sabre", SHIPPED_MOVES)
        # Label by the sign of `early_arm`, whose weight in the shipped model is negative.
        for touch, early_arm in enumerate(batch.features[:, 0, 2], 1):
            store.execute("UPDATE touches SET decided = ? WHERE id = ?", "left" if early_arm > 0 else "right", touch)
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPROFILEIMPORTTIME", "1")
        process = run_cli("learn", *store_options, "--json")
    imported = {line.rpartition(" ")[2] for line in process.stderr.splitlines()}
    assert "scipy" in imported
    assert "torch" not in imported
    report = json.loads(process.stdout)
    assert report["touches"] == 70
    assert report["weighing"]["adopted"]
    assert not report["reviewer"]["adopted"]
    assert len(report["curve"]) > 3

    def count_agreements(*options):
        predictions = [call["lean"] for call in invoke_cli_jsonl("analyze", *tracks[:12], "--lm", "none", *options)]
        return sum(
            (prediction == "left") == (early_arm > 0)
            for prediction, early_arm in zip(predictions, batch.features[:, 0, 2])
        )

    assert count_agreements(*store_options) > count_agreements(*store_options[:2])
    assert invoke_cli("learn", *store_options, "--undo").returncode == 0
    assert "nothing has been learnt" in invoke_cli_expecting_error("analyze", tracks[0], *store_options)
