"""Prompts, retrieval, generation and validation of explanations."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, settings

from fera_live.analysis.explanation import transformers_model
from fera_live.analysis.explanation.explainer import LanguageModelExplainer
from fera_live.analysis.explanation.prompt import build_prompt, create_side_normalizer, describe_actions, parse_answer
from fera_live.analysis.explanation.retrieval import RuleRetriever
from fera_live.analysis.explanation.rulebook import RULES
from fera_live.analysis.explanation.validation import find_explanation_error
from fera_live.analysis.model_selection.paths import RETRIEVAL_FILE, STUDENT_FILE, WEIGHTS_DIRECTORY
from fera_live.analysis.referee.config import CallConfig
from fera_live.analysis.referee.priority_reasons import CITATIONS
from fera_live.analysis.referee.weapons import TimingThresholds
from fera_live.core.fencing import OPPONENT
from tests.support.command import LIVE_OPTIONS, invoke_cli_expecting_error, invoke_cli_jsonl, run_cli_expecting_error
from tests.support.phrases import MOVES_STRATEGY, PHRASES, judge_moves

RIPOSTE = judge_moves(*PHRASES["riposte"][:3])
VALID_EXPLANATION = "The riposte from the left has priority under t.89.5.f."


def build_prompt_inputs(result):
    moves = describe_actions(result.nominal_result.actions, result.touch, TimingThresholds())
    moves = create_side_normalizer(moves)(moves)
    return moves, RuleRetriever.from_file(WEIGHTS_DIRECTORY / RETRIEVAL_FILE).retrieve_articles(moves)


@pytest.mark.parametrize(
    "text",
    [
        VALID_EXPLANATION,
        "The right fencer lunges, but the left parries and the left's riposte has right of way (t.86, t.89.5.f).",
        f"{VALID_EXPLANATION} The right does not score.",
        "The riposte from the left has priority over the remise from the right under t.89.5.f.",
    ],
)
def test_validation_correct_paraphrase_passes(text):
    assert find_explanation_error(text, RIPOSTE.reported_result) is None


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("The riposte from the left has priority.", "does not cite t.89.5.f"),
        ("The riposte from the left has priority under t.89.5.", "does not cite t.89.5.f"),
        (f"{VALID_EXPLANATION} See also t.84.1.", "cites t.84.1"),
        ("The left has priority under t.89.5.f.", "deciding action"),
        ("The riposte from the right has priority under t.89.5.f.", "deciding action"),
        ("The counter-riposte from the left has priority under t.89.5.f.", "deciding action"),
        (f"{VALID_EXPLANATION} It ended with a flèche.", "fleche"),
        (f"{VALID_EXPLANATION} The left lunged.", "lunge"),
        (f"{VALID_EXPLANATION} The right parried.", "parry"),
        (f"{VALID_EXPLANATION} Point right.", "another winner"),
        (f"{VALID_EXPLANATION} The remise has priority.", "another winner"),
        (f"{VALID_EXPLANATION} Against the left the right scores.", "another winner"),
        (f"{VALID_EXPLANATION} So the right wins.", "another winner"),
        (f"{VALID_EXPLANATION} Right of way goes to the right.", "another winner"),
        ("The riposte from the left does not have priority under t.89.5.f.", "another winner"),
        (f"{VALID_EXPLANATION} " * 9, "exceeds 400 characters"),
    ],
)
def test_validation_incorrect_explanation_names_error(text, expected_error):
    assert expected_error in find_explanation_error(text, RIPOSTE.reported_result)


def test_validation_wrong_finish_fails():
    result = judge_moves(*PHRASES["attack"][:3])
    assert "arm" in find_explanation_error(
        result.call.explanation.replace("a lunge", "the arm"), result.reported_result
    )


@pytest.fixture(scope="module")
def explainer():
    return LanguageModelExplainer(CallConfig())


@settings(max_examples=150)
@given(MOVES_STRATEGY, MOVES_STRATEGY)
def test_explainer_random_phrase_is_valid_and_symmetric(explainer, left, right):
    result = judge_moves(left, right, 2.0)
    explanation = explainer(result)
    assert explanation.decision
    lines = [line.partition(":")[2] for line in build_prompt_inputs(result)[0].splitlines()]
    if len(set(lines)) == len(lines) > 0:  # with identical lines, the first mover is ambiguous
        mirrored = explainer(judge_moves(right, left, 2.0))
        assert mirrored.decision == OPPONENT.get(explanation.decision, "none")
    if result.reported_result:
        assert find_explanation_error(result.call.explanation, result.reported_result) is None
        assert find_explanation_error(explanation.text, result.reported_result) is None


def test_rulebook_contains_all_deciding_articles():
    assert {citation.article for citation in CITATIONS.values()} <= set(RULES)


def test_prompt_normalizes_sides_and_omits_decision():
    assert build_prompt_inputs(RIPOSTE)[0].splitlines() == [
        "left: arm 0.8 lunge 0.8, is parried 0.4",
        "right: parry 0.4 arm 0.2, arrives first",
        "left: arm 0.2, arrives first",
    ]


def test_student_reference_phrases_are_explained():
    results = [judge_moves(*phrase[:3]) for phrase in PHRASES.values()]
    assert sum(result.call.articles[-1] in build_prompt_inputs(result)[1] for result in results) >= len(results) - 1
    assert sum(LanguageModelExplainer(CallConfig())(result).by == "model" for result in results) >= len(results) - 2
    assert sum((WEIGHTS_DIRECTORY / name).stat().st_size for name in (STUDENT_FILE, RETRIEVAL_FILE)) < 15e6


def test_explainer_model_text_is_english_only_with_weapon_articles():
    option_sets = {"weapon": "sabre"}, {"language": "fr"}, {"language_model": "none"}
    sabre, french, no_model = (
        LanguageModelExplainer(CallConfig(**options))(judge_moves(*PHRASES["riposte"][:3], **options))
        for options in option_sets
    )
    assert sabre.by == "model"
    assert "t.106.4.f" in sabre.text
    assert french.by == "rules"
    assert french.decision == "left"
    assert "Le tireur" in french.text
    assert no_model.by == "rules"
    assert no_model.decision is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [(" **Left**\nExplanation: So. \nRules:", ("left", "So.")), ("leftover", (None, "")), ("", (None, ""))],
)
def test_parse_answer_extracts_decision_and_explanation(text, expected):
    assert parse_answer(text) == expected


@pytest.fixture
def riposte_file(tmp_path):
    from msgspec import to_builtins

    lamps = {side: {"state": "on", "time_s": 0.8} for side in ("left", "right")}
    (tmp_path / "riposte.json").write_text(json.dumps({"timeline": to_builtins(RIPOSTE.call.moves), "lamps": lamps}))
    return tmp_path / "riposte.json"


@pytest.mark.slow
def test_analyze_custom_causal_model_supplies_explanation(riposte_file, tmp_path):
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

    expected = "By t.89.5.f the left's riposte wins."
    texts = (
        transformers_model.PREAMBLE + build_prompt(*build_prompt_inputs(RIPOSTE)),
        f" right\nExplanation: {expected.replace('left', 'right')}\n\n",
    )
    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator(texts, min_frequency=1, special_tokens=["<end>"])
    bpe.save(str(tmp_path / "tokenizer.json"))
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(tmp_path / "tokenizer.json"), eos_token="<end>")
    question, answer = (tokenizer(text).input_ids for text in texts)
    torch.manual_seed(0)
    model = GPT2LMHeadModel(
        GPT2Config(vocab_size=len(tokenizer), n_embd=32, n_layer=1, n_head=1, eos_token_id=0, bos_token_id=0)
    )
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(60):
        optimiser.zero_grad()
        model(torch.tensor([question + answer]), labels=torch.tensor([[-100] * len(question) + answer])).loss.backward()
        optimiser.step()
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "model")
    (call,) = invoke_cli_jsonl("analyze", riposte_file, "--lm", tmp_path / "model")
    assert call["explanation"] == expected
    assert call["explained_by"] == "model"


@pytest.mark.slow
def test_cli_missing_or_invalid_language_model_fails(riposte_file, tmp_path):
    assert "cannot be fetched from the hub" in run_cli_expecting_error("analyze", riposte_file, "--lm", "no/such-model")
    assert "is not a causal language model" in invoke_cli_expecting_error("analyze", riposte_file, "--lm", tmp_path)
    assert "is not a causal language model" in run_cli_expecting_error("demo", *LIVE_OPTIONS, "--lm", tmp_path)


def test_retriever_without_faiss_returns_same_articles():
    retriever = RuleRetriever.from_file(WEIGHTS_DIRECTORY / RETRIEVAL_FILE, use_faiss=False)
    for phrase in PHRASES.values():
        moves, expected = build_prompt_inputs(judge_moves(*phrase[:3]))
        assert retriever.retrieve_articles(moves) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "model", "expected"),
    [("Linux", "'student'", True), ("Linux", "pathlib.Path()", False), ("Windows", "'student'", False)],
)
def test_explainer_imports_faiss_only_where_torch_cannot_conflict(system, model, expected):
    script = f"""
import pathlib, platform, sys
from fera_live.analysis.explanation import explainer, transformers_model
from fera_live.analysis.inference import openvino_backend  # imported before the platform is patched
platform.system = lambda: {system!r}
transformers_model.TransformersModel = str
explainer.load_language_model({model})
print("faiss" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == str(expected)
