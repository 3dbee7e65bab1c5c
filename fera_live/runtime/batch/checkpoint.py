"""Caches each recording's result until its batch completes, so that repeating an interrupted command resumes it."""

import contextlib
import hashlib
import logging
from pathlib import Path

import msgspec

from fera_live import __version__
from fera_live.analysis.model_selection.paths import resolve_move_model
from fera_live.analysis.model_selection.selection import InferenceConfig
from fera_live.core.errors import StorageError
from fera_live.core.files import get_cache_directory, get_file_fingerprint, write_atomically
from fera_live.history.store.database import Store
from fera_live.history.store.run_queries import has_touch
from fera_live.runtime.batch.chapters import ChapterNames
from fera_live.runtime.batch.job import AnalysisJob, JobResult

log = logging.getLogger(__name__)


class BatchCheckpoint:
    """One JSON file per recording, keyed by the program's version, the options, the models and the input files."""

    def __init__(self, job: AnalysisJob, inference_config: InferenceConfig | None) -> None:
        model_paths = resolve_move_model(job.analyzer.models), *(inference_config[:2] if inference_config else ())
        model_fingerprints = [get_file_fingerprint(path) for path in model_paths]
        self._settings = __version__, job[1:], model_fingerprints, inference_config and inference_config.backend
        self._store_directory = job.store_directory
        self._is_writable = True

    def load_result(self, names: ChapterNames) -> JobResult | None:
        """Return the cached result, or None if there is none or the store no longer has all its touches."""
        path = self._get_path(names)
        if not path.is_file():
            return None
        result = msgspec.json.decode(path.read_bytes(), type=JobResult)
        if self._store_directory and result.calls:
            with Store(self._store_directory) as store:
                if not all(has_touch(store, bout, call.id) for call, _, bout in result.calls):
                    return None
        return result

    def save_result(self, names: ChapterNames, result: JobResult) -> None:
        try:
            if self._is_writable and not result.error_message:
                write_atomically(self._get_path(names), msgspec.json.encode(result))
        except StorageError as error:
            self._is_writable = False
            log.warning("%s, so this batch cannot be resumed", error)

    def delete_results(self, recordings: list[ChapterNames]) -> None:
        for names in recordings:
            with contextlib.suppress(OSError):
                self._get_path(names).unlink()

    def _get_path(self, names: ChapterNames) -> Path:
        key = ascii((self._settings, [get_file_fingerprint(Path(name)) for name in names]))
        return get_cache_directory("batches") / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"
