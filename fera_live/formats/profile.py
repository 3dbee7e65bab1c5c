"""Reads and writes a piste profile (.toml)."""

import logging
import tomllib
from collections.abc import Collection
from pathlib import Path

import msgspec

from fera_live.core.box_address import may_contain_password
from fera_live.core.errors import InputError, translate_write_errors
from fera_live.core.files import write_atomically
from fera_live.core.piste_profile import Profile
from fera_live.formats.text import read_lines

TEMPLATE = """\
# A piste's set-up for fera-live. The set-up page writes it, and you may edit it.
version = 1
camera = 0 # the webcam's number
camera_driver = "" # left to the system, or one of dshow (Windows), v4l2 (Linux), avfoundation (macOS)
exposure = "" # left as it is, or auto, or short to keep the frame rate in a dim hall
mirror = false # true if the camera has the referee's left on its right
swap_lamps = false # true if the red lamp is the right fencer's

box = "" # the scoring box's data link, as for --box
box_keeps_score = true # false leaves the score and the clock to the tablet
microphone = "" # the name of one that hears the buzzer
camera_delay_s = 0.0 # how far the picture trails the box, the buzzer or else the lamps; for an overlay, 0 is estimated

# Places are fractions of the camera's own picture, from its top left corner.
piste = [] # its four corners, as [x, y]; or none

[lamps] # each as [x1, y1, x2, y2]: left_on (red), right_on (green), left_off_target, right_off_target
"""

log = logging.getLogger(__name__)


def read_profile(path: Path) -> Profile:
    try:
        values = tomllib.loads("".join(read_lines(path)))
        # A stored profile can hold a `box` URL with credentials, which was never a usable address.
        if may_contain_password(str(values.get("box", ""))):
            log.warning("%s: box is ignored, as it takes no URL, user name or password", path)
            del values["box"]
        return msgspec.convert(values, Profile)
    except UnicodeError as error:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: is not a piste's profile: {error}") from error


def write_profile(path: Path, profile: Profile, skipped_fields: Collection[str] = ()) -> None:
    """Write `profile` atomically, preserving the existing file's comments and its values for `skipped_fields`."""
    import tomlkit

    values = msgspec.json.decode(msgspec.json.encode(profile))
    try:
        with translate_write_errors(path):
            document = tomlkit.parse(path.read_text("utf-8-sig") if path.exists() else TEMPLATE)
            lamps = document.setdefault("lamps", {})
            new_lamps = values.pop("lamps")
            if "lamps" not in skipped_fields:
                for name in set(lamps) - set(new_lamps):
                    del lamps[name]
                lamps.update(new_lamps)
            document.pop("buzzer", None)
            document.update(
                {name: value for name, value in values.items() if value is not None and name not in skipped_fields}
            )
        write_atomically(path, document.as_string().encode())
    except ValueError as error:
        raise InputError(f"{path}: is no longer valid TOML ({error})") from error
