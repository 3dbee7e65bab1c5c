"""Computes the model card's metrics: python -m engines.language.evaluate TAUGHT.json

A phrase is evaluated only if its side-normalized moves and times are not in the training set. The last subset also
excludes move sequences that occur there with other times.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable
from itertools import count, islice
from pathlib import Path

import numpy as np
import typer

from calibration.phrases import simulate_phrases
from engines.language.dataset import build_ground_truth_case, build_recognised_case
from fera_live.analysis.explanation.explainer import load_language_model
from fera_live.analysis.explanation.prompt import create_side_normalizer
from fera_live.analysis.explanation.retrieval import RuleRetriever
from fera_live.analysis.explanation.validation import find_explanation_error
from fera_live.analysis.model_selection.paths import RETRIEVAL_FILE, WEIGHTS_DIRECTORY
from fera_live.analysis.referee.call_text import load_templates
from fera_live.analysis.referee.config import LanguageModelSource
from fera_live.analysis.referee.priority_reasons import CITATIONS
from fera_live.analysis.referee.rules import RuleResult
from fera_live.core.huggingface import fetch_model
from fera_live.learning.evaluation.calls import Proportion
from fera_live.learning.evaluation.simulated import TEST_SEED


def strip_times(moves_text: str) -> str:
    return re.sub(r" -?\d\.\d", "", moves_text)


def print_report(title: str, cases: Iterable[tuple[str, RuleResult]], model: LanguageModelSource) -> None:
    retriever = RuleRetriever.from_file(WEIGHTS_DIRECTORY / RETRIEVAL_FILE)
    query_model = load_language_model(model)
    error_counts = Counter[str]()
    rows = []
    for moves_text, rule_result in cases:
        decision, text = query_model(moves_text)
        retrieved = retriever.retrieve_articles(create_side_normalizer(moves_text)(moves_text))
        is_decision_equal = decision == rule_result.priority
        error = find_explanation_error(text, rule_result) if is_decision_equal else "decision differs"
        error_counts.update([re.sub(r"t\.[\w.]+", "an article", error)] if error else [])
        template_text = load_templates("en").describe_phrase(rule_result, {"left": "on", "right": "on"}).explanation
        article = CITATIONS[rule_result.reason].article
        rows.append(
            {
                "passes validation": not error,
                "decision equals the rule engine's": is_decision_equal,
                "text equals the template": text == template_text,
                "article in top 3": article in retrieved,
                "article in top 1": article == retrieved[0],
            }
        )
    typer.echo(title)
    for name in rows[0]:
        typer.echo(f"  {name}: {Proportion.from_outcomes(np.array([row[name] for row in rows]))}")
    typer.echo(f"  {dict(error_counts)}")


def main(taught: Path, phrases: int = 1000, lm: str | None = None) -> None:
    trained_on = set(json.loads(taught.read_text("utf-8")))
    trained_orders = set(map(strip_times, trained_on))
    ground_truth, recognised, novel = (dict[str, RuleResult]() for _ in range(3))
    for labelled in simulate_phrases(count(TEST_SEED)):
        for cases, build_case in ((ground_truth, build_ground_truth_case), (recognised, build_recognised_case)):
            moves_text, rule_result = build_case(labelled.drop_contacts()).evaluate_rules()
            normalized_text = create_side_normalizer(moves_text)(moves_text)
            if normalized_text not in trained_on and rule_result.reason != "nothing":
                cases[moves_text] = rule_result
                if strip_times(normalized_text) not in trained_orders:
                    novel[moves_text] = rule_result
        if min(map(len, (ground_truth, recognised, novel))) >= phrases:
            break
    model: LanguageModelSource = fetch_model(lm, "--lm") if lm else "student"
    for title, cases in (
        ("the simulator's moves", ground_truth),
        ("recognised moves", recognised),
        ("a new order", novel),
    ):
        print_report(title, islice(cases.items(), phrases), model)


if __name__ == "__main__":
    typer.run(main)
