"""A piste's configuration: its camera, its scoring box, and the regions marked on the camera's image."""

from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta, Struct

from fera_live.core.box_address import parse_box_address
from fera_live.core.fencing import Lamp, Side

Fraction = Annotated[float, Meta(ge=0, le=1)]
Corner = tuple[Fraction, Fraction]
Driver = Literal["", "dshow", "msmf", "v4l2", "avfoundation"]
Exposure = Literal["", "auto", "short"]
Region = tuple[float, float, float, float]  # (x1, y1, x2, y2) as fractions of the frame
LampRegions = dict[str, Region]

CAMERA_DELAY_RANGE_S = (-1.0, 2.0)
LAMPS: dict[str, tuple[Side, Lamp]] = {
    "left_on": ("left", "on"),
    "right_on": ("right", "on"),
    "left_off_target": ("left", "off_target"),
    "right_off_target": ("right", "off_target"),
}


class Buzzer(Struct, frozen=True, forbid_unknown_fields=True):
    """The buzzer's tone, as measured during a test hit."""

    pitch_hz: Annotated[int, Meta(ge=400, le=6000)]
    level_db: float
    duration_s: Annotated[float, Meta(ge=0)] = 0.0  # 0 if not measured

    def matches_tone(self, pitch_hz: int, level_db: float) -> bool:
        """Return whether the pitch is within 2.5% and the level at most 9 dB lower.

        The level rejects the box of a neighbouring piste, which may have the same pitch.
        """
        return abs(pitch_hz / self.pitch_hz - 1) <= 0.025 and level_db >= self.level_db - 9

    def is_close_match(self, level_db: float, duration_s: float) -> bool:
        """Return whether a tone of this pitch is too loud and too long to be another box or a weapon test."""
        return level_db >= self.level_db - 5 and duration_s >= 0.65 * self.duration_s


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """The schema of a profile file. Coordinates refer to the camera's image before `mirror` is applied."""

    version: Literal[1] = 1
    camera: Annotated[int, Meta(ge=0, le=999)] = 0
    camera_driver: Driver = ""
    exposure: Exposure = ""
    mirror: bool = False
    swap_lamps: bool = False
    box: str = ""
    box_keeps_score: bool = True
    microphone: str = ""
    camera_delay_s: Annotated[float, Meta(ge=CAMERA_DELAY_RANGE_S[0], le=CAMERA_DELAY_RANGE_S[1])] = 0.0
    piste: tuple[Corner, ...] = ()
    lamps: LampRegions = {}
    buzzer: Buzzer | None = None

    def __post_init__(self) -> None:
        if len(self.piste) not in (0, 4):
            raise ValueError(f"piste needs four corners or none, not {len(self.piste)}")
        if self.lamps:
            check_lamp_regions(self.lamps)
        if self.box:
            parse_box_address(self.box)

    def apply_mirror(self) -> Self:
        """Return a copy whose `piste` and `lamps` are in the coordinates of the mirrored frames that stages receive."""
        if not self.mirror:
            return self
        lamps = {name: (1 - x2, y1, 1 - x1, y2) for name, (x1, y1, x2, y2) in self.lamps.items()}
        return msgspec.structs.replace(self, piste=tuple((1 - x, y) for x, y in self.piste), lamps=lamps)


def check_lamp_regions(regions: LampRegions) -> None:
    """Raise `ValueError` unless every name and rectangle is valid, and both coloured lamps have a region."""
    for name, (x1, y1, x2, y2) in regions.items():
        if name not in LAMPS:
            raise ValueError(f"{name!r} is not one of {', '.join(LAMPS)}")
        if not (0 <= x1 < x2 <= 1 and 0 <= y1 < y2 <= 1):
            raise ValueError(f"{name} must be [x1, y1, x2, y2], rising, in fractions of the frame (0 to 1)")
    # Without both, every two-lamp touch would be scored as a one-lamp point.
    if missing := [name for name in ("left_on", "right_on") if name not in regions]:
        raise ValueError(f"has no region for {' or '.join(missing)}")
