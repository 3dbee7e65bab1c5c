"""Times HTTP requests against a large history: python -m benchmarks.store [--touches 50000]

The real stages store one simulated bout, which is then copied with other names. Only the original has clips.
"""

import json
import math
import random
import tempfile
import time
from collections.abc import Callable
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import typer
from msgspec.structs import replace

from fera_live.analysis.model_selection.paths import SHIPPED_MOVES
from fera_live.analysis.referee.config import CallConfig
from fera_live.bus.messages import Call, DurableMessage, Replay, Touch
from fera_live.bus.stage import run_stages
from fera_live.core.clock import Timestamp
from fera_live.core.fencing import PRIORITIES
from fera_live.history.bout.events import DecisionEvent
from fera_live.history.store import bouts, queries
from fera_live.history.store.backups import update_backups
from fera_live.history.store.database import DATABASE_FILE, Store
from fera_live.history.store.records import BoutDetails
from fera_live.history.store.recovery.failover import FailoverStore
from fera_live.history.store.recovery.rebuild import check_store
from fera_live.history.store.runs import create_run
from fera_live.history.store.writer_stage import HistoryWriter
from fera_live.runtime import stage_factory
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.demo import SimulatedPoseStage, render_demo_frames
from fera_live.web.display.stage import DisplayStage
from fera_live.web.server.app import start_server
from fera_live.web.server.config import ServerAccess, ServerConfig
from fera_live.web.server.listener import open_listener

SEED = 7
BOUTS_PER_RUN = 20
REPEAT_COUNT = 30


def populate_store(store: Store, touch_count: int) -> list[DurableMessage]:
    """Store at least `touch_count` decided touches, and return the messages of the original bout."""
    rng = random.Random(0)
    run = create_run(store, "piste", CallConfig(), None, SHIPPED_MOVES)
    manual_touches = [phrase.touch for phrase in simulate_bout(SEED).phrases]
    storage_stages = [stage_factory.create_recorder_stage(store, run), HistoryWriter(store, run)]
    analysis_stages = [
        SimulatedPoseStage(SEED),
        *stage_factory.create_touch_stages({}, manual_touches),
        stage_factory.create_moves_stage(),
        stage_factory.create_referee_stage(CallConfig()),
    ]
    messages = [
        output
        for output in run_stages(analysis_stages + storage_stages, render_demo_frames(SEED))
        if isinstance(output, Touch | Call | Replay)
    ]
    for index in range(math.ceil(touch_count / len(manual_touches)) - 1):
        with store.write_transaction():
            if index % BOUTS_PER_RUN == 0:
                run = create_run(store, "piste", CallConfig(), None, SHIPPED_MOVES)
                writer = HistoryWriter(store, run)
            details = BoutDetails(f"a{rng.randrange(200)}", f"b{rng.randrange(200)}", "elimination")
            bout_id = bouts.create_bout(store, run, details)
            for message in messages:
                writer.handle_message(replace(message, id=f"{index}.{message.id}"))
            for touch in queries.read_bout(store, bout_id).touches:
                suggested = touch.suggestion.predicted_priority if touch.suggestion else "none"
                decision = suggested if rng.random() < 0.9 else rng.choice(PRIORITIES)
                bouts.add_event(store, bout_id, DecisionEvent(touch.id, decision))
    return list(messages)


def main(touches: int = 50_000) -> None:
    with tempfile.TemporaryDirectory() as directory, Store(Path(directory)) as store:
        messages = populate_store(store, touches)
        touch_count = store.query_scalar("SELECT count() FROM touches")
        last_bout_id = store.query_scalar("SELECT max(id) FROM bouts")
        size_mb = (store.directory / DATABASE_FILE).stat().st_size / 1e6
        typer.echo(f"{touch_count} touches in {last_bout_id} bouts, {size_mb:.0f} MB")
        tasks = {"Integrity check": partial(check_store, store.directory), "Backup": partial(update_backups, store)}
        for name, task in tasks.items():
            start_s = time.perf_counter()
            start_cpu_s = time.process_time()
            task()
            typer.echo(
                f"{name}: {time.perf_counter() - start_s:.1f} s, {time.process_time() - start_cpu_s:.1f} s of CPU"
            )
        access = ServerAccess.from_listener(open_listener("127.0.0.1", 0))
        config = ServerConfig(store.directory, store.temp_directory, CallConfig(), Timestamp.from_current_time())
        start_server(config, access)
        url = urlsplit(access.list_urls(access.referee_token)[0])

        def send_request(path: str, method: str = "GET", body: object = None) -> None:
            connection = HTTPConnection(url.netloc)
            connection.request(method, url.path + path, None if body is None else json.dumps(body).encode())
            response = connection.getresponse()
            content = response.read()
            if response.status != 200:
                raise RuntimeError(f"{method} {path}: status {response.status}, {content!r}")

        run = create_run(store, "piste", CallConfig(), None, SHIPPED_MOVES)
        stage = DisplayStage([], FailoverStore(store.directory, run), run)
        jobs: dict[str, Callable[[int], object]] = {
            "List the newest bouts": lambda _: send_request("bouts"),
            "List overruled bouts": lambda _: send_request("bouts?overruled=true"),
            "Search by name": lambda index: send_request(f"bouts?words=a{index}+b{index}"),
            "Search with no match": lambda _: send_request("bouts?words=nobody"),
            "Read a bout and the agreement": lambda index: send_request(f"bouts/{last_bout_id // 2 + index}"),
            "Read a touch's overlay": lambda index: send_request(f"touches/{1 + index % 12}/overlay"),
            "Add a decision": lambda index: send_request(
                "bouts/1/acts", "POST", {"type": "Decide", "touch": 1, "decision": PRIORITIES[index % 3]}
            ),
            "Export a bout as CSV": lambda index: send_request(f"bouts/{last_bout_id // 3 + index}/export"),
            "Delete a bout": lambda index: send_request(f"bouts/{last_bout_id // 4 + index}", "DELETE"),
            "Store and publish a live message": lambda index: list(stage.handle_message(messages[index])),
        }
        for name, job in jobs.items():
            times_ms = []
            for index in range(REPEAT_COUNT):
                start_s = time.perf_counter()
                job(index)
                times_ms.append(1000 * (time.perf_counter() - start_s))
            typer.echo(f"{name}: p50 {np.median(times_ms):.1f} ms, max {max(times_ms):.1f} ms")


if __name__ == "__main__":
    typer.run(main)
