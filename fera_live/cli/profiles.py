"""Selects, locks and loads a run's profile, and applies the command line's overrides to it."""

import contextlib
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout
from msgspec.structs import replace

from fera_live.cli.profile_names import find_stream_profile, get_video_profile
from fera_live.core.errors import InputError, translate_write_errors
from fera_live.core.files import get_cache_directory, get_config_directory
from fera_live.core.piste_profile import LampRegions, Profile
from fera_live.formats.profile import read_profile
from fera_live.history.store.bouts import find_unfinished_pistes
from fera_live.history.store.database import Store
from fera_live.runtime.live.settings import LiveSettings, compute_piste_key


@contextlib.contextmanager
def open_profile(settings: LiveSettings, profile_path: Path | None) -> Iterator[LiveSettings]:
    """Yield `settings` with its profile. A camera's is locked, or two runs would overwrite it and share one bout."""
    source = settings.source
    for path in [profile_path] if profile_path else _list_default_profiles(settings):
        with contextlib.ExitStack() as stack:
            if isinstance(source, Path) or _try_lock_profile(stack, path):
                profile = _read_profile_or_default(path)
                if isinstance(source, int):
                    profile = replace(profile, camera=source)
                yield settings._replace(profile=profile, profile_file=path)
                return
    raise InputError(f"{path}: another fera-live is running that piste; give this one its own --source or --profile")


def apply_overrides(
    settings: LiveSettings, regions: LampRegions, box: str | Path | None, delay_s: float | None
) -> LiveSettings:
    """Override the profile with --lamps, --box and --camera-delay. The profile file is unchanged."""
    option_values = {"lamps": regions or None, "box": box if isinstance(box, str) else None, "camera_delay_s": delay_s}
    overrides = {name: value for name, value in option_values.items() if value is not None}
    profile = replace(settings.profile, **overrides)
    settings = settings._replace(overridden_fields=tuple(overrides))
    touches = settings.touches
    if delay_s and not (box or profile.box):
        touches = tuple(replace(touch, delay_s=delay_s) for touch in touches)
    box_recording = box if isinstance(box, Path) else None
    return settings._replace(
        profile=profile, touches=touches, box_recording=box_recording, is_delay_explicit=delay_s is not None
    )


def _list_default_profiles(settings: LiveSettings) -> Iterable[Path]:
    """Return the candidate profiles in order. Regions apply to one view, so each source has its own profile."""
    source = settings.source
    default_path = get_config_directory() / "piste.toml"
    if source is None:
        unfinished = set()
        if settings.store:
            with Store(settings.store) as store:
                unfinished = find_unfinished_pistes(store)
        paths = [default_path, *(default_path.with_stem(f"piste-{number}") for number in range(2, 10))]
        return sorted(paths, key=lambda path: compute_piste_key(path) not in unfinished)  # a crashed run's is first
    if isinstance(source, Path):
        return [get_video_profile(default_path.parent, source)]
    if isinstance(source, str):
        return [find_stream_profile(default_path.parent, source)]
    is_default_camera = source == _read_profile_or_default(default_path).camera
    return [default_path if is_default_camera else default_path.with_stem(f"camera-{source}")]


def _try_lock_profile(stack: contextlib.ExitStack, profile_path: Path) -> bool:
    lock_path = get_cache_directory("pistes") / f"{zlib.crc32(os.fsencode(profile_path.resolve())):08x}.lock"
    with translate_write_errors(lock_path), contextlib.suppress(Timeout):
        stack.enter_context(FileLock(lock_path, blocking=False))
        return True
    return False


def _read_profile_or_default(path: Path) -> Profile:
    return read_profile(path) if path.exists() else Profile()
