"""A non-blocking wrapper for stdout or stderr, so that a slow or closed reader cannot stall or end a live process."""

import io
import os
import threading
import time
from queue import SimpleQueue
from typing import TextIO

RETRY_DELAY_S = 0.05  # for a full pipe that its creator made non-blocking


class BackgroundStream(io.TextIOBase):
    """Queues text for a writer thread. Text is kept while `stream` blocks, and dropped after a write error."""

    def __init__(self, stream: TextIO) -> None:
        self.error: OSError | None = None
        self._stream = stream
        self._queue: SimpleQueue[bytes | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._write_queued_text, daemon=True)
        self._thread.start()

    def write(self, text: str) -> int:
        if not self.error:
            self._queue.put(text.replace("\n", os.linesep).encode(self._stream.encoding, "backslashreplace"))
        return len(text)

    def drain_queue(self, timeout_s: float | None) -> bool:
        """Stop the thread once it has written the queue, and return whether it stopped within `timeout_s`."""
        self._queue.put(None)
        self._thread.join(timeout_s)
        return not self._thread.is_alive()

    def fileno(self) -> int:
        return self._stream.fileno()

    def isatty(self) -> bool:
        return self._stream.isatty()

    def _write_queued_text(self) -> None:
        try:
            # Unbuffered, since a blocked thread that holds a buffer's lock would abort the interpreter's shutdown.
            with open(self.fileno(), "wb", buffering=0, closefd=False) as file:
                for data in iter(self._queue.get, None):
                    while data:
                        written_count = file.write(data) or 0  # None from a full non-blocking pipe
                        data = data[written_count:]
                        if data:
                            time.sleep(RETRY_DELAY_S)
        except OSError as error:
            self.error = error
