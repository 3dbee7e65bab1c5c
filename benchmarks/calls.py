"""Measures call and explanation latency on the live processes: python -m benchmarks.calls CLIP.mp4 MODELS

The clip is looped, with one two-lamp touch per second. A first run with no language model is the baseline.
Timestamps are taken when the supervisor receives each message, so they include the journal and the sockets.
"""

import tempfile
import time
from bisect import bisect_left
from pathlib import Path

import numpy as np
import typer

from benchmarks.clips import loop_clip
from fera_live.bus.messages import Call, Explanation, Heartbeat, Moves, Touch
from fera_live.cli import options
from fera_live.core.fencing import SIDES
from fera_live.runtime.live.session import LiveSession, open_session
from fera_live.runtime.live.settings import LiveSettings


def measure_latency(session: LiveSession, duration_s: float) -> str:
    """Return a report of latencies, each measured from when both a touch and the moves up to it have arrived."""
    received_s: dict[tuple[type, str], float] = {}
    touches = []
    watermarks = []  # (`Moves.t`, time of receipt)
    pose_ms = []
    explained_ids = set()
    for message in session.receive_messages(duration_s):
        if isinstance(message, Touch | Call | Explanation):
            received_s[type(message), message.id] = time.perf_counter()
        match message:
            case Moves():
                watermarks.append((message.t, time.perf_counter()))
            case Touch():
                touches.append(message)
            case Explanation() if message.decision:
                explained_ids.add(message.id)
            case Heartbeat(process="pose"):
                pose_ms += message.delay_ms
    ready_s = {}
    for touch in touches:
        _, moves_received_s = watermarks[bisect_left(watermarks, (touch.time_s,))]
        ready_s[touch.id] = max(received_s[Touch, touch.id], moves_received_s)
    latencies_ms = {
        "call": [1000 * (received_s[Call, touch_id] - ready_s[touch_id]) for touch_id in ready_s],
        "explanation": [1000 * (received_s[Explanation, touch_id] - ready_s[touch_id]) for touch_id in explained_ids],
        "pose delay": pose_ms,
    }
    percentiles = {name: np.percentile(ms, (50, 95, 100)).round(1) for name, ms in latencies_ms.items() if ms}
    lines = [
        f"{name}: n={len(latencies_ms[name])}, p50, p95 and max {values} ms" for name, values in percentiles.items()
    ]
    return "\n  ".join([*lines, f"frames dropped: {dict(session.dropped_counts)}"])


def main(clip: Path, models: Path, seconds: int = 120, lm: options.LanguageModel = None) -> None:
    touches = tuple(Touch.from_hits(dict.fromkeys(SIDES, ("on", second + 0.013))) for second in range(2, seconds - 2))
    for name in ("none", lm):
        with tempfile.TemporaryDirectory() as directory:
            looped_path = Path(directory, "looped.mp4")
            loop_clip(clip, looped_path, seconds)
            settings = LiveSettings(
                looped_path,
                models=models,
                touches=touches,
                call_config=options.parse_call_config("foil", "en", None, name),
            )
            with open_session(settings, "127.0.0.1", 0, [Moves]) as session:
                typer.echo(f"Language model: {name or 'the student'}\n  {measure_latency(session, seconds)}")


if __name__ == "__main__":
    typer.run(main)
