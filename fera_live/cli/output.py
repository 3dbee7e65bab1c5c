"""Terminal output. Results go to stdout; status, errors and progress bars go to stderr."""

import contextlib
import json
import logging
import os
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import msgspec
import typer

from fera_live.core.errors import ReportedError
from fera_live.core.fencing import Timeline
from fera_live.core.log import describe_exception, log_event

if TYPE_CHECKING:
    from rich.progress import Progress

    from fera_live.bus.messages import Call
    from fera_live.history.store.records import ShadowAgreement
    from fera_live.learning.evaluation.calls import CoveragePoint

CONFIDENCE_THRESHOLDS = (0.9, 0.8, 0.7, 0.6, 0.5, 0.0)


def print_status(text: str) -> None:
    sys.stderr.write(f"{text}\n")  # a single write, since another thread may be writing calls to the same pipe


def print_result(text: str) -> None:
    # On a terminal, Rich replaces sys.stdout to print above the progress bar, which typer.echo would bypass.
    # Otherwise sys.__stdout__ is used, because sys.stdout may be redirected to keep a library's output out of results.
    print(text, file=sys.stdout if os.isatty(1) else sys.__stdout__, flush=True)


def print_error(text: str) -> None:
    print_status(f"fera-live: {' '.join(text.splitlines())}")


class ErrorCollector:
    """Lets a command continue after an invalid input. Prints each distinct error once, and exits with 2 at the end."""

    def __enter__(self) -> Self:
        self._error_messages: set[str] = set()
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        if self._error_messages and not exception_type:
            raise typer.Exit(2)

    @contextlib.contextmanager
    def collect_errors(self) -> Iterator[None]:
        try:
            yield
        except ReportedError as error:
            if str(error) not in self._error_messages:
                print_error(str(error))
                log_event("an input failed: %s", describe_exception(error), level=logging.ERROR)
            self._error_messages.add(str(error))


def print_call(source: str, call: Call, jsonl: bool, **extra_fields: object) -> None:
    print_result(format_call(source, call, jsonl, **extra_fields))


def format_call(source: str, call: Call, jsonl: bool, **extra_fields: object) -> str:
    if jsonl:
        return json.dumps({"source": source, **msgspec.to_builtins(call), **extra_fields})
    lamps = ", ".join(f"{side} {lamp.replace('_', ' ')}" for side, lamp in call.lamps.items() if lamp != "none")
    flag = "  (review)" if call.review else ""
    return f"{source}  {call.time_s:.2f} s  [{lamps}]  {call.call}  {', '.join(call.articles)}{flag}"


def print_moves(source: str, recognised: Timeline, jsonl: bool) -> None:
    from fera_live.analysis.moves.merging import group_by_lane, merge_lanes

    timeline = {side: merge_lanes(segments) for side, segments in recognised.items()}
    if jsonl:
        lanes = {
            side: [segment for lane in group_by_lane(segments) for segment in lane]
            for side, segments in recognised.items()
        }
        print_result(json.dumps(msgspec.to_builtins({"source": source, **timeline, "lanes": lanes})))
        return
    print_result(source)
    for side, segments in timeline.items():
        print_result(f"  {side}" if segments else f"  {side}: no moves")
        for segment in segments:
            moves = " + ".join(segment.moves).replace("_", " ")
            times = f"{segment.start_s:8.2f} to {segment.end_s:.2f} s"
            print_result(f"  {times}  {moves} (blade {segment.blade}, {segment.confidence:.0%})")


def format_shadow_report(shadow: ShadowAgreement) -> str:
    return (
        f"In shadow mode, two-lamp touches decided: {shadow.touches}. It had a suggestion for {shadow.suggested}, "
        f"and the referee decided {shadow.agreed} of those the same way."
    )


def format_coverage_table(curve: list[CoveragePoint], heading: str) -> list[str]:
    lines = [f"{heading:>12}{'called':>9}{'right':>8}"]
    for threshold in CONFIDENCE_THRESHOLDS:
        if points := [point for point in curve if point.min_confidence >= threshold]:
            lines.append(f"{threshold:12.1f}{points[-1].coverage:9.0%}{points[-1].agreement:8.0%}")
    return lines


def format_confusion_matrix(confusion: Mapping[Any, Mapping[Any, int]]) -> list[str]:
    rows = [("label / lean", *confusion), *((label, *row.values()) for label, row in confusion.items())]
    label_width = max(len(str(row[0])) for row in rows)
    cell_width = 2 + max(map(len, confusion))
    return [f"{label:{label_width}}" + "".join(f"{cell:>{cell_width}}" for cell in cells) for label, *cells in rows]


def print_urls(urls: list[str], audience_urls: list[str], should_open_browser: bool) -> None:
    """Print the page's URLs, with a QR code on a terminal. The first URL of each list is the loopback one."""
    import segno

    local_url, *network_urls = urls
    if network_urls and sys.stderr.isatty():
        segno.make(network_urls[0]).terminal(sys.stderr, compact=True)
    for url in audience_urls[1:2] or audience_urls:
        print_status(f"For an audience: {url}")
    for url in network_urls:
        print_status(f"On a tablet:     {url}")
    print_status(f"On this machine: {local_url}")
    if should_open_browser:
        # On a thread, since a text-mode browser blocks until it is closed.
        threading.Thread(target=webbrowser.open, args=(local_url,), daemon=True).start()


def create_progress() -> Progress:
    """Return a progress display on stderr, which is disabled unless that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    return Progress(
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )


def add_video_task(progress: Progress) -> Callable[[float, float], None]:
    """Add a bar that is hidden until its first update, and return its update function of (done_s, total_s)."""
    task = progress.add_task("Reading video", visible=False)
    return lambda done_s, total_s: progress.update(task, completed=done_s, total=total_s, visible=True)
