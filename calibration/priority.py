"""Fits `weights/priority.json`, with leave-one-day-out evaluation: python -m calibration.priority DATA FOLDS

The shipped move model was trained on the sabre tracks, so each day uses the model in FOLDS, from `engines.moves.train`,
that held it out. --set-aside also evaluates the two days excluded from all fitting.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
import typer
from rich.progress import track

from calibration.datasets import HELD_OUT_DAYS, read_csv_rows
from calibration.phrases import JudgedPhrase, simulate_phrases
from engines.moves.folds import read_folds
from fera_live.analysis.explanation.explainer import LanguageModelExplainer
from fera_live.analysis.model_selection.paths import PRIORITY_FILE, SHIPPED_MOVES, WEIGHTS_DIRECTORY
from fera_live.analysis.referee.config import CallConfig
from fera_live.analysis.referee.judge import PhraseJudge
from fera_live.analysis.referee.motion_features import compute_motion_features
from fera_live.analysis.referee.priority_params import FEATURE_NAMES, PriorityModelParams
from fera_live.analysis.referee.sampling import sample_rule_results
from fera_live.analysis.referee.weapons import WEAPON_RULES
from fera_live.bus.messages import Call
from fera_live.core.fencing import PRIORITIES, Priority, Weapon
from fera_live.formats.csv_table import parse_choice
from fera_live.formats.track import read_track
from fera_live.learning.evaluation.calls import CallPredictions, Proportion, format_call_metrics
from fera_live.learning.evaluation.calls_plot import plot_call_metrics
from fera_live.learning.evaluation.phrases import extract_phrase
from fera_live.learning.evaluation.simulated import CALIBRATION_SEED, TEST_SEED
from fera_live.learning.feedback.fitting import FeatureBatch, LabelledPhrase, Regularizer, fit_priority_model
from fera_live.runtime import stage_factory

CALIBRATION_BOUT_COUNT = 200
TEST_BOUT_COUNT = 400
# The real data is sabre only, with few ripostes and lines. Simulated foil is weighted as this many real phrases.
SIMULATED_PRIOR_WEIGHT = 80
KEY_DELAY_S = 0.5  # simulated delay from the hit to a key press


def build_feature_batch(phrases: Iterable[JudgedPhrase], weapon: Weapon) -> FeatureBatch:
    return FeatureBatch.from_phrases(
        (LabelledPhrase(labelled.phrase, [labelled.priority], labelled.group) for labelled in phrases), weapon
    )


def build_simulated_prior(seeds: Iterable[int]) -> Regularizer:
    simulated = build_feature_batch((labelled.drop_contacts() for labelled in simulate_phrases(seeds)), "foil")
    l2_penalties = np.array([0.01 if name == "base" else 1 for name in FEATURE_NAMES])
    return lambda weights: SIMULATED_PRIOR_WEIGHT * simulated.compute_losses(weights).mean() + l2_penalties @ weights**2


def load_sabre_phrases(directory: Path, folds: Path, set_aside: bool) -> Iterator[JudgedPhrase]:
    models = {day: model for model, held_out_days in read_folds(folds).items() for day in held_out_days}
    for row in read_csv_rows(directory / "labels.csv"):
        if (row["group"] in HELD_OUT_DAYS) == set_aside:
            poses, (touch,) = read_track(directory / row["file"])
            phrase = extract_phrase(poses, touch, SHIPPED_MOVES if set_aside else models[row["group"]])
            yield JudgedPhrase(phrase, parse_choice("priority", row["label"], PRIORITIES), row["group"])


def score_calls(
    phrases: Sequence[JudgedPhrase], weapon: Weapon, params_by_group: dict[str, PriorityModelParams]
) -> CallPredictions:
    """Score `phrases` through the production judge and language model, with the parameters for each one's group."""

    def predict_call(labelled: JudgedPhrase) -> tuple[Call, Priority]:
        config = CallConfig(weapon)
        judge = PhraseJudge(stage_factory.load_motion_ensemble(), params_by_group[labelled.group], config)
        call_result = judge(labelled.phrase)
        explanation = LanguageModelExplainer(config)(call_result)
        return explanation.apply_to_call(call_result.call), labelled.priority

    return CallPredictions.from_calls(map(predict_call, phrases))


def score_rules_only(phrases: Sequence[JudgedPhrase], weapon: Weapon) -> Proportion:
    samples = (
        sample_rule_results(
            labelled.phrase, compute_motion_features(labelled.phrase.motion), WEAPON_RULES[weapon].timing
        )
        for labelled in phrases
    )
    return Proportion.from_outcomes(
        np.array([rule_results[0].priority == labelled.priority for rule_results, labelled in zip(samples, phrases)])
    )


def main(data: Path, folds: Path, set_aside: bool = False, figures: Path = Path("docs/figures")) -> None:
    def build_test_phrases(first: int, count: int, late_s: float = 0) -> list[JudgedPhrase]:
        return list(simulate_phrases(track(range(first, first + count), "Simulating"), late_s))

    sabre = list(load_sabre_phrases(data / "sabre-calls", folds, set_aside=False))
    real = build_feature_batch(sabre, "sabre")
    prior = build_simulated_prior(
        track(range(CALIBRATION_SEED, CALIBRATION_SEED + CALIBRATION_BOUT_COUNT), "Simulating")
    )
    shipped_params = fit_priority_model(real, prior)
    (WEIGHTS_DIRECTORY / PRIORITY_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(shipped_params)) + b"\n")
    params_by_day = {day: fit_priority_model(real.select_rows(real.groups != day), prior) for day in set(real.groups)}
    tests: dict[str, tuple[list[JudgedPhrase], Weapon]] = {
        "real sabre, a day left out": (sabre, "sabre"),
        "simulated foil": (build_test_phrases(TEST_SEED, TEST_BOUT_COUNT), "foil"),
    }
    if set_aside:
        tests["real sabre, days set aside"] = list(load_sabre_phrases(data / "sabre-calls", folds, set_aside)), "sabre"
    results = {}
    for name, (phrases, weapon) in tests.items():
        params_by_group = {labelled.group: params_by_day.get(labelled.group, shipped_params) for labelled in phrases}
        results[name] = score_calls(phrases, weapon, params_by_group)
        without_contacts = score_calls([labelled.drop_contacts() for labelled in phrases], weapon, params_by_group)
        for title, result in ((f"{name}, with contacts", results[name]), (f"{name}, without", without_contacts)):
            typer.echo("\n  ".join([title, *format_call_metrics(result.compute_metrics())]))
        typer.echo(f"{name}, the rules alone: {score_rules_only(phrases, weapon)}")
    late = [labelled.drop_contacts() for labelled in build_test_phrases(TEST_SEED, TEST_BOUT_COUNT, KEY_DELAY_S)]
    late_result = score_calls(late, "foil", {labelled.group: shipped_params for labelled in late})
    typer.echo(
        "\n  ".join(
            [f"simulated foil, lamps {KEY_DELAY_S} s late", *format_call_metrics(late_result.compute_metrics())]
        )
    )
    plot_call_metrics(results).savefig(figures / "calls.png", dpi=90)
    typer.echo(f"Thresholds by day: {sorted(params.min_confidence for params in params_by_day.values())}")


if __name__ == "__main__":
    typer.run(main)
