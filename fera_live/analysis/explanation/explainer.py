"""Queries the language model about a call, and falls back to the template explanation if its text is unusable."""

import logging
import platform
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

from fera_live.analysis.explanation.prompt import (
    ModelAnswer,
    build_prompt,
    create_side_normalizer,
    describe_actions,
    parse_answer,
)
from fera_live.analysis.explanation.validation import find_explanation_error
from fera_live.analysis.inference import create_default_backend
from fera_live.analysis.model_selection.paths import RETRIEVAL_FILE, STUDENT_FILE, WEIGHTS_DIRECTORY
from fera_live.analysis.referee.calls import CallResult
from fera_live.analysis.referee.config import CallConfig, LanguageModelSource
from fera_live.analysis.referee.weapons import WEAPON_RULES
from fera_live.bus.messages import Explanation

log = logging.getLogger(__name__)


@cache
def load_language_model(model: LanguageModelSource) -> Callable[[str], ModelAnswer]:
    """Load `model` and the retriever. Return a function from `describe_actions` text to the model's answer."""
    from fera_live.analysis.explanation.retrieval import RuleRetriever
    from fera_live.analysis.explanation.student import StudentModel
    from fera_live.analysis.explanation.transformers_model import TransformersModel

    # FAISS and torch each bundle an OpenMP runtime, and two in one process abort it on macOS and Windows.
    # Besides a hub model, a GPU back end or training can load torch into this process at any time.
    may_conflict = not isinstance(model, str) or (platform.system() != "Linux" and find_spec("torch") is not None)
    retriever = RuleRetriever.from_file(WEIGHTS_DIRECTORY / RETRIEVAL_FILE, use_faiss=not may_conflict)
    generate_text = (
        StudentModel(create_default_backend(), WEIGHTS_DIRECTORY / STUDENT_FILE)
        if isinstance(model, str)
        else TransformersModel(model)
    )

    def query_model(moves_text: str) -> ModelAnswer:
        normalize_sides = create_side_normalizer(moves_text)
        normalized_text = normalize_sides(moves_text)
        completion = generate_text(build_prompt(normalized_text, retriever.retrieve_articles(normalized_text)))
        return parse_answer(normalize_sides(completion))  # the mapping is its own inverse

    return query_model


class LanguageModelExplainer:
    def __init__(self, config: CallConfig) -> None:
        self._config = config
        self._weapon_rules = WEAPON_RULES[config.weapon]

    def load_model(self) -> None:
        """Load the model eagerly, so that an invalid one raises `InputError`. Later failures are only logged."""
        if self._config.language_model != "none":
            load_language_model(self._config.language_model)

    def __call__(self, call_result: CallResult) -> Explanation:
        call, touch, nominal_result, reported_result = call_result
        if nominal_result is None or self._config.language_model == "none":
            return Explanation.from_call(call)
        try:
            query_model = load_language_model(self._config.language_model)
            decision, text = query_model(describe_actions(nominal_result.actions, touch, self._weapon_rules.timing))
        except Exception:  # a user-supplied model may raise anything, and must not affect any call
            log.exception("the language model failed on touch %s; using the template explanation", call.id)
            return Explanation.from_call(call)
        # Training and validation cover only English text and foil articles.
        if (
            reported_result
            and self._config.language == "en"
            and decision == call.priority
            and not find_explanation_error(text, reported_result)
        ):
            return Explanation(
                call.id, self._weapon_rules.translate_articles(text), "model", decision, revision=call.revision
            )
        return Explanation.from_call(call, decision)
