"""Splits multi-label segments into atomic moves, and finds the times of blade contacts."""

from collections.abc import Iterator
from typing import NamedTuple

from fera_live.bus.messages import Touch
from fera_live.core.fencing import OPPONENT, SIDES, Move, Segment, Side

STEPS = {"step_forward", "half_step_forward"}
LUNGES = {"lunge", "fleche"}
FINISHES = {"hit", *LUNGES}
BACKWARD = {"step_backward", "half_step_backward"}
BLADE_WORK = {"parry", "beat"}
LOOKBACK_S = 20.0  # moves are read from this long before the lamp
LOOKAHEAD_S = 1.0  # and until this long after it, only to detect a late finish
TIME_TOLERANCE_S = 0.1  # timing error allowed for move boundaries and the box's contacts
PARRY_S = 0.15  # typical duration of a parry
MAX_LUNGE_S = 0.75


class AtomicMove(NamedTuple):
    start_s: float
    end_s: float
    name: Move


def extract_atomic_moves(segments: list[Segment], touch: Touch) -> list[AtomicMove]:
    """Return the atomic moves near `touch`, sorted. Lunge segments split by a change of hand move are merged."""
    nearby_segments = (
        segment
        for segment in segments
        if segment.end_s > touch.time_s - LOOKBACK_S and segment.start_s < touch.time_s + LOOKAHEAD_S
    )
    moves: list[AtomicMove] = []
    lunge_index: int | None = None
    for move in sorted(part for segment in nearby_segments for part in _split_segment(segment, touch)):
        if move.name in LUNGES:
            if lunge_index is not None and _is_same_lunge(moves[lunge_index], move):
                moves[lunge_index] = moves[lunge_index]._replace(end_s=move.end_s)
                continue
            lunge_index = len(moves)
        moves.append(move)
    return moves


def find_blade_contacts(moves: dict[Side, list[AtomicMove]], touch: Touch) -> dict[Side, list[AtomicMove]]:
    """Return each side's effective parries and beats before the lamp, as zero-length moves at the contact time."""
    contacts: dict[Side, list[AtomicMove]] = {side: [] for side in SIDES}
    for side in SIDES:
        for move in moves[side]:
            contact_s = find_contact_time_s(move, touch) if move.name in BLADE_WORK else None
            if contact_s is not None and contact_s < touch.time_s:
                contacts[side].append(AtomicMove(contact_s, contact_s, move.name))

    def is_effective(contact: AtomicMove, opponent: Side) -> bool:
        """Return False if the opponent hits within `PARRY_S`, or makes a simultaneous contact.

        The exception is a beat, which prevails over a simultaneous parry.
        """
        is_insufficient = opponent in touch.lamp_s and touch.lamp_s[opponent] - contact.start_s < PARRY_S
        opposing_names = [
            name for time_s, _, name in contacts[opponent] if abs(contact.start_s - time_s) <= TIME_TOLERANCE_S
        ]
        return not is_insufficient and all((contact.name, name) == ("beat", "parry") for name in opposing_names)

    return {
        side: sorted(contact for contact in contacts[side] if is_effective(contact, OPPONENT[side])) for side in SIDES
    }


def find_contact_time_s(blade_work: AtomicMove, touch: Touch) -> float | None:
    """Return the time of the box's contact for `blade_work`, or None. If `touch.contacts_s` is None, estimate it."""
    start_s, end_s, _ = blade_work
    expected_s = max(start_s, end_s - TIME_TOLERANCE_S / 2)
    if touch.contacts_s is None:
        return expected_s
    nearby_times_s = (
        time_s
        for time_s in sorted(touch.contacts_s)
        if start_s - TIME_TOLERANCE_S <= time_s <= end_s + TIME_TOLERANCE_S
    )
    return min(nearby_times_s, key=lambda time_s: abs(time_s - expected_s), default=None)


def _split_segment(segment: Segment, touch: Touch) -> Iterator[AtomicMove]:
    """Yield one atomic move per label. In a `segment` with blade work and a finish, the blade work comes first."""
    start_s, end_s = segment.start_s, segment.end_s
    contact_s = None
    if BLADE_WORK.intersection(segment.moves) and FINISHES.intersection(segment.moves):
        contacts = [time_s for time_s in touch.contacts_s or () if start_s <= time_s <= end_s]
        contact_s = min(contacts, default=min(start_s + PARRY_S, end_s))
    for name in segment.moves:
        move = AtomicMove(start_s, end_s, name)
        if contact_s is not None and name in BLADE_WORK:
            move = move._replace(end_s=contact_s)
        elif contact_s is not None and name in FINISHES:
            move = move._replace(start_s=contact_s)
        # A beat without a reported contact is a missed search, represented as a feint.
        if name == "beat" and find_contact_time_s(move, touch) is None:
            move = move._replace(name="fake")
        yield move


def _is_same_lunge(first: AtomicMove, second: AtomicMove) -> bool:
    is_contiguous = first.name == second.name and second.start_s <= first.end_s + 1e-6 < second.end_s
    return is_contiguous and second.end_s - first.start_s <= MAX_LUNGE_S
