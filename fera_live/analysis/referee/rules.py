"""The right-of-way rule engine (t.82-t.89): a state machine that resolves priority when an action starts or fails.

Priority belongs to the action with the earlier claim time. That is its own start or, for a prompt response to an action
that was parried or fell short, that action's start. An opponent who attacks during the preparation preempts it.
"""

import math
from typing import NamedTuple

from fera_live.analysis.referee.actions import OffensiveAction, extract_actions, is_point_in_line
from fera_live.analysis.referee.atomic_moves import BLADE_WORK, FINISHES, LUNGES, STEPS, TIME_TOLERANCE_S
from fera_live.analysis.referee.priority_reasons import CITATIONS, FAILURE_ARTICLES, PriorityReason
from fera_live.analysis.referee.weapons import TimingThresholds
from fera_live.bus.messages import Touch
from fera_live.core.fencing import OPPONENT, ActionEvent, ActionName, Priority, Side, Timeline, TraceEvent

MAX_EXCHANGE_GAP_S = 0.8  # a longer gap after a failed action starts a new exchange
MAX_START_GAP_FRACTION = (
    0.15  # two advances are level if their starts differ by at most this fraction of their duration
)
MIN_MARCH_S = 0.6  # minimum advance before the finish for a marching attack


class RuleResult(NamedTuple):
    priority: Priority
    reason: PriorityReason
    actions: list[OffensiveAction]
    trace: list[TraceEvent]
    failures: list[TraceEvent]  # the failed actions that led to `deciding_action`, in time order
    deciding_action: OffensiveAction | None
    opposing_action_name: ActionName | None  # the opponent's active action at the lamp


def apply_rules(timeline: Timeline, touch: Touch, timing: TimingThresholds) -> RuleResult:
    """Return who holds priority at the first lamp of `touch`, with the reason and the trace of events."""
    touch = touch.align_to_video()
    actions = extract_actions(timeline, touch, timing)
    machine = _PriorityStateMachine(touch, timing)
    event_times_s = {action.start_s for action in actions} | {action.end_s for action in actions if action.failure}
    for time_s in sorted(event_times_s):
        machine.process_events(
            time_s,
            failing=[action for action in actions if action.failure and action.end_s == time_s],
            starting=[action for action in actions if action.start_s == time_s],
        )
    if not machine.holder:
        return RuleResult("none", machine.reason, actions, machine.trace, [], None, None)
    opposing_action = machine.active_actions.get(OPPONENT[machine.holder.side])
    opposing_action_name = machine.names[opposing_action] if opposing_action else None
    return RuleResult(
        machine.holder.side,
        machine.reason,
        actions,
        machine.trace,
        machine.get_preceding_failures(machine.holder),
        machine.holder,
        opposing_action_name,
    )


