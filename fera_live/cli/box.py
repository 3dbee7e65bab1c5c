"""`box`: lists serial ports, prints a scoring box's events, and records its raw bytes."""

import contextlib
import math
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fera_live.cli import options
from fera_live.cli.output import print_error, print_result, print_status
from fera_live.core.errors import InputError

if TYPE_CHECKING:
    from fera_live.core.box_address import BoxAddress

Chunk = tuple[float, bytes | None]  # (time in seconds, data); None marks a disconnection
MAX_SILENCE_S = 60  # longer than every timeout of the reader, so later idle chunks would change nothing


def monitor_box(
    name: Annotated[
        str | None, typer.Argument(metavar="[BOX]", help="As for `run --box`. With none, it lists the serial ports.")
    ] = None,
    record: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also save the raw bytes, to play back or report.")
    ] = None,
    duration: options.Duration = None,
) -> None:
    """List serial ports, or show a scoring box's lamps as they change."""
    from fera_live.core.box_address import parse_box_address
    from fera_live.sources.scoring_box import recording

    box_source = None if name is None else options.parse_box_option(name)
    if record and not isinstance(box_source, str):
        raise InputError("--record: requires a connected box, as in `fera-live box favero:COM3 --record box.jsonl`")
    if box_source is None:
        _list_ports()
    elif isinstance(box_source, Path):
        address, chunks = recording.read_recording(box_source)
        _print_events(address, _insert_idle_chunks(chunks))
    else:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with recording.open_recorder(record, box_source) if record else contextlib.nullcontext() as write:
            print_status(f"Listening to {box_source}. Ctrl-C stops.")
            address = parse_box_address(box_source)
            _print_events(address, _receive_chunks(address, math.inf if duration is None else duration, write))


def _list_ports() -> None:
    from fera_live.sources.scoring_box.transports import list_serial_ports

    ports = list_serial_ports()
    for port, description in ports.items():
        print_result(f"{port}  {description}")
    example = next(iter(ports), "PORT")
    print_status(f"Watch a box with `fera-live box favero:{example}`." if ports else "No serial port was found.")
    print_status("On a serial port: favero, fpa, skewered. On the network: cyrano, openpiste:PISTE.")


def _receive_chunks(
    address: BoxAddress, duration_s: float, write: Callable[[float, bytes], object] | None
) -> Iterator[Chunk]:
    from fera_live.sources.scoring_box.reconnect import Disconnection, read_with_reconnect
    from fera_live.sources.scoring_box.transports import read_chunks

    start_time_s = time.perf_counter()
    reported_errors = set[str]()
    for item in read_with_reconnect(lambda: read_chunks(address)):
        t = time.perf_counter() - start_time_s
        if t >= duration_s:
            return
        if isinstance(item, Disconnection):
            if str(item.error) not in reported_errors:
                print_error(f"{item.error}; trying again")
            reported_errors.add(str(item.error))
            yield t, None
            continue
        if item:
            reported_errors.clear()  # so that the next outage is reported too
            if write:
                write(t, item)
        yield t, item


def _insert_idle_chunks(chunks: Iterable[tuple[float, bytes]]) -> Iterator[Chunk]:
    """Fill gaps with empty chunks, like a live transport, since the reader's timeouts advance only on a chunk."""
    from fera_live.sources.scoring_box.transports import POLL_INTERVAL_S

    def generate_idle_chunks(start_s: float, duration_s: float) -> Iterator[Chunk]:
        return ((start_s + index * POLL_INTERVAL_S, b"") for index in range(1, int(duration_s / POLL_INTERVAL_S)))

    last_s = 0.0
    for t, data in chunks:
        yield from generate_idle_chunks(last_s, min(t - last_s, MAX_SILENCE_S))
        yield t, data
        last_s = t
    yield from generate_idle_chunks(last_s, 1)


def _print_events(address: BoxAddress, chunks: Iterable[Chunk]) -> None:
    from fera_live.cli.box_monitor import BoxMonitor

    monitor = BoxMonitor(address)
    with contextlib.suppress(KeyboardInterrupt):
        for t, data in chunks:
            for line in monitor.describe_changes(t, data):
                print_result(f"{t:9.2f} s  {line}")
    if not monitor.has_decoded_message:
        hint = (
            "check the protocol, the piste, the speed and the wiring"
            if monitor.received_byte_count
            else "check the cable or network"
        )
        raise InputError(
            f"{address.protocol}: no message was found in the {monitor.received_byte_count} bytes that came; {hint}"
        )
