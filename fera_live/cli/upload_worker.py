"""Runs the job of `analyze --save` on an uploaded video. The server spawns it, and reads an `UploadStatus` per line."""

import logging
import os
from pathlib import Path
from typing import Any

import msgspec
import typer
from msgspec.structs import replace

from fera_live.analysis.referee.config import CallConfig
from fera_live.bus.messages import Touch
from fera_live.cli import options
from fera_live.cli.output import print_error, print_result
from fera_live.core.errors import InputError, ReportedError
from fera_live.core.fencing import Language, Weapon
from fera_live.core.process import initialize_child_process
from fera_live.runtime.batch.job import AnalysisJob
from fera_live.runtime.offline import RecordingAnalyzer
from fera_live.sources.camera.recording import VideoPath, read_player_clock
from fera_live.web.server.upload_types import REQUEST_FILE, UploadRequest, UploadStatus


class StatusReporter(logging.Handler):
    """Prints the status whenever it changes. A log record with a `notice` attribute adds that notice."""

    def __init__(self) -> None:
        super().__init__()
        self.status = UploadStatus(state="analysing")

    def update_status(self, **fields: Any) -> None:
        status = replace(self.status, **fields)
        if status != self.status:
            self.status = status
            print_result(msgspec.json.encode(status).decode())

    def emit(self, record: logging.LogRecord) -> None:
        if notice := getattr(record, "notice", None):
            self.update_status(notices=(*self.status.notices, notice))


def analyze_upload(
    video: Path, store: Path, call_config: CallConfig, models: Path | None, reporter: StatusReporter
) -> None:
    request = msgspec.json.decode(video.with_name(REQUEST_FILE).read_bytes(), type=UploadRequest)
    try:
        read_player_clock(VideoPath(video, slow_motion=request.slow_motion))
    except ReportedError as error:
        raise InputError(str(error), "unreadable") from error
    touches = tuple(
        Touch.from_hits({side: (lamp, round(touch.time_s, 3)) for side, lamp in touch.lamps.items()})
        for touch in sorted(request.touches, key=lambda touch: touch.time_s)
    )
    analyzer = RecordingAnalyzer(
        models,
        on_progress=lambda done_s, total_s: reporter.update_status(
            fraction=round(done_s / total_s, 2) if total_s else 0.0
        ),
        on_bout_opened=lambda bout, touch_count: reporter.update_status(
            bout=bout, touch_count=touch_count, fraction=0.0
        ),
    )
    job = AnalysisJob(
        analyzer,
        call_config,
        request.lamps,
        touches,
        request.buzzer_s,
        store,
        request.camera_delay_s,
        request.slow_motion,
    )
    for analysed_count, _ in enumerate(job.analyze_recording((str(video),)), 1):
        reporter.update_status(analysed_count=analysed_count)
    if not reporter.status.bout:
        raise InputError(f"{video}: no touch was found", "no_touches")


def main(
    video: Path,
    store: Path,
    weapon: Weapon,
    language: Language,
    models: Path | None = None,
    confidence: float | None = None,
    lm: str | None = None,
) -> None:
    initialize_child_process("upload")
    reporter = StatusReporter()
    logging.getLogger("fera_live").addHandler(reporter)
    try:
        call_config = options.apply_fitted_model(options.parse_call_config(weapon, language, confidence, lm), store)
        analyze_upload(video, store, call_config, models, reporter)
    except ReportedError as error:
        message = str(error).replace(f"{video.parent}{os.sep}", "")
        print_error(message)
        detail = message if error.code in (None, "unreadable") else ""
        reporter.update_status(state="failed", error=error.code or "failed", detail=detail)
    else:
        reporter.update_status(state="done")


if __name__ == "__main__":
    typer.run(main)
