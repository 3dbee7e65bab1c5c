"""`history`: serves the stored bouts without starting the live workers."""

import contextlib
import signal
import time

from fera_live.cli import options
from fera_live.cli.output import print_urls


def serve_history(
    store: options.StoreOption = None,
    weapon: options.WeaponOption = "foil",
    language: options.LanguageOption = "en",
    confidence: options.Confidence = None,
    lm: options.LanguageModel = None,
    models: options.Models = None,
    reviewer: options.Reviewer = None,
    browser: options.Browser = True,
    host: options.Host = "0.0.0.0",
    port: options.Port = None,
) -> None:
    """Look through stored bouts, export them, or review a phone's video. Needs no camera."""
    from fera_live.core.clock import Timestamp
    from fera_live.core.temp_directory import create_temp_directory
    from fera_live.history.store.database import Store
    from fera_live.history.store.recovery.pending_runs import import_abandoned_runs
    from fera_live.history.store.recovery.rebuild import check_and_back_up_store
    from fera_live.web.server.app import start_server
    from fera_live.web.server.config import ServerAccess, ServerConfig
    from fera_live.web.server.listener import open_listener
    from fera_live.web.server.subprocesses import kill_background_processes

    call_config = options.apply_reviewer(options.parse_call_config(weapon, language, confidence, lm), store, reviewer)
    store_directory = options.get_store_directory(store)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        check_and_back_up_store(store_directory),
        Store(store_directory) as database,
        create_temp_directory(database.temp_directory) as temp_directory,
        contextlib.suppress(KeyboardInterrupt),
    ):
        try:
            import_abandoned_runs(database)
            access = ServerAccess.from_listener(open_listener(host, port))
            start_time = Timestamp.from_current_time()
            start_server(ServerConfig(database.directory, temp_directory, call_config, start_time, models), access)
            print_urls(access.list_urls(access.referee_token), [], browser)
            while True:
                time.sleep(60)
        finally:
            kill_background_processes()
