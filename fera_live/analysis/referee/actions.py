"""Groups each fencer's atomic moves into offensive actions: runs of advancing or extending, and how each ended."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from fera_live.analysis.referee.atomic_moves import (
    BACKWARD,
    BLADE_WORK,
    FINISHES,
    LUNGES,
    STEPS,
    TIME_TOLERANCE_S,
    AtomicMove,
    extract_atomic_moves,
    find_blade_contacts,
)
from fera_live.analysis.referee.weapons import TimingThresholds
from fera_live.bus.messages import Touch
from fera_live.core.fencing import OPPONENT, SIDES, ActionFailure, Side, Timeline

MAX_BENT_ARM_S = 0.15  # a longer pause in a stationary action counts as a withdrawal of the arm


@dataclass(eq=False)
class OffensiveAction:
    side: Side
    start_s: float
    end_s: float
    moves: list[AtomicMove] = field(default_factory=list)  # sorted, including attached parries, beats and feints
    failure: ActionFailure | None = None  # None if the action is active at the first lamp

    def get_first_start_s(self, *move_names: str) -> float:
        """Return the start time of the first move in `move_names`, or infinity if there is none."""
        return next((move.start_s for move in self.moves if move.name in move_names), math.inf)

    def has_move(self, *move_names: str) -> bool:
        return self.get_first_start_s(*move_names) < math.inf

    @property
    def is_advancing(self) -> bool:
        return self.has_move(*STEPS, *LUNGES)

    @property
    def commit_s(self) -> float:
        """The start of the first extension or lunge, or infinity. Before this time the action is a preparation."""
        return self.get_first_start_s(*FINISHES)

    @property
    def is_searching(self) -> bool:
        """Whether a feint or a search for the blade starts before `commit_s`, with the arm still bent."""
        return self.get_first_start_s("fake") < self.commit_s

    @property
    def final_move_s(self) -> float:
        """The start of the first extension or lunge after the last feint, or infinity."""
        feint_s = max((move.start_s for move in self.moves if move.name == "fake"), default=-math.inf)
        return next((move.start_s for move in self.moves if move.name in FINISHES and move.start_s > feint_s), math.inf)


def extract_actions(timeline: Timeline, touch: Touch, timing: TimingThresholds) -> list[OffensiveAction]:
    """Return both fencers' actions that start before the first lamp, with `failure` set on those that ended."""
    moves = {side: extract_atomic_moves(timeline[side], touch) for side in SIDES}
    contacts = find_blade_contacts(moves, touch)
    actions_by_side = {}
    for side in SIDES:
        active_moves = _drop_idle_feints(moves[side], contacts[side], timing)
        actions_by_side[side] = _group_into_actions(side, active_moves, contacts[OPPONENT[side]], touch.time_s, timing)
        _attach_blade_work(actions_by_side[side], contacts[side], moves[side], timing)
    # A lit lamp implies that the action was completed, even if no extension was recognised.
    last_actions = [action for side in SIDES for action in actions_by_side[side][-1:] if not action.failure]
    completed_actions = [
        action for action in last_actions if action.has_move(*FINISHES) or touch.lamps[action.side] != "none"
    ]
    # Measure from the end of the last completed action, since a key press or an overlay lamp can lag the hit.
    end_s = min(touch.time_s, max((action.end_s for action in completed_actions), default=0))
    actions = actions_by_side["left"] + actions_by_side["right"]
    for action in actions:
        action.end_s = min(action.end_s, touch.time_s)
        if not (action.failure or (action in completed_actions and action.end_s >= end_s - timing.max_arrival_delay_s)):
            has_finish = action.final_move_s < math.inf
            is_thrust = has_finish and (action.has_move(*LUNGES) or not is_point_in_line(action, timing))
            action.failure = "falls_short" if is_thrust else "breaks_off"
    return actions


def is_point_in_line(action: OffensiveAction, timing: TimingThresholds) -> bool:
    """Return whether the arm was extended before any advance and held for 1.5 times `timing.min_line_lead_s`."""
    held_s = min(action.end_s, action.get_first_start_s(*STEPS) + timing.min_line_lead_s / 2) - action.commit_s
    return held_s >= 1.5 * timing.min_line_lead_s and not action.has_move(*LUNGES, *BLADE_WORK)


