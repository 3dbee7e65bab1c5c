"""Runs a job over a batch of recordings, resuming from its checkpoint."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

from fera_live.analysis.model_selection.machine import GPU_BACKENDS
from fera_live.formats.file_types import is_video
from fera_live.runtime.batch import workers
from fera_live.runtime.batch.chapters import ChapterNames
from fera_live.runtime.batch.checkpoint import BatchCheckpoint
from fera_live.runtime.batch.job import AnalysisJob, JobResult

log = logging.getLogger(__name__)


def run_batch(
    job: AnalysisJob, recordings: list[ChapterNames], worker_count: int, ray_address: str | None
) -> Iterator[JobResult]:
    """Yield one result per recording in input order, regardless of the order in which they complete."""
    # Selected before any worker starts, so that all use the same back end.
    inference_config = job.analyzer.inference_config if any(is_video(Path(names[0])) for names in recordings) else None
    checkpoint = BatchCheckpoint(job, inference_config)
    results = {names: cached for names in recordings if (cached := checkpoint.load_result(names))}
    if results:
        log.warning("resuming the batch: %d of %d recordings are done", len(results), len(recordings))
    pending = [names for names in dict.fromkeys(recordings) if names not in results]
    if ray_address:
        working_directory = Path.cwd()
        uses_gpu = bool(inference_config and inference_config.backend in GPU_BACKENDS)
        completed = workers.run_ray_jobs(
            lambda names: job.collect_result(tuple(str(working_directory / name) for name in names)),
            pending,
            ray_address,
            uses_gpu,
        )
    elif worker_count > 1:
        completed = workers.run_local_jobs(job.collect_result, pending, worker_count)
    else:
        completed = ((names, job.collect_result(names)) for names in pending)
    with contextlib.closing(completed):
        for names in recordings:
            while names not in results:
                completed_names, completed_result = next(completed)
                results[completed_names] = completed_result
                checkpoint.save_result(completed_names, completed_result)
            yield results[names]
    # The checkpoint is kept after an error, so that a rerun analyses only the recordings that failed or changed.
    if not any(result.error_message for result in results.values()):
        checkpoint.delete_results(recordings)
