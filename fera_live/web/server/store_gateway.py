"""Routes each request's store access to the history database or, for the live bout, to its writer."""

from collections.abc import Callable

from starlette.concurrency import run_in_threadpool

from fera_live.core.errors import StorageError
from fera_live.history.store.database import Store
from fera_live.web.assets import load_translations
from fera_live.web.display.bout_writer import BoutWriter
from fera_live.web.server.config import ServerConfig


class StoreGateway:
    """While the history is unwritable, the live bout is in a spool that only its `BoutWriter` has open.

    The `open_` methods block, so call them from a synchronous endpoint, which Starlette runs on a worker thread.
    """

    def __init__(self, config: ServerConfig, writer: BoutWriter | None) -> None:
        self._config = config
        self._writer = writer

    def open_reader(self, bout_id: int | None = None, touch_id: int | None = None) -> Store:
        """Open a snapshot of the spool if it holds `bout_id` or `touch_id`, and otherwise the history."""
        snapshot = self._writer.store.copy_spool(bout_id, touch_id) if self._writer else None
        return snapshot or Store(self._config.store_directory)

    def open_history(self, bout_id: int) -> Store:
        """Open the history, for a write that cannot be spooled. Raise `StorageError` if `bout_id` is in the spool."""
        if self._writer and self._writer.has_bout(bout_id) and self._writer.store.is_spooling:
            raise StorageError(load_translations(self._config.call_config.language)["problem"]["store"])
        return Store(self._config.store_directory)

    async def execute_write[Result](self, job: Callable[[Store], Result], bout_id: int | None = None) -> Result:
        """Run `job` on a worker thread: through the writer if that has `bout_id`, and otherwise on the history."""

        def run_job() -> Result:
            if self._writer and bout_id is not None and self._writer.has_bout(bout_id):
                return self._writer.execute_write(job)
            with Store(self._config.store_directory) as store:
                return job(store)

        return await run_in_threadpool(run_job)
