"""Exports a touch as an H.264 MP4 with its overlay rendered in. The server runs this module as a subprocess."""

import textwrap
from pathlib import Path

import av
import cv2
import numpy as np
import typer

from fera_live.core.fencing import SIDES, Language, Side
from fera_live.core.skeleton import SIDE_COLOURS, draw_skeletons
from fera_live.core.types import Array
from fera_live.history.recorder.video_buffer import COLOUR_SPACE, TIME_BASE, to_video_frame
from fera_live.history.store.database import Store
from fera_live.history.store.queries import read_bout, read_touch_row
from fera_live.history.store.records import BoutRecord, TouchRecord
from fera_live.web.assets import load_translations
from fera_live.web.export.name_rendering import draw_name
from fera_live.web.export.overlay import ReplayOverlay, read_overlay

Colour = tuple[int, int, int]  # BGR

# Layout, in pixels. The panel has three lanes: the left fencer's moves, the priority, and the right fencer's moves.
WIDTH = 1280
MAX_VIDEO_HEIGHT = 960
PANEL_HEIGHT = 280
MARGIN = 20
LANE_LEFT = 130
LANE_TOP = 162
LANE_HEIGHT = 34

BACKGROUND_COLOUR = (30, 22, 16)
LANE_COLOUR = (44, 35, 28)
BOX_COLOUR = (66, 54, 44)
TEXT_COLOUR = (250, 247, 245)
SECONDARY_TEXT_COLOUR = (190, 175, 165)
AMBER = (61, 200, 255)
FONT = cv2.FontFace("sans")
FONT_WEIGHT = 500
# With B-frames, a gap among the last frames makes the MP4's duration too short, and players stop early.
ENCODER_OPTIONS = {"preset": "superfast", "crf": "25", "bf": "0", "colorspace": COLOUR_SPACE}


def export_mp4(
    store_directory: Path,
    touch_id: int,
    output: Path,
    language: Language,
    skeletons: bool = False,
    full_clip: bool = False,
) -> None:
    with Store(store_directory) as store, store.read_transaction():
        row = read_touch_row(store, touch_id)
        bout = read_bout(store, row["bout"])
        overlay = read_overlay(store, touch_id)
    touch = next(candidate for candidate in bout.touches if candidate.id == touch_id)
    panel = _InfoPanel(bout, touch, overlay, 0.0 if full_clip else touch.replay_start_s, language)
    with (
        av.open(store.get_clip_path(row["run"], row["id_in_run"])) as clip,
        av.open(output, "w", options={"movflags": "+faststart"}) as container,
    ):
        source = clip.streams.video[0].codec_context
        scale = min(WIDTH / source.width, MAX_VIDEO_HEIGHT / source.height)
        width, height = (round(scale * length / 2) * 2 for length in (source.width, source.height))
        stream = container.add_stream("libx264", 30, ENCODER_OPTIONS)
        encoder = stream.codec_context
        encoder.width, encoder.height = WIDTH, height + PANEL_HEIGHT
        encoder.time_base = TIME_BASE
        for frame, t, joints in zip(clip.decode(video=0), overlay.frames_s, overlay.skeletons):
            if t < panel.start_s:
                continue
            image = frame.to_ndarray(width=width, height=height, format="bgr24").copy()
            if skeletons and joints:
                draw_skeletons(image, np.multiply(joints, (width, height)))
            padding = (WIDTH - width) // 2
            composite = np.vstack([np.pad(image, ((0, 0), (padding, padding), (0, 0))), panel.render_frame(t)])
            container.mux(stream.encode(to_video_frame(composite, t - panel.start_s)))
        container.mux(stream.encode())


def format_caption(bout: BoutRecord, touch: TouchRecord, language: Language) -> str:
    """Return the notes and the call. The call is labelled a suggestion unless it abstains or the lamps decide."""
    translations = load_translations(language)
    parts = []
    if reason := bout.sheet.uncounted.get(touch.number):
        parts.append(f"[{translations['uncounted'][reason]}]")
    if touch.correction:
        parts.append(f"[{translations['correction'][touch.correction]}]")
    if suggestion := touch.suggestion:
        is_suggested = touch.contested and suggestion.priority != "unknown"
        parts.append(
            translations["call"]["suggests"].format(point=suggestion.call) if is_suggested else suggestion.call
        )
    return " ".join(parts)


