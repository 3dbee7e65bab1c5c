"""`demo` and `run`: start a live session and print its calls."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from fera_live.cli import options
from fera_live.cli.output import format_call, format_shadow_report, print_status, print_urls
from fera_live.core.errors import InputError

if TYPE_CHECKING:
    from fera_live.bus.messages import Call
    from fera_live.cli.console import LiveConsole
    from fera_live.runtime.live.session import LiveSession
    from fera_live.sources.camera.recording import PlayerClock

DEMO_SEED = 7


def run_demo(
    weapon: options.WeaponOption = "foil",
    language: options.LanguageOption = "en",
    confidence: options.Confidence = None,
    lm: options.LanguageModel = None,
    models: options.Models = None,
    browser: options.Browser = True,
    duration: options.Duration = None,
    speed: options.Speed = 1.0,
    host: options.Host = "0.0.0.0",
    port: options.Port = None,
    jsonl: options.Jsonl = False,
    simulated_poses: Annotated[
        bool, typer.Option("--simulated-poses", help="Skip the detector and the pose model, as a high --speed needs.")
    ] = False,
) -> None:
    """Referee a simulated bout through the live processes. Needs no camera, network or data."""
    from fera_live.cli.console import open_console
    from fera_live.core.piste_profile import Profile
    from fera_live.runtime.live.session import open_session
    from fera_live.runtime.live.settings import LiveSettings, SimulatedSource
    from fera_live.sources.simulator.render import LAMP_REGIONS

    call_config = options.parse_call_config(weapon, language, confidence, lm)
    profile = Profile(lamps=LAMP_REGIONS)
    settings = LiveSettings(
        SimulatedSource(DEMO_SEED),
        profile,
        models=models,
        is_demo=True,
        simulated_poses=simulated_poses,
        call_config=call_config,
        speed=speed,
    )
    with open_console() as console, open_session(settings, host, port) as session:
        description = "Its poses come from the simulator" if simulated_poses else "Its video is rendered"
        print_status(f"A simulated bout. {description}; the rest is the real thing.")
        _print_session(session, console, "demo", browser, duration, jsonl)


def run_live(
    source: Annotated[
        str | None,
        typer.Option(
            metavar="0|FILE|URL",
            help="A webcam's number, a video or a stream.",
            show_default="the profile's webcam",
            envvar="FERA_LIVE_SOURCE",
        ),
    ] = None,
    profile: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.toml", help="The piste's set-up, which the page saves.", show_default="in your config folder"
        ),
    ] = None,
    weapon: options.WeaponOption = "foil",
    language: options.LanguageOption = "en",
    confidence: options.Confidence = None,
    lm: options.LanguageModel = None,
    box: Annotated[
        str | None,
        typer.Option(
            "--box",
            metavar="PROTOCOL:PORT",
            help="favero:PORT, fpa:PORT, skewered:PORT, cyrano[:PISTE], openpiste:PISTE, or a recording.",
        ),
    ] = None,
    camera_delay: options.CameraDelay = None,
    slow_motion: options.SlowMotion = None,
    trust_certificate: options.TrustCertificate = None,
    lamps: options.LampsOption = None,
    buzzer: options.BuzzerOption = None,
    touch: options.Touches = None,
    models: options.Models = None,
    reviewer: options.Reviewer = None,
    shadow: Annotated[bool, typer.Option("--shadow", help="Record the suggestions, and do not show them.")] = False,
    store: options.StoreOption = None,
    browser: options.Browser = True,
    duration: options.Duration = None,
    speed: options.Speed = 1.0,
    host: options.Host = "0.0.0.0",
    port: options.Port = None,
    jsonl: options.Jsonl = False,
) -> None:
    """Referee live: lamps, call and replay go to the tablet after every touch."""
    from fera_live.cli.console import open_console
    from fera_live.cli.profiles import apply_overrides, open_profile
    from fera_live.history.store.recovery.rebuild import check_and_back_up_store
    from fera_live.runtime.buzzer_touches import add_buzzer_touches
    from fera_live.runtime.live.session import open_session
    from fera_live.runtime.live.settings import LiveSettings
    from fera_live.sources.camera.recording import read_player_clock
    from fera_live.sources.camera.urls import redact_url

    regions, touches = options.parse_touch_options(lamps, touch)
    frame_source = None if source is None else options.parse_source(source, touches, slow_motion)
    if slow_motion and not isinstance(frame_source, Path):
        raise InputError("--slow-motion: applies only to a video file")
    clock = read_player_clock(frame_source) if isinstance(frame_source, Path) else None
    if clock:
        touches = clock.to_real_touches(touches)
        buzzer = buzzer and clock.to_real_time(buzzer)
    touches = add_buzzer_touches(frame_source, buzzer, regions, touches)
    fingerprint = options.parse_certificate_fingerprint(trust_certificate, frame_source)
    if speed != 1 and not isinstance(frame_source, Path):
        raise InputError("--speed: applies only to a video file")
    store_directory = options.get_store_directory(store)
    call_config = options.parse_call_config(weapon, language, confidence, lm)._replace(shadow_mode=shadow)
    call_config = options.apply_fitted_model(call_config, store)
    call_config = options.apply_reviewer(call_config, store, reviewer)
    settings = LiveSettings(
        frame_source,
        models=models,
        touches=touches,
        call_config=call_config,
        speed=speed,
        store=store_directory,
        certificate_fingerprint=fingerprint,
    )
    with contextlib.ExitStack() as stack:
        console = stack.enter_context(open_console())
        stack.enter_context(check_and_back_up_store(store_directory))
        settings = stack.enter_context(open_profile(settings, profile))
        settings = apply_overrides(settings, regions, box and options.parse_box_option(box), camera_delay)
        session = stack.enter_context(open_session(settings, host, port))
        print_status(f"The piste's profile is {settings.profile_file}, and the history is in {settings.store}")
        if call_config.priority_params:
            print_status("Calls are weighed as `fera-live learn` fitted them to your referees.")
        if call_config.reviewer_path:
            print_status(f"Second opinions come from {call_config.reviewer_path}")
        if not (settings.profile.lamps or settings.profile.box or settings.profile.buzzer or box or touches):
            print_status(
                "Until the set-up page has a box, lamps or a buzzer, touches come from the page's keys and buttons."
            )
        name = redact_url(frame_source) if isinstance(frame_source, str) else source or str(settings.profile.camera)
        _print_session(session, console, name, browser, duration, jsonl, is_quiet=shadow and not jsonl, clock=clock)
    if shadow:
        from fera_live.history.store.database import Store
        from fera_live.history.store.queries import compute_shadow_agreement

        with Store(store_directory) as database:
            print_status(format_shadow_report(compute_shadow_agreement(database, weapon)))


def _print_session(
    session: LiveSession,
    console: LiveConsole,
    source: str,
    browser: bool,
    duration: float | None,
    jsonl: bool,
    is_quiet: bool = False,
    clock: PlayerClock | None = None,
) -> None:
    if session.is_stopping:
        console.is_interrupted = True
        return
    access = session.access
    print_urls(access.list_urls(access.referee_token), access.list_urls(access.audience_token), browser)
    if session.inference_config:
        print_status(session.inference_config.description)
    session.wait_until_ready()
    if not session.is_stopping:
        print_status("Ready.")
    if session.start_s:
        print_status("The run that was killed is resumed, just after its last touch.")
    for call in _receive_calls(session, duration):
        # JSON lines are machine-readable output, so they always contain the complete call.
        if not jsonl and session.call_revisions.is_hidden_from_trainee(call):
            call = replace(call, call="The call is hidden in trainee mode.", articles=(), review=False)
        if not is_quiet:
            console.stdout.write(format_call(source, clock.locate_call(call)[1] if clock else call, jsonl) + "\n")
    console.is_interrupted = session.is_interrupted
    dropped_counts = [f"{count} by {name}" for name, count in session.dropped_counts.items() if count]
    if dropped_counts:
        print_status(f"Frames dropped to keep up: {', '.join(dropped_counts)}")


def _receive_calls(session: LiveSession, duration: float | None) -> Iterator[Call]:
    from fera_live.bus.messages import Call, SourceFinished, merge_explanations

    for message in merge_explanations(session.receive_messages(duration)):
        if isinstance(message, Call):
            yield from session.call_revisions.add_call(message)
        elif isinstance(message, SourceFinished) and duration is None:
            print_status("The recording has ended. The page is served until it is closed, or until Ctrl-C.")
        yield from session.call_revisions.poll_corrections()
    yield from session.call_revisions.poll_corrections(is_final=True)
