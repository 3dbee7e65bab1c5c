"""Maps a job over recordings in a local process pool or on a Ray cluster, and yields results in completion order."""

import contextlib
import logging
import os
import sys
from collections.abc import Callable, Generator
from concurrent.futures import BrokenExecutor, as_completed

from fera_live.core.errors import DeviceError, require_extra, summarize_exception
from fera_live.core.process import create_process_pool
from fera_live.runtime.batch.chapters import ChapterNames

type Job[Result] = Callable[[ChapterNames], Result]
RESUME_HINT = "repeat the command to resume"


def run_local_jobs[Result](
    job: Job[Result], recordings: list[ChapterNames], worker_count: int
) -> Generator[tuple[ChapterNames, Result]]:
    try:
        with create_process_pool(worker_count) as pool:
            futures = {pool.submit(job, names): names for names in recordings}
            for future in as_completed(futures):
                yield futures[future], future.result()
    except BrokenExecutor:
        raise ChildProcessError(f"a worker was killed, perhaps for lack of memory; {RESUME_HINT}") from None


def run_ray_jobs[Result](
    job: Job[Result], recordings: list[ChapterNames], address: str, uses_gpu: bool
) -> Generator[tuple[ChapterNames, Result]]:
    """Ray retries the job of a worker that dies."""
    require_extra("ray", "--ray: needs Ray", "ray")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise DeviceError(f"--ray {address}: cannot connect to the cluster ({summarize_exception(error)})") from error
    # Ray prints cluster events to standard output, which is reserved for results.
    with contextlib.redirect_stdout(sys.stderr):
        try:
            remote_job = ray.remote(num_cpus=1, num_gpus=0.25 * uses_gpu)(lambda names: job(names))
            pending = {remote_job.remote(names): names for names in recordings}
            while pending:
                (completed,), _ = ray.wait(list(pending))
                yield pending.pop(completed), ray.get(completed)
        except ray.exceptions.RayError as error:
            reason = str(error).strip().splitlines()[-1]
            raise ChildProcessError(f"the cluster failed ({reason}); {RESUME_HINT}") from error
        finally:
            ray.shutdown()
