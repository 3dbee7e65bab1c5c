"""The options that several commands share, and the functions that parse and validate them."""

import contextlib
import math
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fera_live.cli.output import print_error
from fera_live.core.errors import InputError, ReportedError
from fera_live.core.fencing import MAX_SLOW_MOTION, Language, Weapon
from fera_live.sources.camera.urls import redact_url

if TYPE_CHECKING:
    from fera_live.analysis.referee.config import CallConfig
    from fera_live.bus.messages import Touch
    from fera_live.core.piste_profile import LampRegions
    from fera_live.learning.reviewer.config import ReviewerPreset
    from fera_live.runtime.live.settings import Source

STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https")
UNDO_HINT = "`fera-live learn --undo` sets it aside"


def _parse_models_directory(text: str) -> Path:
    from fera_live.analysis.model_selection.paths import WEIGHTS_DIRECTORY

    return WEIGHTS_DIRECTORY if text == "built-in" else Path(text)


def _validate_slow_motion(factor: float | None) -> float | None:
    if factor is not None and not 1 <= factor <= MAX_SLOW_MOTION:
        raise InputError(
            f"--slow-motion: must be from 1 to {MAX_SLOW_MOTION}, as in 4 for quarter speed, not {factor:g}"
        )
    return factor


def _validate_camera_delay(delay_s: float | None) -> float | None:
    from fera_live.core.piste_profile import CAMERA_DELAY_RANGE_S

    min_s, max_s = CAMERA_DELAY_RANGE_S
    if delay_s is not None and not min_s <= delay_s <= max_s:
        raise InputError(f"--camera-delay: must be from {min_s:g} to {max_s:g} seconds, not {delay_s:g}")
    return delay_s


Jsonl = Annotated[bool, typer.Option("--jsonl", help="Print JSON lines, and nothing else, on standard output.")]
Json = Annotated[bool, typer.Option("--json", help="Print the figures as one JSON object.")]
WeaponOption = Annotated[Weapon, typer.Option(case_sensitive=False, help="Whose right-of-way rules apply.")]
LanguageOption = Annotated[Language, typer.Option(case_sensitive=False, help="The language of the calls.")]
Confidence = Annotated[
    float | None,
    typer.Option(
        metavar="0..1", help="Abstain below this confidence.", show_default="where nine calls in ten were right"
    ),
]
LanguageModel = Annotated[
    str | None,
    typer.Option(
        "--lm",
        metavar="NAME",
        help="A causal language model, on the hub or in a folder, to explain calls; or `none`.",
        show_default="the built-in one",
    ),
]
Models = Annotated[
    Path | None,
    typer.Option(
        envvar="FERA_LIVE_MODELS",
        parser=_parse_models_directory,
        metavar="DIR",
        help="A folder with detector.onnx and pose.onnx, your moves.onnx, or all three; or `built-in`.",
    ),
]
LampsOption = Annotated[
    Path | None, typer.Option(metavar="FILE.json", help="Read the lamps from these regions of the picture.")
]
Touches = Annotated[
    list[str] | None,
    typer.Option(metavar="left=on@5.20,right=off_target@5.28", help="A touch given by hand. May be repeated."),
]
StoreOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where bouts and replays are kept.", show_default="your data folder")
]
BuzzerOption = Annotated[
    float | None,
    typer.Option(
        min=0, metavar="SECONDS", help="Find a video's touches by its buzzer, which sounds once at this time."
    ),
]
SlowMotion = Annotated[
    float | None,
    typer.Option(
        metavar="FACTOR",
        callback=_validate_slow_motion,
        help="How many times slower than real time the video plays, as in 4 for 120 fps played at 30.",
        show_default="from its tag, or else 1",
    ),
]
TrustCertificate = Annotated[
    str | None,
    typer.Option(metavar="SHA256", help="Trust the stream's TLS certificate that has this fingerprint."),
]
CameraDelay = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS",
        callback=_validate_camera_delay,
        help="How far the picture trails the lamps, the box or the buzzer. Negative for an overlay that lights late.",
        show_default="estimated for lamps in the picture",
    ),
]
Reviewer = Annotated[
    Path | None,
    typer.Option(metavar="FILE.safetensors", help="A trained reviewer.", show_default="the one that `learn` adopted"),
]
Backbone = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A ResNet, on the hub or in a folder, for a new reviewer.", show_default=False),
]
Browser = Annotated[bool, typer.Option(help="Open the page on this machine.")]
Duration = Annotated[float | None, typer.Option(min=0, metavar="SECONDS", help="Stop after this long.")]
Speed = Annotated[float, typer.Option(min=0.05, max=20, help="Play a recording this many times as fast.")]
Host = Annotated[str, typer.Option(help="The address to serve the page on. 127.0.0.1 keeps it off the network.")]
Port = Annotated[
    int | None, typer.Option(min=0, max=65535, help="The page's port.", show_default="8470, or the next that is free")
]


def parse_call_config(weapon: Weapon, language: Language, confidence: float | None, lm: str | None) -> CallConfig:
    from fera_live.analysis.referee.config import CallConfig

    if confidence is not None and not 0 <= confidence <= 1:
        raise InputError(f"--confidence: must be from 0 to 1, as in 0.85, not {confidence:g}")
    if lm is None or lm.lower() == "none":
        return CallConfig(weapon, language, confidence, "student" if lm is None else "none")
    from fera_live.core.huggingface import fetch_model, require_transformers

    require_transformers("--lm", "lm")
    return CallConfig(weapon, language, confidence, fetch_model(lm, "--lm"))


