"""One uploaded video: its temporary file, and the process that analyses it."""

import asyncio
import contextlib
import os
import re
import secrets
import shutil
import subprocess
import sys
import threading
import time
import unicodedata
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec
import psutil
from msgspec.structs import replace
from starlette.requests import ClientDisconnect

from fera_live.web.server.config import ServerConfig
from fera_live.web.server.subprocesses import WorkerModule, format_options, start_background_process
from fera_live.web.server.upload_types import REQUEST_FILE, UploadRequest, UploadStatus

RECEIVE_TIMEOUT_S = 60  # between chunks. A phone that leaves the network does not close its connection.
STALL_TIMEOUT_S = 5  # without a chunk, after which another upload may replace this one


def sanitize_file_name(name: str) -> str:
    stem, suffix = os.path.splitext(unicodedata.normalize("NFC", name))  # noqa: PTH122, as `name` is not a path
    return re.sub(r"[^\w ()-]", "_", stem)[:50] + suffix


class UploadJob:
    def __init__(self, config: ServerConfig, request: UploadRequest, parent_directory: Path) -> None:
        self.request = request
        self.status = UploadStatus(secrets.token_hex(8), request.name, "receiving")
        self._config = config
        self._directory = parent_directory / self.status.id
        self._video_path = self._directory / sanitize_file_name(request.name)
        self._last_activity_s = time.monotonic()
        self._is_cancelled = False
        self.is_started = False
        self._analysis: tuple[subprocess.Popen[str], threading.Thread] | None = None

    @property
    def is_active(self) -> bool:
        if self.status.state == "receiving":
            return self.is_started and time.monotonic() - self._last_activity_s < STALL_TIMEOUT_S
        return self.status.state == "analysing"

    def get_status(self) -> UploadStatus:
        if self.status.state == "receiving" and time.monotonic() - self._last_activity_s > RECEIVE_TIMEOUT_S:
            self._report_failure("disconnected")  # announced, but never sent
        return self.status

    async def receive_video(self, chunks: AsyncIterator[bytes]) -> None:
        """Write `chunks` to the temporary file, and start its analysis. A failure is reported in `status`."""
        self.is_started = True
        try:
            self._directory.mkdir(parents=True)
            with self._video_path.open("wb") as file:
                while (chunk := await self._read_chunk(chunks)) and not self._is_cancelled:
                    await asyncio.to_thread(file.write, chunk)
            if not self._is_cancelled:
                self._start_analysis()
        except ClientDisconnect, TimeoutError:
            self._report_failure("disconnected")
        except OSError as error:
            self._report_failure("failed", str(error.strerror))
        finally:
            if not self._analysis:
                self._remove_files()

    async def cancel_upload(self) -> None:
        """On return, the analysis process has exited and `status.bout` is final."""
        self._is_cancelled = True
        if self._analysis:
            process, monitor = self._analysis
            if process.poll() is None:
                with contextlib.suppress(psutil.Error):
                    for child in psutil.Process(process.pid).children(recursive=True):
                        child.kill()
                process.kill()
            await asyncio.to_thread(monitor.join)
        self._remove_files()

    async def _read_chunk(self, chunks: AsyncIterator[bytes]) -> bytes:
        self._last_activity_s = time.monotonic()
        async with asyncio.timeout(RECEIVE_TIMEOUT_S):
            return await anext(chunks, b"")

    def _start_analysis(self) -> None:
        (self._directory / REQUEST_FILE).write_bytes(msgspec.json.encode(self.request))
        call_config = self._config.call_config
        language_model = None if call_config.language_model == "student" else call_config.language_model
        arguments = [
            self._video_path.absolute(),
            self._config.store_directory.absolute(),
            call_config.weapon,
            call_config.language,
            *format_options(
                models=self._config.models_directory, confidence=call_config.min_confidence, lm=language_model
            ),
        ]
        process = start_background_process(WorkerModule.UPLOAD, arguments, sys.stderr)
        self.status = replace(self.status, state="analysing")
        monitor = threading.Thread(target=self._monitor_analysis, args=(process,), daemon=True)
        self._analysis = process, monitor
        monitor.start()

    def _monitor_analysis(self, process: subprocess.Popen[str]) -> None:
        """Read one `UploadStatus` per line of stdout. The final status is published once the files are deleted."""
        final_status = None
        with process:
            for line in process.stdout or ():
                with contextlib.suppress(msgspec.DecodeError):  # a library's output, or a line truncated by a kill
                    status = msgspec.json.decode(line, type=UploadStatus)
                    status = replace(status, id=self.status.id, name=self.status.name)
                    if status.state == "analysing":
                        self.status = status
                    else:
                        final_status = status
        self._remove_files()
        detail = f"the analysis process exited with code {process.returncode}"
        self.status = final_status or replace(self.status, state="failed", error="failed", detail=detail)

    def _report_failure(self, error: str, detail: str = "") -> None:
        self.status = replace(self.status, state="failed", error=error, detail=detail)

    def _remove_files(self) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)
