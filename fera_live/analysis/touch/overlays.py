"""The geometry of broadcast overlays, which are fixed in the frame regardless of camera motion."""

from typing import Literal, NamedTuple

from fera_live.core.piste_profile import LampRegions, Region

TOP_ZONE, BOTTOM_ZONE = 0.15, 0.72  # fractions of the frame's height; a filmed box stands between them
MIN_BAR_SPAN = 0.25  # of the frame's width, from the outer end of one coloured lamp to that of the other
MAX_HEIGHT_OFFSET = 0.04
FOOT_ZONE = 0.87  # no filmed box is lower, so the centring tolerance is wider there
MAX_CENTRE_OFFSET = 0.01  # a graphic is centred exactly, and a filmed box seldom is


class KnownLayout(NamedTuple):
    """The left half of a common overlay, in fractions of the frame. It locates the lamps that never light."""

    colour: Region
    white: Region
    plate_colour: Literal["blue", "grey"]


KNOWN_LAYOUTS = (
    KnownLayout((0.122, 0.911, 0.431, 0.931), (0.366, 0.936, 0.391, 0.967), "blue"),  # FIE, 2019
    KnownLayout((0.11, 0.908, 0.42, 0.922), (0.15, 0.826, 0.465, 0.837), "grey"),  # FIE, 2025
)
PLATE_REGION = (0.2, 0.862, 0.4, 0.89)  # inside the name plate of both


def is_in_overlay_zone(region: Region) -> bool:
    return region[3] <= TOP_ZONE or region[1] >= BOTTOM_ZONE


def is_overlay(regions: LampRegions) -> bool:
    """Whether the coloured lamps are level in the overlay zone, and either far apart or centred."""
    if not regions:
        return False
    left, right = regions["left_on"], regions["right_on"]
    left_y, right_y = (left[1] + left[3]) / 2, (right[1] + right[3]) / 2
    if abs(left_y - right_y) > MAX_HEIGHT_OFFSET or TOP_ZONE < left_y < BOTTOM_ZONE:
        return False
    x1, x2 = min(left[0], right[0]), max(left[2], right[2])
    max_offset = MAX_CENTRE_OFFSET * (4 if left_y > FOOT_ZONE else 1)
    return x2 - x1 >= MIN_BAR_SPAN or abs((x1 + x2) / 2 - 0.5) <= max_offset
