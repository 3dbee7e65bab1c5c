"""The standard streams of a live command. It prints from the supervisor's thread, so no write may block or raise."""

import contextlib
import sys
from collections.abc import Iterator
from typing import TextIO, cast

from fera_live.cli.output import print_error
from fera_live.core.log import configure_logging
from fera_live.runtime.live.background_stream import BackgroundStream

DRAIN_TIMEOUT_S = 2.0


class LiveConsole:
    def __init__(self) -> None:
        self.stdout = BackgroundStream(sys.stdout)
        self.stderr = BackgroundStream(sys.stderr)
        self.is_interrupted = False  # stopped by a signal, so the exit does not wait for a blocked reader

    def drain_streams(self) -> None:
        timeout_s = 0 if self.is_interrupted else None
        if not self.stdout.drain_queue(DRAIN_TIMEOUT_S):
            outcome = "some calls were not printed" if self.is_interrupted else "waiting for it to be read, or Ctrl-C"
            print_error(f"standard output is blocked; {outcome}")
            self.stdout.drain_queue(timeout_s)
        if self.stdout.error:
            print_error(f"standard output failed ({self.stdout.error.strerror}); some calls were not printed")
        self.stderr.drain_queue(DRAIN_TIMEOUT_S if self.is_interrupted else None)


@contextlib.contextmanager
def open_console() -> Iterator[LiveConsole]:
    """Redirect stderr and the log to a `LiveConsole`, and drain its queues on exit."""
    console = LiveConsole()
    with contextlib.ExitStack() as stack:
        stack.callback(configure_logging)
        stack.enter_context(contextlib.redirect_stderr(cast(TextIO, console.stderr)))
        configure_logging()
        stack.callback(console.drain_streams)
        yield console
