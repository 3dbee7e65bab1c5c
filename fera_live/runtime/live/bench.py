"""Measures the throughput, latency, CPU and memory of a live run, with a client that requests every preview frame."""

import contextlib
import json
import math
import threading
from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np
import psutil
from msgspec import Struct
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from fera_live.bus.messages import Heartbeat, Poses, SourceFinished, Touch
from fera_live.core.clock import get_monotonic_time
from fera_live.runtime.live.session import LiveSession

BENCHMARK_MESSAGE_TYPES = (Poses,)
PERCENTILE_RANKS = {"p50": 50, "p95": 95, "p99": 99, "max": 100}

Percentiles = dict[str, float]  # milliseconds for each key of PERCENTILE_RANKS, and the sample count as "n"
# Connects a page to a session. The returned function gives, for "call" and any other event, the monotonic times at
# which the page displayed it.
PageConnector = Callable[[LiveSession], Callable[[], dict[str, list[float]]]]


class StageMetrics(Struct):
    stage: str
    per_second: float
    dropped: int
    busy_ms: Percentiles  # processing time per frame
    delay_ms: Percentiles  # latency from capture to the end of this stage's processing
    delay_growth_ms: float  # median delay in the last quarter of the run, minus that in the first
    cpu_percent: float  # of one core
    memory_mb: float  # peak RSS, which counts shared pages in every process


class BenchmarkResult(Struct):
    """The output of `bench --json`. Its field names are public."""

    seconds: float
    models: str
    both_fencers_seen: float  # the fraction of frames with poses
    memory_mb: float
    stages: list[StageMetrics]
    latencies_ms: dict[str, Percentiles]
    unshown: int  # the number of lamps, calls and replays that the page never displayed


def connect_websocket_page(session: LiveSession) -> Callable[[], dict[str, list[float]]]:
    """The default `PageConnector`: a WebSocket client that receives what a tablet does, and renders nothing."""
    call_times_s: dict[int, float] = {}
    url = f"ws{session.access.list_urls(session.access.referee_token)[0].removeprefix('http')}live"

    def receive_updates() -> None:
        with contextlib.suppress(ConnectionClosed), connect(url, proxy=None) as websocket:
            websocket.send("small")
            for message in websocket:
                if isinstance(message, bytes):
                    websocket.send("small")
                    continue
                bout = json.loads(message).get("bout")
                touches = bout["touches"] if bout else []
                if touches and touches[-1]["suggestion"]:
                    call_times_s.setdefault(touches[-1]["id"], get_monotonic_time())

    threading.Thread(target=receive_updates, daemon=True).start()
    return lambda: {"call": list(call_times_s.values())}


def measure_session(
    session: LiveSession, duration_s: float, connect_page: PageConnector = connect_websocket_page
) -> BenchmarkResult:
    session.wait_until_ready()
    get_display_times = connect_page(session)
    processes = {name: psutil.Process(pid) for name, pid in session.supervisor.pids.items()}
    for process in processes.values():
        process.cpu_percent()
    busy_ms = defaultdict[str, list[float]](list)
    delay_ms = defaultdict[str, list[float]](list)
    peak_memory = Counter[str]()
    last_heartbeat_s: dict[str, float] = {}
    touches: list[tuple[float, float]] = []  # monotonic times of (capture of the first lamp, close of the touch)
    both_visible = []
    start_time_s = get_monotonic_time()
    for message in session.receive_messages(duration_s):
        if isinstance(message, Heartbeat):
            name = message.process
            busy_ms[name] += message.busy_ms
            delay_ms[name] += message.delay_ms
            if session.supervisor.pids[name] != processes[name].pid:
                raise ChildProcessError(f"the {name} process was restarted, which invalidates the measurement")
            peak_memory[name] = max(peak_memory[name], processes[name].memory_info().rss)
            last_heartbeat_s[name] = get_monotonic_time() - start_time_s
        elif isinstance(message, Poses):
            both_visible.append(np.isfinite(message.xy).any((1, 2)).all())
        elif isinstance(message, Touch) and not message.revision and session.supervisor.clock:
            touches.append((session.supervisor.clock.origin + message.time_s, get_monotonic_time()))
        elif isinstance(message, SourceFinished):
            break
    elapsed_s = round(get_monotonic_time() - start_time_s, 1)
    stages = [
        StageMetrics(
            stage=name,
            per_second=round(len(busy_ms[name]) / last_heartbeat_s[name], 1),
            dropped=session.dropped_counts[name],
            busy_ms=compute_percentiles(busy_ms[name]),
            delay_ms=compute_percentiles(delay_ms[name]),
            delay_growth_ms=_compute_delay_growth(delay_ms[name]),
            cpu_percent=process.cpu_percent(),
            memory_mb=round(peak_memory[name] / 1e6),
        )
        for name, process in processes.items()
        if busy_ms[name]
    ]
    # The total includes the supervisor and multiprocessing's resource tracker.
    multiprocessing_children = [
        child for child in psutil.Process().children() if "multiprocessing" in " ".join(child.cmdline())
    ]
    other_processes = {psutil.Process(), *multiprocessing_children} - set(processes.values())
    total_memory = sum(peak_memory.values()) + sum(process.memory_info().rss for process in other_processes)
    visible_fraction = round(float(sum(both_visible)) / max(len(both_visible), 1), 3)
    latencies_ms, missing_count = _compute_latencies(touches, get_display_times())
    latencies = {
        name: compute_percentiles(values_ms)
        for name, values_ms in ({"frame to pose": delay_ms["pose"]} | latencies_ms).items()
        if values_ms
    }
    models = session.inference_config.description if session.inference_config else ""
    return BenchmarkResult(
        elapsed_s, models, visible_fraction, round(total_memory / 1e6), stages, latencies, missing_count
    )


def compute_percentiles(values: list[float]) -> Percentiles:
    percentiles = {name: round(float(np.percentile(values, rank)), 1) for name, rank in PERCENTILE_RANKS.items()}
    return percentiles | {"n": len(values)}


def _compute_latencies(
    touches: list[tuple[float, float]], display_times_s: dict[str, list[float]]
) -> tuple[dict[str, list[float]], int]:
    """Return the latencies in ms by name, and the number of events that were not displayed before the next touch."""
    latencies_ms = defaultdict[str, list[float]](list)
    missing_count = 0
    for (lamp_s, closed_s), (next_lamp_s, _) in zip(touches, [*touches[1:], (math.inf, 0)]):
        for event, times_s in display_times_s.items():
            displayed_s = next((time_s for time_s in times_s if lamp_s < time_s < next_lamp_s), None)
            if displayed_s is None:
                missing_count += 1
                continue
            latencies_ms[f"first lamp to {event}"].append(1000 * (displayed_s - lamp_s))
            if event == "call":
                latencies_ms["touch closed to call"].append(1000 * (displayed_s - closed_s))
    return latencies_ms, missing_count


def _compute_delay_growth(delays_ms: list[float]) -> float:
    quarter = max(1, len(delays_ms) // 4)
    return round(float(np.median(delays_ms[-quarter:]) - np.median(delays_ms[:quarter])), 1)
