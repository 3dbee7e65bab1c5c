"""Locates the lamps of an overlay or a scoring box in a recording with no marked regions."""

from collections.abc import Iterable

import numpy as np

from fera_live.analysis.touch.lamp_locator.box_layout import find_box_lamps
from fera_live.analysis.touch.lamp_locator.candidates import LampsNotFoundError, scan_recording
from fera_live.analysis.touch.lamp_locator.overlay_layout import find_overlay_lamps
from fera_live.bus.messages import Frame
from fera_live.core.piste_profile import LampRegions

__all__ = ["LampsNotFoundError", "find_lamps"]


def find_lamps(frames: Iterable[Frame]) -> LampRegions:
    """Return regions on the first frame. White lamps that could not be located are left out."""
    scan = scan_recording(frames)
    boxes = find_overlay_lamps(scan) or find_box_lamps(scan)
    if not boxes:
        raise LampsNotFoundError("no pair of lamps was seen to light")
    scale = np.tile(scan.stills[0].shape[1::-1], 2)
    return {name: tuple((box / scale).clip(0, 1).round(4).tolist()) for name, box in boxes.items()}
