"""A simulated fencer's actions, which append keyframes and ground-truth labels.

Each action starts at `t`, or when the hand or feet finish their previous action, and returns its end time. So two hand
moves, or two footwork moves, never overlap.
"""

import math
from collections import defaultdict

import numpy as np

from fera_live.core.fencing import FOOTWORK, Blade, Move, Segment
from fera_live.core.types import Array
from fera_live.sources.simulator.kinematics import Control, Keyframe, Keyframes
from fera_live.sources.simulator.parameters import FencerParams

# For each line: the hand's offset from the guard position, in arm lengths, and the blade's direction.
BLADE_LINES: dict[Blade, tuple[Array, Array]] = {
    "6": (np.array([0.0, 0.0, 0.0]), np.array([1.0, 0.35, 0.0])),
    "4": (np.array([-0.05, 0.08, -0.4]), np.array([1.0, 0.5, -0.1])),
    "8": (np.array([0.0, -0.25, 0.05]), np.array([1.0, -0.4, 0.0])),
    "7": (np.array([-0.05, -0.2, -0.4]), np.array([1.0, -0.4, -0.1])),
    "other": (np.array([-0.05, 0.55, 0.0]), np.array([0.4, 1.0, 0.0])),
}
LINE_PROBABILITIES = (0.62, 0.07, 0.22, 0.06, 0.03)
MAX_GUARD_REACH = 0.68  # arm lengths, so that an extension is distinguishable from the guard
MIN_WAIT_S = 0.3
MIN_STEP_S = 0.28
MAX_STEP_SPEED = 3.0  # metres per second, averaged over a step
STEP_LENGTH_LIMITS = (0.14, 0.55)  # minimum and maximum, as fractions of the height
INITIAL_TIME_S = -60.0  # before any action
FRONT, REAR = 1, -1  # each foot's key is the step direction in which it leads