def _drop_idle_feints(
    moves: list[AtomicMove], contacts: list[AtomicMove], timing: TimingThresholds
) -> list[AtomicMove]:
    """Drop each feint that neither follows the fencer's own parry promptly nor leads into a lunge."""
    parry_times_s = [move.start_s for move in contacts if move.name == "parry"]
    lunge_times_s = [move.start_s for move in moves if move.name in LUNGES]

    def can_open_action(feint: AtomicMove) -> bool:
        follows_parry = any(0 <= feint.start_s - time_s <= timing.max_response_delay_s for time_s in parry_times_s)
        precedes_lunge = any(feint.start_s < time_s <= feint.end_s + TIME_TOLERANCE_S for time_s in lunge_times_s)
        return follows_parry or precedes_lunge

    return [move for move in moves if move.name != "fake" or can_open_action(move)]


def _group_into_actions(
    side: Side, moves: list[AtomicMove], opponent_contacts: list[AtomicMove], lamp_s: float, timing: TimingThresholds
) -> list[OffensiveAction]:
    """Group one fencer's `moves` into actions, and mark those ended by `opponent_contacts` as parried or deflected."""
    actions: list[OffensiveAction] = []
    retreat_s = -math.inf
    parts = sorted(part for move in moves for part in _split_at_contacts(move, opponent_contacts))
    for move in parts:
        if move.name in BACKWARD:
            retreat_s = move.start_s
        elif move.name in STEPS or move.name in FINISHES or move.name == "fake":
            if not actions or _is_new_action(actions[-1], move, opponent_contacts, retreat_s, timing):
                if move.start_s >= lamp_s:
                    break
                actions.append(OffensiveAction(side, move.start_s, move.end_s))
            actions[-1].moves.append(move)
            actions[-1].end_s = max(actions[-1].end_s, move.end_s)
    for time_s, _, contact_name in opponent_contacts:
        target = next((action for action in reversed(actions) if action.start_s < time_s), None)
        if target and not target.failure and time_s <= target.end_s + timing.max_arrival_delay_s / 2:
            is_deflected = is_point_in_line(target, timing) or (contact_name == "beat" and not target.has_move(*LUNGES))
            target.end_s = time_s
            target.failure = "is_deflected" if is_deflected else "is_parried"
    return actions


def _split_at_contacts(move: AtomicMove, opponent_contacts: list[AtomicMove]) -> Iterator[AtomicMove]:
    """Split `move` at each of `opponent_contacts`. A contact ends an action, and the remainder starts a new one."""
    for time_s, _, _ in opponent_contacts:
        if move.start_s < time_s < move.end_s:
            yield move._replace(end_s=time_s)
            if move.end_s - time_s < 2 * TIME_TOLERANCE_S:
                return
            move = move._replace(start_s=time_s + TIME_TOLERANCE_S)
    yield move


def _is_new_action(
    action: OffensiveAction,
    move: AtomicMove,
    opponent_contacts: list[AtomicMove],
    retreat_s: float,
    timing: TimingThresholds,
) -> bool:
    """Return whether `move` starts a new action rather than continuing `action`, the fencer's latest."""
    was_contacted = any(action.start_s < time_s <= move.start_s for time_s, _, _ in opponent_contacts)
    # A retreat ends an advance, but a point in line survives it.
    has_retreated = action.is_advancing and retreat_s > action.start_s and retreat_s >= action.end_s - TIME_TOLERANCE_S
    is_lunge_over = any(
        name == "lunge" and move.start_s >= end_s - TIME_TOLERANCE_S / 2 for _, end_s, name in action.moves
    )
    has_paused = move.start_s - action.end_s > (timing.max_pause_s if action.is_advancing else MAX_BENT_ARM_S)
    return was_contacted or has_retreated or is_lunge_over or has_paused


def _attach_blade_work(
    actions: list[OffensiveAction], contacts: list[AtomicMove], moves: list[AtomicMove], timing: TimingThresholds
) -> None:
    """Add each parry, beat and feint to the action that it prepares: one that is active or starts promptly after."""
    for move in contacts + [move for move in moves if move.name == "fake"]:
        action = next((action for action in actions if action.end_s > move.start_s + TIME_TOLERANCE_S), None)
        if action and action.start_s <= move.end_s + timing.max_response_delay_s:
            # Blade work long before the finish does not belong to the action.
            age_s = min(action.commit_s, action.end_s) - move.end_s
            opens_action = move.name in BLADE_WORK and (
                age_s <= 2 * timing.max_response_delay_s or move.end_s <= action.start_s
            )
            if opens_action or age_s <= timing.max_response_delay_s:
                action.moves = sorted({*action.moves, move})
