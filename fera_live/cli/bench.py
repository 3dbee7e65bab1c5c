"""`bench`: measures the live pipeline on this machine."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from fera_live.cli import options
from fera_live.cli.live import DEMO_SEED
from fera_live.cli.output import print_status
from fera_live.formats.figure import check_figure_path


def run_benchmark(
    source: Annotated[
        str | None,
        typer.Option(metavar="0|FILE|URL", help="What to time it on.", show_default="a rendered bout, 720p at 30 fps"),
    ] = None,
    trust_certificate: options.TrustCertificate = None,
    lamps: options.LampsOption = None,
    models: options.Models = None,
    duration: Annotated[float, typer.Option(min=2, metavar="SECONDS", help="How long to measure.")] = 20,
    plot: Annotated[Path | None, typer.Option(metavar="OUT.png", help="Also draw it, as PNG, SVG or PDF.")] = None,
    as_json: options.Json = False,
) -> None:
    """Measure this machine's frame rate and latency, stage by stage."""
    from fera_live.core.piste_profile import Profile
    from fera_live.runtime.live.bench import BENCHMARK_MESSAGE_TYPES, measure_session
    from fera_live.runtime.live.bench_report import plot_benchmark, print_benchmark
    from fera_live.runtime.live.session import open_session
    from fera_live.runtime.live.settings import LiveSettings, SimulatedSource
    from fera_live.sources.simulator.render import LAMP_REGIONS

    if plot:
        check_figure_path(plot)
    regions, _ = options.parse_touch_options(lamps, None)
    frame_source = options.parse_source(source) if source else SimulatedSource(DEMO_SEED)
    profile = Profile(
        camera=frame_source if isinstance(frame_source, int) else 0, lamps=regions if source else LAMP_REGIONS
    )
    fingerprint = options.parse_certificate_fingerprint(trust_certificate, frame_source)
    settings = LiveSettings(frame_source, profile, models=models, certificate_fingerprint=fingerprint)
    with open_session(settings, "127.0.0.1", 0, BENCHMARK_MESSAGE_TYPES) as session:
        print_status(f"Measuring the live processes, with recording and a page attached, for up to {duration:g} s.")
        result = measure_session(session, duration)
    if as_json:
        typer.echo(msgspec.json.encode(result).decode())
    else:
        print_benchmark(result)
    if plot:
        plot_benchmark(result, plot)