class _InfoPanel:
    """The panel below the video: names, lamps, decision, call, and a timeline of the moves and the priority."""

    def __init__(
        self, bout: BoutRecord, touch: TouchRecord, overlay: ReplayOverlay, start_s: float, language: Language
    ) -> None:
        self._overlay = overlay
        self._translations = load_translations(language)
        # Snap to the frame displayed at `start_s`, as the player does. The tolerance covers rounding in both times.
        self.start_s = max(t for t in overlay.frames_s if t <= start_s + 0.002)
        names = (bout.details.left, bout.details.right)[:: -1 if touch.is_swapped else 1]
        self._names = {side: name or self._translations["side"][side] for side, name in zip(SIDES, names)}
        self._background = np.full((PANEL_HEIGHT, WIDTH, 3), BACKGROUND_COLOUR, np.uint8)
        self._unknown_sides = [side for side in SIDES if touch.lamps[side] == "unknown"]
        decided = self._translations["decision"][touch.decided or "undecided"]
        headline = f"{decided}   {touch.score['left']} - {touch.score['right']}"
        _draw_text(self._background, headline, (420, 860), 52, 32, TEXT_COLOUR)
        for row, line in enumerate(textwrap.wrap(format_caption(bout, touch, language), 110, max_lines=2)):
            _draw_text(self._background, line, (0, WIDTH), 108 + 28 * row, 21, SECONDARY_TEXT_COLOUR)
        self._draw_lanes()

    def render_frame(self, t: float) -> Array:
        image = self._background.copy()
        for side, left, colour in zip(SIDES, (MARGIN, WIDTH - MARGIN - 390), SIDE_COLOURS):
            onset = self._overlay.lamps.get(side)
            lamp = onset.lamp if onset and t >= onset.time_s - 1e-3 else "none"
            image[14:70, left : left + 390] = {"on": colour, "off_target": TEXT_COLOUR}.get(lamp, BOX_COLOUR)
            if side in self._unknown_sides:
                cv2.rectangle(image, (left + 1, 15), (left + 388, 68), AMBER, 3)
                _draw_text(image, "?", (left + 330, left + 390), 52, 28, AMBER)
            text_colour = BACKGROUND_COLOUR if lamp in ("on", "off_target") else TEXT_COLOUR
            name_width = 330 if side in self._unknown_sides else 390
            draw_name(image[:, left : left + name_width], self._names[side], 52, text_colour)
        cursor_x = self._convert_time_to_x(t)
        image[LANE_TOP - 6 : PANEL_HEIGHT - 10, cursor_x - 1 : cursor_x + 2] = TEXT_COLOUR
        return image

    def _draw_lanes(self) -> None:
        side_labels = self._translations["side"]
        lane_labels = side_labels["left"], self._translations["replay"]["priority"], side_labels["right"]
        for lane, label in enumerate(lane_labels):
            self._draw_bar(lane, self.start_s, self._overlay.frames_s[-1], LANE_COLOUR)
            baseline = LANE_TOP + lane * LANE_HEIGHT + 22
            _draw_text(self._background, label, (0, LANE_LEFT), baseline, 18, SECONDARY_TEXT_COLOUR)
        for side, lane in zip(SIDES, (0, 2)):
            for move in self._overlay.moves[side]:
                label = " + ".join(self._translations["move"][name] for name in move.moves)
                self._draw_bar(lane, move.start_s, move.end_s, BOX_COLOUR, label)
        for span in self._overlay.priority:
            label = side_labels[span.side]
            if self._overlay.is_abstention:
                label = self._translations["replay"]["guess"].format(side=label)
            self._draw_bar(1, span.start_s, span.end_s, _dim_side_colour(span.side), label)
        if self._overlay.hit_time_s is not None:
            x = self._convert_time_to_x(self._overlay.hit_time_s)
            self._background[LANE_TOP : LANE_TOP + 3 * LANE_HEIGHT - 3, x - 1 : x + 1] = AMBER

    def _draw_bar(self, lane: int, start_s: float, end_s: float, colour: Colour, label: str = "") -> None:
        top = LANE_TOP + lane * LANE_HEIGHT
        left = self._convert_time_to_x(start_s) + 1
        right = self._convert_time_to_x(end_s) - 1
        self._background[top : top + LANE_HEIGHT - 3, left:right] = colour
        _draw_text(self._background, label, (left, right), top + 21, 15, TEXT_COLOUR)

    def _convert_time_to_x(self, t: float) -> int:
        return round(np.interp(t, (self.start_s, self._overlay.frames_s[-1]), (LANE_LEFT, WIDTH - MARGIN)))


def _dim_side_colour(side: Side) -> Colour:
    blue, green, red = SIDE_COLOURS[SIDES.index(side)]
    return blue * 2 // 3, green * 2 // 3, red * 2 // 3


def _draw_text(image: Array, text: str, span: tuple[int, int], baseline: int, size: int, colour: Colour) -> None:
    """Draw `text` centred in the x range `span`, and clipped to it."""
    if text and span[1] - span[0] > 2 * size:
        region = image[:, span[0] : span[1]]
        width = cv2.getTextSize((0, 0), text, (0, 0), FONT, size, FONT_WEIGHT)[2]
        cv2.putText(region, text, (max(4, (region.shape[1] - width) // 2), baseline), colour, FONT, size, FONT_WEIGHT)


if __name__ == "__main__":
    typer.run(export_mp4)
