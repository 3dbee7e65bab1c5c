"""The reasons for which an action can hold priority, and their articles in the FIE's foil rules."""

from typing import Literal, NamedTuple

from fera_live.core.fencing import ActionFailure, ActionName

PriorityReason = Literal[
    "attack",
    "marching_attack",
    "first_to_finish",
    "compound_attack",
    "beat_attack",
    "beat_on_line",
    "attack_no",
    "reprise",
    "remise_when_short",
    "preparation",
    "riposte",
    "riposte_in_feint",
    "compound_riposte",
    "counter_riposte",
    "counter_time",
    "late_riposte",
    "redoublement",
    "stop_hit",
    "stop_hit_in_pause",
    "line",
    "derobement",
    "missed_search",
    "simultaneous",
    "nothing",
]


class RuleCitation(NamedTuple):
    action: ActionName
    conventions: tuple[str, ...]  # the articles that give the action priority
    article: str  # the article that decides a double hit

    @property
    def articles(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.conventions, self.article)))


UNDECIDABLE_ARTICLE = "t.89.6"
CITATIONS: dict[PriorityReason, RuleCitation] = {
    "attack": RuleCitation("attack", ("t.83.1",), "t.89.4.a"),
    "marching_attack": RuleCitation("attack", ("t.83.2.c",), "t.89.4.a"),
    "first_to_finish": RuleCitation("attack", ("t.83.2.c",), "t.89.4.a"),
    "compound_attack": RuleCitation("compound_attack", ("t.83.2.b",), "t.89.4.d"),
    "beat_attack": RuleCitation("beat_attack", ("t.85.1",), "t.85.1"),
    "beat_on_line": RuleCitation("beat_attack", ("t.84.1",), "t.89.4.e"),
    "attack_no": RuleCitation("attack", ("t.83.1",), "t.83.1"),
    "reprise": RuleCitation("reprise", ("t.13.3",), "t.89.4.a"),
    "remise_when_short": RuleCitation("remise", ("t.13.1",), "t.89.4.a"),
    "preparation": RuleCitation("attack_on_preparation", ("t.83.2.d",), "t.83.2.d"),
    "riposte": RuleCitation("riposte", ("t.86",), "t.89.5.f"),
    "riposte_in_feint": RuleCitation("riposte", ("t.87",), "t.89.5.c"),
    "compound_riposte": RuleCitation("riposte", ("t.86",), "t.86"),
    "counter_time": RuleCitation("riposte", ("t.13.4", "t.86"), "t.89.5.f"),
    "counter_riposte": RuleCitation("counter_riposte", ("t.9.1", "t.86"), "t.89.5.f"),
    "late_riposte": RuleCitation("remise", ("t.86",), "t.89.4.c"),
    "redoublement": RuleCitation("redoublement", ("t.13.2",), "t.89.4.c"),
    "stop_hit": RuleCitation("stop_hit", ("t.88",), "t.89.5.e"),
    "stop_hit_in_pause": RuleCitation("stop_hit", ("t.83.1",), "t.89.5.d"),
    "line": RuleCitation("point_in_line", ("t.84.1",), "t.89.5.a"),
    "derobement": RuleCitation("point_in_line", ("t.84.2",), "t.89.5.b"),
    "missed_search": RuleCitation("attack_on_preparation", ("t.84.2",), "t.89.5.b"),
    "simultaneous": RuleCitation("attack", ("t.89.2",), "t.89.2"),
    "nothing": RuleCitation("attack", (), UNDECIDABLE_ARTICLE),
}
FAILURE_ARTICLES: dict[ActionFailure, str] = {
    "is_parried": "t.86",
    "is_deflected": "t.85.1",
    "falls_short": "t.83.1",
    "breaks_off": "t.83.2.d",
}