class _PriorityStateMachine:
    def __init__(self, touch: Touch, timing: TimingThresholds) -> None:
        self._touch = touch
        self._timing = timing
        self.active_actions: dict[Side, OffensiveAction] = {}
        self.holder: OffensiveAction | None = None
        self.reason: PriorityReason = "nothing"
        self.names: dict[OffensiveAction, ActionName] = {}
        self.trace: list[TraceEvent] = []
        self._failure_events: dict[OffensiveAction, TraceEvent] = {}  # in time order
        self._predecessors: dict[OffensiveAction, OffensiveAction | None] = {}

    def process_events(self, time_s: float, failing: list[OffensiveAction], starting: list[OffensiveAction]) -> None:
        """Apply all failures and starts at `time_s` together, so that the result does not depend on side order."""
        previous_holder = self.holder
        self.active_actions = {side: action for side, action in self.active_actions.items() if action not in failing}
        for action in failing:
            if action.failure and action in self.names:
                is_parried_feint = action.has_move("fake") and action.failure == "is_parried"
                name = self.names[action] if action.has_move(*FINISHES) or is_parried_feint else "preparation"
                name = "counterattack" if name == "stop_hit" else name  # a failed stop hit was not in time
                holder: Priority = (
                    previous_holder.side if previous_holder and previous_holder not in failing else "none"
                )
                trace_event = TraceEvent(
                    time_s, action.side, name, action.failure, holder, (FAILURE_ARTICLES[action.failure],)
                )
                self._failure_events[action] = trace_event
                self.trace.append(trace_event)
        self.active_actions |= {action.side: action for action in starting if action not in failing}
        self.holder, self.reason = self._resolve_priority()
        citation = CITATIONS[self.reason]
        for action in self.active_actions.values():
            if action in starting or (action is self.holder) != (action is previous_holder):
                self.names[action] = (
                    self._name_opposing_action(action) if self.holder not in (action, None) else citation.action
                )
            elif action is self.holder:
                self.names[action] = citation.action
            if action in starting or (action is self.holder and action is not previous_holder):
                priority = self.holder.side if self.holder else "none"
                articles = citation.articles if len(self.active_actions) == 2 else citation.conventions
                event: ActionEvent = "starts" if action in starting else "takes_over"
                self.trace.append(TraceEvent(time_s, action.side, self.names[action], event, priority, articles))

    def get_preceding_failures(self, action: OffensiveAction) -> list[TraceEvent]:
        """Return the chain of failures that led to `action`, oldest first. Only the last may be a "breaks_off"."""
        predecessor = self._predecessors.get(action)
        if not predecessor:
            return []
        earlier = [event for event in self.get_preceding_failures(predecessor) if event.event != "breaks_off"]
        return [*earlier, self._failure_events[predecessor]]

    def _resolve_priority(self) -> tuple[OffensiveAction | None, PriorityReason]:
        """Return the active action that holds priority, or None, and the reason."""
        if not self.active_actions:
            return None, "nothing"
        first, *others = sorted(self.active_actions.values(), key=self._get_claim_time_s)
        if not others:
            return first, self._find_priority_reason(first, None)
        (second,) = others
        claim_gap_s = self._get_claim_time_s(second) - self._get_claim_time_s(first)
        is_simultaneous = claim_gap_s <= self._timing.simultaneous_s + 1e-6
        first_preemption = self._find_preemption_reason(first, second)
        second_preemption = self._find_preemption_reason(second, first)
        if second_preemption and not first_preemption:
            self._predecessors[second] = None
            return second, second_preemption
        if not is_simultaneous:
            return first, self._find_priority_reason(first, second)
        if first_preemption and not second_preemption:
            self._predecessors[first] = None
            return first, first_preemption
        if first.is_advancing == second.is_advancing:
            return None, "simultaneous"
        advancing, stationary = (first, second) if first.is_advancing else (second, first)
        return advancing, self._find_priority_reason(advancing, stationary)

    def _get_claim_time_s(self, action: OffensiveAction) -> float:
        failed = self._find_action_to_answer(action, self._timing.max_response_delay_s)
        # After an attack falls short, only an advancing response inherits its claim time; an extension alone does not.
        if failed and failed.failure != "breaks_off" and (failed.failure != "falls_short" or action.is_advancing):
            return min(action.start_s, failed.start_s)
        return min(action.start_s, action.get_first_start_s("beat"))

    def _find_preemption_reason(
        self, action: OffensiveAction, opposing_action: OffensiveAction
    ) -> PriorityReason | None:
        """Return the reason why `action` preempts `opposing_action` during its preparation, or None."""
        timing = self._timing
        lamp_s = self._touch.time_s
        if (
            not opposing_action.is_advancing
            or opposing_action.has_move(*BLADE_WORK)
            or is_point_in_line(opposing_action, timing)
        ):
            return None
        # An unrecognised finish is assumed to start one tempo before the lamp.
        opposing_commit_s = opposing_action.commit_s if opposing_action.has_move(*FINISHES) else lamp_s - timing.tempo_s
        lead_s = opposing_commit_s - action.commit_s
        if is_point_in_line(action, timing):
            reason: PriorityReason = "derobement" if opposing_action.is_searching else "line"
            return reason if lead_s >= timing.min_line_lead_s else None
        if (
            action.is_advancing
            and opposing_action.is_searching
            and lead_s >= TIME_TOLERANCE_S
            and action.commit_s >= opposing_action.get_first_start_s("fake")
        ):
            return "missed_search"
        if action.has_move(*LUNGES) and lead_s >= timing.tempo_s:
            return "preparation"
        # When both fencers advance from the start, as is usual at sabre, the earlier finish decides.
        start_gap_s = abs(action.start_s - opposing_action.start_s)
        both_step = action.has_move(*STEPS) and opposing_action.has_move(*STEPS)
        if (
            both_step
            and start_gap_s <= MAX_START_GAP_FRACTION * (lamp_s - max(action.start_s, opposing_action.start_s))
            and action.commit_s + TIME_TOLERANCE_S <= min(opposing_action.commit_s, lamp_s)
        ):
            return "first_to_finish"
        if self._touch.lamp_s.get(action.side) == lamp_s < opposing_action.final_move_s < math.inf:
            return "stop_hit" if opposing_action.has_move("fake") else "preparation"
        return None

    def _find_priority_reason(self, action: OffensiveAction, opposing_action: OffensiveAction | None) -> PriorityReason:
        """Classify the `action` that holds priority: by the failed action that it follows, or else by its own moves."""
        own_failed = self._find_last_failed_action(action.side, action.start_s - MAX_EXCHANGE_GAP_S)
        opponent_failed = self._find_action_to_answer(action, MAX_EXCHANGE_GAP_S)
        if opponent_failed and (reason := self._find_response_reason(action, opponent_failed)):
            self._predecessors[action] = opponent_failed
            return reason
        self._predecessors[action] = None
        if is_point_in_line(action, self._timing):
            return "derobement" if opposing_action and opposing_action.is_searching else "line"
        if action.has_move("beat"):
            return "beat_attack"
        if (
            own_failed
            and own_failed.has_move(*FINISHES)
            and own_failed.failure != "breaks_off"
            and not is_point_in_line(own_failed, self._timing)
        ):
            self._predecessors[action] = own_failed
            if own_failed.failure == "falls_short":
                return "reprise" if action.is_advancing else "remise_when_short"
            return "redoublement" if action.is_advancing else "late_riposte"
        if action.has_move("fake"):
            return "compound_attack"
        marched_s = min(action.commit_s, action.end_s) - action.get_first_start_s(*STEPS)
        return "marching_attack" if marched_s >= MIN_MARCH_S else "attack"

    def _find_response_reason(self, action: OffensiveAction, failed: OffensiveAction) -> PriorityReason | None:
        """Classify `action` as a response to the opponent's `failed` action, or return None if it is not one."""
        was_riposte = self._failure_events[failed].action in ("riposte", "counter_riposte")
        if failed.failure in ("is_parried", "is_deflected") and action.has_move(*BLADE_WORK):
            if failed.failure == "is_deflected":
                return "beat_on_line" if is_point_in_line(failed, self._timing) else "beat_attack"
            if was_riposte:
                return "counter_riposte"
            if action.has_move("fake"):
                return "compound_riposte"
            if self._failure_events[failed].action == "counterattack":
                return "counter_time"
            return "riposte_in_feint" if failed.has_move("fake") and failed.final_move_s == math.inf else "riposte"
        if (
            failed.start_s >= action.start_s
            or not (failed.is_advancing or was_riposte)
            or is_point_in_line(action, self._timing)
        ):
            return None
        if failed.failure == "falls_short":
            return "attack_no"
        if failed.failure == "breaks_off" and min(action.commit_s, action.end_s) <= failed.end_s + MAX_EXCHANGE_GAP_S:
            return "stop_hit_in_pause" if failed.has_move("fake") and not action.is_advancing else "preparation"
        return None

    def _name_opposing_action(self, action: OffensiveAction) -> ActionName:
        """Return the referee's term for `action`, which does not hold priority."""
        if self.reason in ("line", "derobement"):
            return "attack"
        if self.reason in ("stop_hit", "missed_search"):
            return "compound_attack" if self.reason == "stop_hit" else "attack"
        own_failed = self._find_last_failed_action(action.side, action.start_s - MAX_EXCHANGE_GAP_S)
        if own_failed and own_failed.has_move(*FINISHES) and own_failed.failure != "breaks_off":
            return "remise"
        return "riposte" if self.reason in ("late_riposte", "redoublement") else "counterattack"

    def _find_action_to_answer(self, action: OffensiveAction, within_s: float) -> OffensiveAction | None:
        """Return the opponent's action that failed up to `within_s` before `action`, unless an own one failed later."""
        since_s = action.start_s - within_s
        opponent_failed = self._find_last_failed_action(OPPONENT[action.side], since_s)
        own_failed = self._find_last_failed_action(action.side, since_s)
        if opponent_failed and (own_failed is None or own_failed.end_s <= opponent_failed.end_s):
            return opponent_failed
        return None

    def _find_last_failed_action(self, side: Side, since_s: float) -> OffensiveAction | None:
        last = next((action for action in reversed(self._failure_events) if action.side == side), None)
        return last if last and last.end_s >= since_s else None