def apply_fitted_model(call_config: CallConfig, store_directory: Path | None) -> CallConfig:
    """Add the priority model that `learn` adopted in that store. If it is unreadable, warn and use the shipped one."""
    from fera_live.history.store.model_registry import ModelRegistry

    try:
        fitted_model = ModelRegistry(get_store_directory(store_directory), call_config.weapon).load_priority_model()
    except ReportedError as error:
        print_error(f"{error}; using the shipped weighing. {UNDO_HINT}")
        return call_config
    return call_config._replace(priority_params=fitted_model.params if fitted_model else None)


def find_reviewer(reviewer_path: Path | None, store_directory: Path | None, weapon: Weapon) -> Path | None:
    """Return `reviewer_path`, or else the reviewer that `learn` adopted in that store, if any."""
    from fera_live.history.store.model_registry import REVIEWER_FILE, ModelRegistry

    return reviewer_path or ModelRegistry(get_store_directory(store_directory), weapon).get_latest_path(REVIEWER_FILE)


def apply_reviewer(call_config: CallConfig, store_directory: Path | None, reviewer_path: Path | None) -> CallConfig:
    """Add the result of `find_reviewer`. An unusable `reviewer_path` is an error, an unusable adopted one a warning."""
    from fera_live.core.huggingface import require_transformers

    path = find_reviewer(reviewer_path, store_directory, call_config.weapon)
    if not path:
        return call_config
    from fera_live.learning.reviewer.metadata import read_metadata

    try:
        require_transformers(f"{path}:", "review")
        sport = read_metadata(path).config.sport_name
        if sport != "fencing":
            raise InputError(f"{path}: reviews {sport}, not fencing")
    except ReportedError as error:
        if reviewer_path:
            raise
        print_error(f"{error}; so there are no second opinions. {UNDO_HINT}")
        return call_config
    return call_config._replace(reviewer_path=path.absolute())


def build_preset(name: str, backbone: str | None, **changes: int | None) -> ReviewerPreset:
    from msgspec.structs import replace

    from fera_live.learning.reviewer.config import PRESETS

    overrides = {"appearance": backbone, "motion": backbone, **changes}
    return replace(PRESETS[name], **{field: value for field, value in overrides.items() if value})


def get_store_directory(directory: Path | None) -> Path:
    from platformdirs import user_data_path

    return directory or user_data_path("fera-live", appauthor=False)


def parse_touch_options(lamps: Path | None, touches: list[str] | None) -> tuple[LampRegions, tuple[Touch, ...]]:
    from fera_live.formats.lamp_regions import read_lamp_regions
    from fera_live.formats.touch_option import parse_touches

    return read_lamp_regions(lamps) if lamps else {}, parse_touches(touches or [])


def parse_box_option(text: str) -> str | Path:
    """Return `text` if it is the address of a box that can be opened now, or the path of a valid box recording."""
    from fera_live.core.box_address import may_contain_password, parse_box_address
    from fera_live.sources.scoring_box.recording import read_recording
    from fera_live.sources.scoring_box.transports import read_chunks

    try:
        address = parse_box_address(text)
    except ValueError as error:
        if not Path(text).is_file():
            shown_text = "the address" if may_contain_password(text) else text
            raise InputError(f"{shown_text}: is neither a recording of a box nor a box's name: {error}") from error
        deque(read_recording(Path(text))[1], maxlen=0)  # validates every line
        return Path(text)
    with contextlib.closing(read_chunks(address)) as chunks:
        next(chunks)
    return text


def parse_source(text: str, touches: tuple[Touch, ...] = (), slow_motion: float | None = None) -> Source:
    """Return a stream's URL, a webcam index or a video's path. `touches`, in player time, must be within the video."""
    scheme, is_url, remainder = text.partition("://")
    if is_url:
        if scheme.lower() not in STREAM_SCHEMES:
            raise InputError(f"{redact_url(text)}: a stream must be one of {', '.join(STREAM_SCHEMES)}")
        return f"{scheme.lower()}://{remainder}"
    if text.isdecimal() and len(text) <= 3:
        return int(text)
    from fera_live.formats.touch_option import check_touch_spacing, check_touches_in_range
    from fera_live.sources.camera.recording import VideoPath, read_player_clock
    from fera_live.sources.camera.video_reader import VideoReader, check_decodable

    # Validated here, so that an invalid file fails before models are downloaded and workers are spawned.
    factor = slow_motion or read_player_clock(Path(text)).slow_motion
    path = VideoPath(text, slow_motion=factor)
    check_decodable(path)
    if touches:
        check_touch_spacing(touches, factor)
        with contextlib.closing(VideoReader(path)) as video:
            check_touches_in_range(touches, path, video.duration_s * factor or math.inf)
    return path


def parse_certificate_fingerprint(text: str | None, stream: Source | None) -> str | None:
    from fera_live.sources.camera.tls import parse_fingerprint, uses_tls

    if text is not None and not (isinstance(stream, str) and uses_tls(stream)):
        raise InputError("--trust-certificate: applies only to a --source that starts with https:// or rtsps://")
    return None if text is None else parse_fingerprint(text)
