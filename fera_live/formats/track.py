"""Track files (.npz): both fencers' poses and, optionally, one touch."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from fera_live.bus.messages import Poses, Touch
from fera_live.core.errors import InputError
from fera_live.core.fencing import SIDES
from fera_live.core.files import open_atomic_writer
from fera_live.core.skeleton import JOINT_COUNT
from fera_live.core.text import normalize_token
from fera_live.core.types import Array
from fera_live.formats.npz import LazyArray, open_npz

MAX_FRAME_PERIOD_S = 0.3
MAX_FRAMES = 11_000_000  # a day at 120 fps has 10.4 million frames
MAX_CONTACTS = 100_000
MAX_TIME_H = 48
MAX_LAMPS_BYTES = 1000
OPTIONAL_ARRAYS = ("score", "camera_x", "lamps", "contacts_t")
ROW_DTYPE = np.dtype(
    [("t", "f8"), ("xy", "f4", (2, JOINT_COUNT, 2)), ("score", "f4", (2, JOINT_COUNT)), ("camera_x", "f8")]
)


def write_track(path: Path, poses: Iterable[Poses], touch: Touch | None = None, start_s: float = 0.0) -> None:
    """Write `poses` and `touch` atomically, with times relative to `start_s`."""
    arrays: dict[str, Any] = {}
    if touch:
        arrays["lamps"] = [touch.lamps[side] for side in SIDES]
        arrays["lamp_t"] = [touch.lamp_s.get(side, np.nan) - start_s for side in SIDES]
        if touch.contacts_s is not None:
            arrays["contacts_t"] = np.subtract(touch.contacts_s, start_s)
    with open_atomic_writer(path) as file:  # opened first, so that an unwritable path fails before `poses` is computed
        rows = np.fromiter(((pose.t - start_s, pose.xy, pose.score, pose.camera_x) for pose in poses), ROW_DTYPE)
        arrays |= {name: rows[name] for name in ROW_DTYPE.names or ()}
        np.savez_compressed(file, **arrays)


def read_track(path: Path, manual_touches: Sequence[Touch] = ()) -> tuple[Iterable[Poses], list[Touch]]:
    """Return the poses, and `manual_touches` or else the touch stored in the file."""
    with open_npz(path, "a track", OPTIONAL_ARRAYS) as arrays:

        def load_numbers(name: str, *shape: int, default: float | None = None) -> Array:
            lazy_array = arrays.get(name)
            if not lazy_array:
                if default is None:
                    raise InputError(f"{path}: is not a track: it has no array {name!r}")
                return np.broadcast_to(default, shape)
            if lazy_array.shape != shape or lazy_array.dtype.kind not in "fiu":
                raise InputError(
                    f"{path}: {name} must be numbers of shape {shape}, not {lazy_array.dtype} {lazy_array.shape}"
                )
            array = lazy_array.load_array()
            return array if array.dtype.kind == "f" and array.itemsize >= 4 else array.astype(float)

        def load_times(name: str, max_count: int) -> Array:
            count = arrays[name].size if name in arrays else 0
            if count > max_count:
                raise InputError(f"{path}: {name} has {count:,} elements, which exceeds the limit of {max_count:,}")
            return load_numbers(name, count)

        t = load_times("t", MAX_FRAMES)
        _check_times(path, t)
        xy = load_numbers("xy", len(t), 2, JOINT_COUNT, 2)
        score = load_numbers("score", len(t), 2, JOINT_COUNT, default=1.0)
        camera_x = load_numbers("camera_x", len(t), default=0.0)
        touch = _read_touch(path, arrays["lamps"], load_numbers("lamp_t", 2)) if "lamps" in arrays else None
        contacts = tuple(load_times("contacts_t", MAX_CONTACTS).tolist()) if "contacts_t" in arrays else None
    if not np.isfinite(camera_x).all():
        raise InputError(f"{path}: camera_x must be finite for every frame")
    xy[~np.isfinite(xy).all(-1)] = np.nan
    touches = [replace(selected, contacts_s=contacts) for selected in manual_touches or ([touch] if touch else [])]
    return map(Poses, map(float, t), xy, score, map(float, camera_x)), touches


def _check_times(path: Path, t: Array) -> None:
    if not (len(t) and np.isfinite(t).all() and t[0] >= 0 and (np.diff(t) > 0).all()):
        raise InputError(f"{path}: t must be non-empty, finite, non-negative and strictly increasing")
    period = np.median(np.diff(t)) if len(t) > 1 else 0
    if period > MAX_FRAME_PERIOD_S:
        raise InputError(
            f"{path}: the frame period of {period:g} s exceeds {MAX_FRAME_PERIOD_S} s; t must be in seconds"
        )
    if t[-1] > MAX_TIME_H * 3600:
        raise InputError(
            f"{path}: t of {t[-1]:g} s exceeds the limit of {MAX_TIME_H} hours; it must count from the first frame"
        )


def _read_touch(path: Path, lamps: LazyArray, times: Array) -> Touch | None:
    if lamps.size * max(1, lamps.dtype.itemsize) > MAX_LAMPS_BYTES:
        raise InputError(f"{path}: lamps must be two short strings, not {lamps.dtype} {lamps.shape}")
    states: list[Any] = [normalize_token(state) for state in lamps.load_array().astype(str).ravel().tolist()]
    if len(states) != 2 or set(states) - {"on", "off_target", "none", "unknown"}:
        raise InputError(f"{path}: lamps must be two of on, off_target, none and unknown, not {states[:3]}")
    hits = {side: (lamp, time_s) for side, lamp, time_s in zip(SIDES, states, times.tolist()) if lamp != "none"}
    # An unknown lamp may have a NaN time, provided that the other lamp has a time.
    hits = {side: hit for side, hit in hits.items() if hit[0] != "unknown" or np.isfinite(hit[1])} or hits
    if not np.isfinite([time_s for _, time_s in hits.values()]).all():
        raise InputError(f"{path}: lamp_t has no time for a lamp that is lit")
    if any(abs(time_s) > MAX_TIME_H * 3600 for _, time_s in hits.values()):
        raise InputError(f"{path}: lamp_t exceeds the limit of {MAX_TIME_H} hours; it must count from the first frame")
    return replace(Touch.from_hits(hits), lamps=dict(zip(SIDES, states)), is_pre_trimmed=True) if hits else None
