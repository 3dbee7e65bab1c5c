"""Reports a device's error once per outage, regardless of the number of retries."""

import logging
from pathlib import Path

from fera_live.bus.journal import Journal
from fera_live.bus.messages import DeviceErrorReport, DeviceRecovered, ProfileChanged, generate_id
from fera_live.core.errors import ReportedError
from fera_live.core.log import describe_exception, log_event


class DeviceErrorReporter:
    """Restores its state from the journal, because the capture process is restarted for every retry."""

    def __init__(self, journal_path: Path, process: str) -> None:
        self._journal = Journal(journal_path)
        self._process = process
        self._error_message: str | None = None  # of the current outage
        self._error_count = 0
        self._read_journal()

    def report_error(self, error: ReportedError) -> None:
        error_message = str(error)
        self._read_journal()
        if error_message != self._error_message:
            self._journal.append_message(DeviceErrorReport(error_message, self._process, revision=self._error_count))
            self._error_message = error_message
            log_event("device error: %s", describe_exception(error), level=logging.WARNING)

    def report_success(self) -> None:
        """End the current outage, if there is one. It is cheap enough to call for every frame."""
        if self._error_message is not None:
            self._journal.append_message(DeviceRecovered(generate_id(), self._process))
            self._error_message = None

    def close(self) -> None:
        self._journal.close()

    def _read_journal(self) -> None:
        for message in self._journal.read_new_messages():
            match message:
                case DeviceErrorReport(process=self._process):
                    self._error_message = message.id
                    self._error_count += 1
                # A profile change clears the error on the page, and may select a different device.
                case DeviceRecovered(process=self._process) | ProfileChanged():
                    self._error_message = None
