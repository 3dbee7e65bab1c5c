"""Endpoints that receive a video from the upload page, and report or cancel its analysis."""

import asyncio
import shutil
from collections.abc import Callable

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from fera_live.core.errors import InputError, StorageError
from fera_live.formats.file_types import VIDEO_SUFFIXES
from fera_live.history.store.clip_retention import MIN_FREE_BYTES
from fera_live.history.store.database import Store
from fera_live.history.store.queries import has_bout, read_bout
from fera_live.history.store.video_bouts import delete_unedited_bout, find_video_bout
from fera_live.web.assets import load_translations
from fera_live.web.server.config import ServerConfig
from fera_live.web.server.responses import create_json_response, read_body
from fera_live.web.server.upload_job import UploadJob, sanitize_file_name
from fera_live.web.server.upload_types import UploadRequest, UploadStatus

MAX_UPLOAD_BYTES = 8 * 10**9  # over half an hour from a phone at 1080p


class UploadEndpoints:
    """Handles one video at a time. A POST announces it, so that it can be rejected before the PUT sends any data."""

    def __init__(self, config: ServerConfig) -> None:
        self._config = config
        self._directory = config.temp_directory / "uploads"
        self._job: UploadJob | None = None
        self._lock = asyncio.Lock()  # held while `_job` is replaced
        shutil.rmtree(self._directory, ignore_errors=True)  # left by a server that crashed earlier in this run

    def create_routes(self) -> list[BaseRoute]:
        return [
            Route("/upload", self._get_status),
            Route("/upload", self._create_upload, methods=["POST"]),
            Route("/upload", self._receive_video, methods=["PUT"]),
            Route("/upload", self._cancel_upload, methods=["DELETE"]),
        ]

    async def _get_status(self, _: Request) -> Response:
        async with self._lock:
            await self._discard_job_of_deleted_bout()
            return create_json_response(self._job.get_status() if self._job else UploadStatus())

    async def _create_upload(self, request: Request) -> Response:
        """Respond with the new upload's `id`, or with the bout that the video would duplicate."""
        upload = msgspec.json.decode(await read_body(request), type=UploadRequest)
        if not upload.name.lower().endswith(VIDEO_SUFFIXES):
            raise InputError(self._format_error("suffix", name=upload.name, suffixes=", ".join(VIDEO_SUFFIXES)))
        if upload.size > MAX_UPLOAD_BYTES:
            raise InputError(self._format_error("too_large", name=upload.name, gigabytes=MAX_UPLOAD_BYTES // 10**9))
        async with self._lock:
            await self._discard_job_of_deleted_bout()
            if self._job and self._job.is_active:
                raise InputError(self._format_error("busy", name=self._job.request.name))
            if not upload.allows_duplicate:
                bout_id = await self._call_store(find_video_bout, sanitize_file_name(upload.name), upload.size)
                if bout_id:
                    return create_json_response({"duplicate": await self._call_store(read_bout, bout_id, 0)})
            await self._discard_job()
            if upload.size > shutil.disk_usage(self._config.temp_directory).free - MIN_FREE_BYTES:
                raise StorageError(self._format_error("disk_full", name=upload.name))
            self._job = UploadJob(self._config, upload, self._directory)
            return create_json_response({"id": self._job.status.id})

    async def _receive_video(self, request: Request) -> Response:
        job = self._find_job(request)
        if not job or job.is_started or request.headers.get("content-length") != str(job.request.size):
            raise InputError(self._format_error("unannounced"))
        await job.receive_video(request.stream())
        return create_json_response(None)

    async def _cancel_upload(self, request: Request) -> Response:
        """Cancel the upload, and delete its bout unless the analysis has ended or the referee has edited it."""
        async with self._lock:
            job = self._find_job(request)
            if job and job.status.state in ("receiving", "analysing"):
                await self._discard_job()
                if job.status.bout:
                    await self._call_store(delete_unedited_bout, job.status.bout)
        return create_json_response(None)

    def _find_job(self, request: Request) -> UploadJob | None:
        """Match by id, so that a stale page cannot act on a later upload."""
        return self._job if self._job and self._job.status.id == request.query_params.get("id") else None

    async def _discard_job(self) -> None:
        if job := self._job:
            self._job = None
            await job.cancel_upload()

    async def _discard_job_of_deleted_bout(self) -> None:
        bout_id = self._job.status.bout if self._job else None
        if bout_id and not await self._call_store(lambda store: has_bout(store.connection, bout_id)):
            await self._discard_job()

    async def _call_store[Result, *Arguments](
        self, function: Callable[[Store, *Arguments], Result], *arguments: *Arguments
    ) -> Result:
        """Call `function` with the history and `arguments`, on a worker thread."""

        def run_query() -> Result:
            with Store(self._config.store_directory) as store:
                return function(store, *arguments)

        return await run_in_threadpool(run_query)

    def _format_error(self, key: str, **values: object) -> str:
        """Return the `upload.error` translation `key`, with `values` in its placeholders."""
        return load_translations(self._config.call_config.language)["upload"]["error"][key].format(**values)
