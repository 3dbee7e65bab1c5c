"""Validates a generated explanation against the rule trace.

The checks prefer false rejections to false acceptances, since the template explanation is a safe fallback.
"""

import re

from fera_live.analysis.explanation.prompt import RIGHT_OF_WAY_PATTERN, SIDE_PATTERN
from fera_live.analysis.referee.atomic_moves import LUNGES, STEPS
from fera_live.analysis.referee.priority_reasons import CITATIONS
from fera_live.analysis.referee.rules import RuleResult
from fera_live.analysis.referee.weapons import ARTICLE_PATTERN
from fera_live.core.fencing import OPPONENT, SIDES, ActionName, Side

MAX_EXPLANATION_LENGTH = 400  # characters
# A regular expression for each action and move. The first alternative that matches wins, so longer phrases come first.
TERM_PATTERNS = {
    "attack_on_preparation": r"attack (?:on|in|into) (?:the )?preparation",
    "compound_attack": r"compound attack",
    "beat_attack": r"beat attack",
    "counter_riposte": r"counter-? ?ripost\w+",
    "counterattack": r"counter-? ?attack\w*",
    "attack": r"attack(?:s|ed)?",
    "riposte": r"ripost\w+",
    "remise": r"remise\w*",
    "redoublement": r"redoubl\w+",
    "reprise": r"reprise\w*",
    "stop_hit": r"stop-? ?hits?",
    "point_in_line": r"(?:point in )?line|d[eé]robement",
    "simultaneous": r"simultaneous\w*",
    "lunge": r"lung(?:e[sd]?|ing)",
    "fleche": r"fl[eè]ch\w+",
    "parry": r"parr(?:y|ies|ied|ying)",
    "beat": r"beat(?:s|en|ing)?",
    "fake": r"feint\w*|fake[sd]?|search\w*",
    "step": r"(?:half[- ])?step\w*|advanc\w+|march\w*",
    "falls_short": r"f[ae]ll(?:s|ing)? short",
    "arm": r"with (?:the|an|his|her|their) arm",
    "retreat": r"retreat\w*|backwards?",
}
_ANY_TERM = "|".join(f"(?P<{term}>{pattern})" for term, pattern in TERM_PATTERNS.items())
_SIDE_PREFIX = r"\b(?P<before>left|right)(?: fencer)?(?:'s)? "
_SIDE_SUFFIX = r" (?:from|by|on) the (?P<after>left|right)"
_MENTION = re.compile(rf"(?:{_SIDE_PREFIX})?\b(?:{_ANY_TERM})\b(?:{_SIDE_SUFFIX})?")
_AWARD_WORD = re.compile(
    r"\b(?:priority|point(?! in line)|touch|wins?|won|winner|scor\w+|award\w*|counts?|favou?r\w*)\b"
)
_NEGATION = re.compile(r"\b(?:no|not|never|neither|nobody|without|los[et]s?|lacks?|cannot)\b|n't")
_CLAUSE_SEPARATOR = re.compile(r"[,;:!?]|\.(?:\s|$)|\b(?:and|but|so|while|whereas|because)\b")


def find_explanation_error(explanation: str, rule_result: RuleResult) -> str | None:
    """Return the first inconsistency between `explanation` and `rule_result`, or None if there is none."""
    citation = CITATIONS[rule_result.reason]
    text = RIGHT_OF_WAY_PATTERN.sub("priority", explanation.lower().replace("\u2019", "'"))
    if len(text) > MAX_EXPLANATION_LENGTH:
        return f"exceeds {MAX_EXPLANATION_LENGTH} characters"
    cited_articles = set(ARTICLE_PATTERN.findall(text))
    if citation.article not in cited_articles:
        return f"does not cite {citation.article}"
    trace_articles = {article for event in rule_result.trace for article in event.articles}
    unsupported_articles = cited_articles - trace_articles - set(citation.articles)
    if unsupported_articles:
        return f"cites {min(unsupported_articles)}, which is not in the trace"
    mentions = _find_mentions(text)
    deciding_mention = (
        (citation.action, rule_result.priority) if rule_result.deciding_action else ("simultaneous", None)
    )
    if deciding_mention not in mentions:
        return "does not name the deciding action and its side"
    supported_terms = {side: _get_supported_terms(rule_result, side) for side in SIDES}
    for term, named_side in mentions:
        if not any(term in supported_terms[side] for side in SIDES if named_side in (side, None)):
            return f"names a {term.replace('_', ' ')} that is not in the evidence"
    if not all(_is_clause_consistent(clause, rule_result) for clause in _CLAUSE_SEPARATOR.split(text)):
        return "names another winner"
    return None


def _find_mentions(text: str) -> list[tuple[str, str | None]]:
    """Return (term, side) for each term in `text`. The side is None unless it is adjacent to the term."""
    matches = _MENTION.finditer(text)
    return [
        (next(term for term in TERM_PATTERNS if match[term]), match["after"] or match["before"]) for match in matches
    ]


def _is_clause_consistent(clause: str, rule_result: RuleResult) -> bool:
    """Return whether `clause` agrees with `rule_result` on who has priority.

    The subject of a clause that awards or denies the point is the side named before the award word, or else after it.
    """
    before, *after = _AWARD_WORD.split(clause, 1)
    if not after:
        return True
    named_sides = set(SIDE_PATTERN.findall(before) or SIDE_PATTERN.findall(after[0])[:1])
    opposing_name = rule_result.opposing_action_name
    if opposing_name != CITATIONS[rule_result.reason].action and opposing_name in dict(_find_mentions(before)):
        named_sides.add("the loser")
    if _NEGATION.search(clause):
        return rule_result.priority not in named_sides
    return named_sides <= {rule_result.priority}


def _get_supported_terms(rule_result: RuleResult, side: Side) -> set[str]:
    """Return the keys of `TERM_PATTERNS` that an explanation may attribute to `side`."""
    moves = {move.name for action in rule_result.actions if action.side == side for move in action.moves}
    names: set[ActionName] = {event.action for event in rule_result.trace if event.side == side}
    if rule_result.priority == side:
        names.add(CITATIONS[rule_result.reason].action)
    elif rule_result.priority == OPPONENT[side] and rule_result.opposing_action_name:
        names.add(rule_result.opposing_action_name)
    supported_terms: set[str] = {*moves, *names, *(event.event for event in rule_result.trace if event.side == side)}
    deciding_action = rule_result.deciding_action
    implied_terms = {
        "step": bool(STEPS & moves),
        "attack": any(name.startswith("attack") or name.endswith("_attack") for name in names),
        "beat": "beat_attack" in names,
        "parry": bool(names & {"riposte", "counter_riposte"}),
        "point_in_line": rule_result.reason == "beat_on_line" and rule_result.priority != side,
        "riposte": "counter_riposte" in names,
        "arm": deciding_action is not None and rule_result.priority == side and not deciding_action.has_move(*LUNGES),
        "simultaneous": rule_result.reason == "simultaneous",
    }
    return supported_terms | {term for term, is_implied in implied_terms.items() if is_implied}