class SimulatedFencer:
    def __init__(self, params: FencerParams, rng: np.random.Generator) -> None:
        self.params = params
        self.motion = params.motion
        self.rng = rng
        self.keyframes: Keyframes = defaultdict(list)
        self.hand_free_s = self.feet_free_s = INITIAL_TIME_S
        self._foot_x = {FRONT: 0.0, REAR: 0.0}
        self._moves: list[Segment] = []
        self._footwork_spans: list[tuple[float, float]] = []
        self._line_changes: list[tuple[float, Blade]] = []
        self._line: Blade = "6"
        self._add_keyframes(INITIAL_TIME_S, INITIAL_TIME_S + 1, front_lift=0, rear_lift=0)
        self._reset_feet(INITIAL_TIME_S, INITIAL_TIME_S + 1, 0)
        self.take_guard(INITIAL_TIME_S)

    @property
    def centre(self) -> float:
        return (self._foot_x[FRONT] + self._foot_x[REAR]) / 2

    def get_labels(self, until: float) -> list[Segment]:
        """Return the ground-truth segments up to `until`. A footwork gap of at least `MIN_WAIT_S` is a "wait"."""
        moves = list(self._moves)
        idle_start_s = 0.0
        for start, end in [*self._footwork_spans, (until, until)]:
            if start - idle_start_s >= MIN_WAIT_S:
                moves.append(Segment(idle_start_s, start, ("wait",)))
            idle_start_s = max(idle_start_s, end)
        times, lines = zip(*self._line_changes)
        line_indices = np.searchsorted(times, [(move.start_s + move.end_s) / 2 for move in moves])
        return [
            Segment(move.start_s, move.end_s, move.moves, lines[index - 1]) for move, index in zip(moves, line_indices)
        ]

    def sample_duration(self, typical_s: float, spread: float = 0.25) -> float:
        return self.params.tempo * typical_s * math.exp(self.rng.uniform(-spread, spread))

    def perturb_value(self, value: float) -> float:
        return value * math.exp(self.params.step_variability * self.rng.uniform(-1.7, 1.7))

    def perform_step(
        self, t: float, direction: int, distance_m: float | None = None, duration_s: float | None = None
    ) -> float:
        """Step forward (`direction` 1) or backward (-1), leading foot first."""
        t = max(t, self.feet_free_s)
        height = self.params.height
        duration_s = max(duration_s or self.sample_duration(self.motion.step_s), MIN_STEP_S)
        distance_m = self.perturb_value(self.motion.step_length * height if distance_m is None else distance_m)
        distance_m = min(
            max(distance_m, STEP_LENGTH_LIMITS[0] * height), STEP_LENGTH_LIMITS[1] * height, MAX_STEP_SPEED * duration_s
        )
        # A longer step ends in a narrower stance, ready for the next.
        stance = self.perturb_value(self.params.stance) * (1.2 - 0.7 * distance_m / height)
        trailing_distance_m = max(self._stance_width + distance_m - stance, 0.6 * distance_m)
        # The closer the stance is to a lunge's width, the earlier the trailing foot starts.
        margin_m = max(0.68 * self.params.lunge_width - self._stance_width, 0.3 * distance_m)
        swing_s = max(self.rng.uniform(0.55, 0.75), 1.5 / (1.5 + margin_m / distance_m)) * duration_s
        self._move_foot(direction, t, t + swing_s, direction * distance_m)
        self._move_foot(-direction, t + duration_s - swing_s, t + duration_s, direction * trailing_distance_m)
        self._reset_trunk(t, t + duration_s)
        return self._record_move(t, t + duration_s, "step_forward" if direction > 0 else "step_backward")

    def perform_half_step(self, t: float, direction: int) -> float:
        """Move only the leading foot or, if the stance is already wide, hop a short distance with both."""
        t = max(t, self.feet_free_s)
        end = t + self.sample_duration(0.26)
        distance_m = direction * self.rng.uniform(0.08, 0.14) * self.params.height
        if self._stance_width < 1.15 * self.params.stance:
            self._move_foot(direction, t, end, distance_m)
        else:
            self._move_foot(direction, t, end, 0.45 * distance_m, lift=0.04)
            self._move_foot(-direction, t + 0.25 * (end - t), end, 0.6 * distance_m, lift=0.03)
        return self._record_move(t, end, "half_step_forward" if direction > 0 else "half_step_backward")

    def perform_lunge(self, t: float, duration_s: float) -> float:
        t = max(t, self.feet_free_s)
        height = self.params.height
        depth = self.rng.random()
        end = t + duration_s
        drag = max(0, self.rng.uniform(-0.15, 0.6)) * height * min(duration_s, 0.5)
        opening = max(self.params.lunge_width * (0.82 + 0.3 * depth) - self._stance_width, 0.2 * height)
        self._move_foot(FRONT, t, t + 0.9 * duration_s, opening + drag, lift=self.rng.uniform(0.06, 0.22))
        self._move_foot(REAR, t + 0.4 * duration_s, end, drag, lift=0.01)
        self._add_keyframes(t, end, weight=self.rng.uniform(0.54, 0.63), crouch=self.params.crouch - 0.06 - 0.2 * depth)
        self._add_keyframes(t, end, lean=self.params.lean + self.rng.uniform(0, 0.5))
        self._add_keyframes(
            t, end, rear_hand=np.array([-self.rng.uniform(0.1, 0.95), -self.rng.uniform(0.1, 0.7), -0.1])
        )
        return self._record_move(t, end, "lunge")

    def perform_fleche(self, t: float) -> float:
        """Perform a flèche up to the hit. `finish_fleche` adds the run that follows."""
        t = max(t, self.feet_free_s)
        duration_s = self.sample_duration(0.58, 0.15)
        self._add_keyframes(t, t + 0.6 * duration_s, lean=self.rng.uniform(0.6, 1.0), weight=0.85)
        rear_travel_m = self._stance_width + self.rng.uniform(0.45, 0.7) * self.params.height
        self._move_foot(REAR, t + 0.2 * duration_s, t + duration_s, rear_travel_m, lift=0.3)
        self._move_foot(FRONT, t + 0.6 * duration_s, t + 1.4 * duration_s, 0.4, lift=0.3)
        self._add_keyframes(t + 0.6 * duration_s, t + duration_s, weight=0.25)
        return self._record_move(t, t + duration_s, "fleche")

    def finish_fleche(self, t: float) -> float:
        return self.walk_to_position(t, self._foot_x[REAR] + self.rng.uniform(1, 2), speed=3.0)

    def recover_from_lunge(self, t: float) -> float:
        """Return to guard from a lunge. A recovery is not in `MOVES`, so it has no label."""
        t = max(t, self.feet_free_s)
        end = t + self.sample_duration(0.53)
        self._reset_feet(t, end, self._foot_x[REAR] + self.params.stance / 2)
        return self._reserve_feet(t, end)

    def walk_to_position(self, t: float, target_x: float, speed: float = 1.5) -> float:
        """Walk upright to `target_x` at `speed` metres per second, as between phrases, and return to guard."""
        stride = 0.35 + 0.2 * speed
        start = t = max(t, self.feet_free_s)
        step_count = max(2, math.ceil(abs(target_x - self.centre) / stride))
        duration_s = stride / speed
        hand_start_s = self._get_hand_start_s(t)
        self._add_keyframes(t, t + duration_s, weight=0.5, crouch=0.99, lean=0.03)
        self._add_keyframes(
            hand_start_s, hand_start_s + 0.6, hand=np.array([0.2, -0.9, 0.1]), blade=np.array([1, -0.8, 0]), sway=0
        )
        self._add_keyframes(t, t + 0.6, rear_hand=np.array([0.0, -0.95, -0.1]))
        self._line_changes.append((hand_start_s, "other"))
        for index, position in enumerate([*np.linspace(self.centre, target_x, step_count + 1)[1:].tolist(), target_x]):
            foot = REAR if index % 2 else FRONT
            self._move_foot(foot, t, t + duration_s, position - self._foot_x[foot])
            t += duration_s
        t += self.rng.uniform(0.1, 0.6)
        self._reset_feet(t, t + 0.7, target_x)
        self.take_guard(t)
        return self._reserve_feet(start, t + 0.7)

    def take_guard(self, t: float) -> float:
        """Move the hand to the guard of a random line, more slowly than any labelled move."""
        t = self._get_hand_start_s(t)
        self._line = list(BLADE_LINES)[np.searchsorted(np.cumsum(LINE_PROBABILITIES), self.rng.random())]
        end = t + self.rng.uniform(0.55, 0.95)
        self._reach = min(self.rng.uniform(-0.05, 0.2), MAX_GUARD_REACH - self.params.guard[0])
        self._add_keyframes(t, end, hand=self._guard_position, blade=BLADE_LINES[self._line][1], sway=0, twist=0)
        self._line_changes.append(((t + end) / 2, self._line))
        self.hand_free_s = t + 0.7 * (end - t)
        return end

    def perform_hit(self, t: float, hold_until: float = INITIAL_TIME_S, is_counterattack: bool = False) -> float:
        """Extend the arm, and return the time of full extension. It stays extended until the next hand action."""
        t = self._get_hand_start_s(t)
        end = t + self.sample_duration(self.motion.hit_s, 0.35)
        rise = self.rng.uniform(-0.3, 0.3)
        hand = np.array([self.rng.uniform(0.92, 1.1), rise, 0])
        blade = np.array([1, -0.1 - rise / 2, 0])
        sway = self.rng.uniform(0.05, 0.4) if is_counterattack else self.rng.uniform(0, 0.12)
        self._add_keyframes(
            t,
            end,
            hand=hand,
            blade=blade,
            sway=sway,
            twist=self.rng.uniform(0.3, 0.9) * (1.5 - self.params.chest_angle),
        )
        if is_counterattack:
            self._add_keyframes(t, end, crouch=self.params.crouch + self.rng.uniform(-0.22, 0.05))
        moves: tuple[Move, ...] = ("hit", "counterattack") if is_counterattack else ("hit",)
        self._record_move(t, max(end + 0.06, hold_until), *moves)
        return end

    def withdraw_arm(self, t: float) -> float:
        """Bend the arm before another hit."""
        t = self._get_hand_start_s(t)
        self.hand_free_s = t + self.sample_duration(0.22)
        self._add_keyframes(t, self.hand_free_s, hand=self.params.guard + np.array([0.1, 0.1, 0]))
        return self.hand_free_s

    def perform_parry(self, t: float, contact_s: float = INITIAL_TIME_S) -> float:
        """Sweep the hand to a retracted position in a random line, ending at `contact_s` if there is time."""
        rng = self.rng
        guard_position = self._guard_position
        self._line = list(BLADE_LINES)[rng.integers(len(BLADE_LINES))]
        offset, blade = BLADE_LINES[self._line]
        size = self.params.parry_size * rng.uniform(0.95, 1.35)
        back = min(size * rng.uniform(0.3, 0.95), guard_position[0] - 0.2)  # keeps the hand in front of the shoulder
        across = np.array([-back, 0, offset[2] - 0.15])
        high = guard_position + across + [0, math.sqrt(size**2 - back**2), 0]
        low = guard_position + across * [rng.uniform(0.6, 1), 0, 1] - [0, rng.uniform(0.1, 0.3), 0]
        under = guard_position + np.array([rng.uniform(-0.1, 0.1), -rng.uniform(0.2, 0.35), 0])
        # Direct, circular or double. A low line is reached by a sweep over the top.
        paths = ([high], [high], [under, high], [high, under, high])
        if blade[1] < 0:
            paths = ([high, low], [high, low], [high, low], [under, high, low])
        path = paths[rng.integers(len(paths))]
        duration_s = self.sample_duration(self.motion.parry_s, 0.45) * (len(path) / 2) ** 0.7
        t = self._get_hand_start_s(max(t, contact_s - duration_s))
        self._move_hand(t, duration_s, path, overlap=0.25)
        self._add_keyframes(
            t, t + duration_s, blade=blade * [0.5, 1.5, 1], sway=-rng.uniform(0, 0.25), twist=-rng.uniform(0, 0.5)
        )
        self._line_changes.append((t, self._line))
        return self._record_move(t, t + duration_s, "parry")

    def perform_beat(self, t: float) -> float:
        """Move the hand quickly up from a low guard, or up or down from a high one, and back."""
        direction = 1 if self.rng.random() < 0.5 or self._guard_position[1] < -0.55 else -1
        swing = np.array([0.05, direction * self.rng.uniform(0.25, 0.38), -0.2])
        return self._move_hand_and_return(t, self.sample_duration(self.motion.beat_s, 0.35), swing, "beat")

    def perform_feint(self, t: float) -> float:
        """Extend the arm halfway, and retract it."""
        thrust = np.array([self.rng.uniform(0.3, 0.42), -self._guard_position[1] * self.rng.uniform(0.3, 0.6), 0])
        return self._move_hand_and_return(t, self.sample_duration(0.38), thrust, "fake")

    def tilt_blade(self, t: float, radians: float, until: float) -> None:
        """Rotate only the blade by `radians` from `t` to `until`. The body keypoints do not change."""
        self._add_keyframes(t, t + 0.08, tilt=radians)
        self._add_keyframes(until, until + 0.1, tilt=0)

    @property
    def _guard_position(self) -> Array:
        return self.params.guard + BLADE_LINES[self._line][0] + [self._reach, 0, 0]

    @property
    def _stance_width(self) -> float:
        return self._foot_x[FRONT] - self._foot_x[REAR]

    def _get_hand_start_s(self, t: float) -> float:
        return max(t, self.hand_free_s)

    def _move_hand_and_return(self, t: float, duration_s: float, offset: Array, move: Move) -> float:
        t = self._get_hand_start_s(t)
        self._move_hand(t, duration_s, [self._guard_position + offset, self._guard_position])
        return self._record_move(t, t + duration_s, move)

    def _move_hand(self, t: float, duration_s: float, path: list[Array], overlap: float = 0) -> None:
        segment_s = duration_s / (len(path) + overlap)
        for index, waypoint in enumerate(path):
            self._add_keyframes(t + index * segment_s, t + (index + 1 + overlap) * segment_s, hand=waypoint)

    def _move_foot(self, foot: int, start: float, end: float, distance_m: float, lift: float = 0.05) -> None:
        x_control: Control = "front_x" if foot == FRONT else "rear_x"
        lift_control: Control = "front_lift" if foot == FRONT else "rear_lift"
        middle = (start + end) / 2
        self._foot_x[foot] += distance_m
        self.keyframes[x_control].append(Keyframe(start, end, self._foot_x[foot]))
        self.keyframes[lift_control] += [Keyframe(start, middle, lift), Keyframe(middle, end, 0)]

    def _reset_feet(self, start: float, end: float, centre: float) -> None:
        for foot, position in self._foot_x.items():
            distance_m = centre + foot * self.params.stance / 2 - position
            self._move_foot(foot, start, end, distance_m, lift=0.05 * min(abs(distance_m), 1))
        self._reset_trunk(start, end)

    def _reset_trunk(self, start: float, end: float) -> None:
        params = self.params
        normal = self.rng.normal
        self._add_keyframes(start, end, weight=normal(params.weight_shift, 0.025), crouch=normal(params.crouch, 0.02))
        self._add_keyframes(start, end, lean=normal(params.lean, 0.05), rear_hand=params.rear_guard)

    def _add_keyframes(self, start: float, end: float, **values: float | Array) -> None:
        for control, value in values.items():
            self.keyframes[control].append(Keyframe(start, end, value))  # type: ignore[index]

    def _reserve_feet(self, start: float, end: float) -> float:
        self._footwork_spans.append((start, end))
        self.feet_free_s = end
        return end

    def _record_move(self, start: float, end: float, *moves: Move) -> float:
        self._moves.append(Segment(start, end, moves))
        if moves[0] in FOOTWORK:
            return self._reserve_feet(start, end)
        self.hand_free_s = end
        return end
