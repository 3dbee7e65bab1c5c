"""Plots move timelines, with a footwork lane and a hand lane for each fencer."""

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fera_live.analysis.moves.merging import group_by_lane
from fera_live.core.fencing import Move, Segment, Side, Timeline
from fera_live.formats.figure import save_figure

MIN_ROW_DURATION_S = 16
MAX_ROWS = 40
WIDTH_INCHES = 13
LANE_INCHES = 0.3
# Each move's bar text and colour.
MOVE_STYLES: dict[Move, tuple[str, str]] = {
    "step_forward": ("forward", "#7fb2e5"),
    "half_step_forward": ("½ fwd", "#cfe2f6"),
    "step_backward": ("back", "#eab676"),
    "half_step_backward": ("½ back", "#f8e3c5"),
    "lunge": ("lunge", "#ee7f7f"),
    "fleche": ("flèche", "#d98cc7"),
    "wait": ("wait", "#e4e4e4"),
    "parry": ("parry", "#74c69d"),
    "beat": ("beat", "#cfe87a"),
    "fake": ("fake", "#bdb0ea"),
    "hit": ("hit", "#ffd84d"),
    "counterattack": ("counter", "#333333"),
}


def plot_moves(timelines: Sequence[tuple[str, Timeline]], path: Path) -> None:
    """Save a figure of the named `timelines` to `path`. A long timeline wraps onto several rows."""
    durations_s = [max((s.end_s for side in timeline.values() for s in side), default=1) for _, timeline in timelines]
    max_row_count = math.ceil(max(durations_s) / max(MIN_ROW_DURATION_S, sum(durations_s) / MAX_ROWS))
    row_s = math.ceil(max(durations_s) / max_row_count)
    rows = [
        (
            name,
            {side: group_by_lane(segments) for side, segments in timeline.items() if segments},
            math.ceil(duration_s / row_s),
        )
        for (name, timeline), duration_s in zip(timelines, durations_s)
    ]
    heights = [2 * max(len(sides), 1) * LANE_INCHES for _, sides, row_count in rows for _ in range(row_count)]
    figure = Figure(
        figsize=(WIDTH_INCHES, sum(heights) + 0.4 * len(heights) + 0.3 * len(rows) + 0.8), layout="constrained"
    )
    axes = iter(figure.subplots(len(heights), squeeze=False, height_ratios=heights).flat)
    for name, sides, row_count in rows:
        for row in range(row_count):
            ax = next(axes)
            _draw_row(ax, sides, row * row_s, row_s)
            if row == 0:
                ax.set_title(name if sides else f"{name}: no moves", loc="left", fontsize=10, parse_math=False)
    ax.set_xlabel("seconds")
    legend_handles = [Patch(color=colour, label=move.replace("_", " ")) for move, (_, colour) in MOVE_STYLES.items()]
    figure.legend(
        handles=legend_handles,
        loc="outside lower center",
        ncols=len(legend_handles),
        fontsize=8,
        frameon=False,
        columnspacing=1,
    )
    save_figure(figure, path)


def _draw_row(ax: Axes, sides: dict[Side, list[list[Segment]]], start_s: float, row_s: float) -> None:
    for index, (foot_segments, hand_segments, counterattacks) in enumerate(sides.values()):
        top = 2.4 * index
        # A counterattack accompanies a hit, so it is drawn as a thin bar under the hand lane.
        for segments, y, height in (
            (foot_segments, top, 0.9),
            (hand_segments, top + 1, 0.9),
            (counterattacks, top + 1.8, 0.15),
        ):
            visible_segments = [s for s in segments if s.end_s > start_s and s.start_s < start_s + row_s]
            bars = [(segment.start_s, segment.end_s - segment.start_s) for segment in visible_segments]
            colours = [MOVE_STYLES[segment.moves[0]][1] for segment in visible_segments]
            ax.broken_barh(bars, (y, height), facecolors=colours, edgecolor="white", linewidth=0.6)
            for segment in visible_segments if height > 0.5 else []:
                text = MOVE_STYLES[segment.moves[0]][0]
                left_s = max(segment.start_s, start_s)
                right_s = min(segment.end_s, start_s + row_s)
                if (right_s - left_s) / row_s * WIDTH_INCHES > 0.062 * len(text):
                    ax.text(
                        (left_s + right_s) / 2,
                        y + height / 2,
                        text,
                        ha="center",
                        va="center",
                        fontsize=7,
                        in_layout=False,
                    )
    ticks = {
        2.4 * index + lane + 0.45: f"{side} {part}"
        for index, side in enumerate(sides)
        for lane, part in enumerate(("feet", "hand"))
    }
    ax.set_yticks(list(ticks), list(ticks.values()))
    ax.set(xlim=(start_s, start_s + row_s), ylim=(2.4 * max(len(sides), 1) - 0.3, -0.1))
    ax.tick_params(labelsize=8, left=False)
    ax.spines[["top", "left", "right"]].set_visible(False)
