"""Responses that deliver an export as a file download."""

import re
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path

from msgspec import Struct, field
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response

from fera_live.core.errors import InputError
from fera_live.history.store.database import Store
from fera_live.history.store.queries import read_bout, read_touch_row
from fera_live.history.store.records import BoutRecord, NotFoundError
from fera_live.web.export.csv_export import export_csv
from fera_live.web.server.config import ServerConfig
from fera_live.web.server.subprocesses import WorkerModule, start_background_process


class ExportQuery(Struct):
    skeletons: bool = True
    full_clip: bool = field(name="whole", default=False)


def find_clip(store: Store, touch_row: sqlite3.Row) -> Path:
    """Return the path of the touch's clip. Raise `NotFoundError` if it is not yet written, or has been deleted."""
    path = store.get_clip_path(touch_row["run"], touch_row["id_in_run"])
    if not path.is_file():
        raise NotFoundError
    return path


def export_bout_csv(store: Store, bout_id: int) -> Response:
    bout = read_bout(store, bout_id)
    directory = tempfile.TemporaryDirectory()
    path = Path(directory.name, "bout.csv")
    path.write_text(export_csv(store, bout), "utf-8-sig", newline="")
    is_incomplete = bout.video and (bout.video.is_damaged or not bout.video.is_complete)
    return _create_download(path, bout, "-incomplete" if is_incomplete else "", directory)


def export_touch_mp4(config: ServerConfig, store: Store, touch_id: int, query: ExportQuery) -> Response:
    """Render the touch's clip with its overlay in a low-priority process, and block until that exits."""
    row = read_touch_row(store, touch_id)
    find_clip(store, row)
    directory = tempfile.TemporaryDirectory(dir=config.temp_directory)
    path = Path(directory.name, "touch.mp4")
    flags = ["--skeletons"] * query.skeletons + ["--full-clip"] * query.full_clip
    arguments = [config.store_directory, touch_id, path, config.call_config.language, *flags]
    with start_background_process(WorkerModule.MP4_EXPORT, arguments, subprocess.PIPE) as process:
        _, stderr = process.communicate()
    if process.returncode:
        last_line = stderr.strip().rpartition("\n")[2]
        raise InputError(f"the clip cannot be exported ({last_line})")
    return _create_download(path, read_bout(store, row["bout"], 0), f"-touch-{row['number']}", directory)


def _create_download(
    path: Path, bout: BoutRecord, stem_suffix: str, directory: tempfile.TemporaryDirectory[str]
) -> Response:
    """Send `path`, then delete `directory`. The file name has at most 24 word characters of each fencer's name."""
    names = ("-".join(re.findall(r"\w+", name))[:24].strip("-") for name in (bout.details.left, bout.details.right))
    stem = "-".join(filter(None, [time.strftime("%Y-%m-%d-%H%M", time.localtime(bout.started)), *names]))
    return FileResponse(
        path, filename=f"{stem}{stem_suffix}{path.suffix}", background=BackgroundTask(directory.cleanup)
    )
