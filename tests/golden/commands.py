"""The documented commands that print JSON, with arguments relative to a copy of the golden directory."""

import json
import subprocess
import sys

import numpy as np
from msgspec.structs import replace

from fera_live.analysis.model_selection.paths import SHIPPED_MOVES
from fera_live.analysis.referee.config import CallConfig
from fera_live.formats.track import write_track
from fera_live.history.bout.events import DecisionEvent
from fera_live.history.store.added_touches import find_last_touch_id
from fera_live.history.store.bouts import add_event, create_bout
from fera_live.history.store.database import Store
from fera_live.history.store.records import BoutDetails
from fera_live.history.store.runs import create_run
from fera_live.history.store.writer_stage import HistoryWriter
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.camera import SimulatedCamera, simulate_poses
from fera_live.sources.simulator.phrase_scripts import perform_attack

VIDEO_OPTIONS = "--lamps lamps.json --models built-in"
REVIEWER_OPTIONS = "--store store --models built-in"
OFFLINE_COMMANDS = {
    "analyze-video": f"analyze bout.mp4 {VIDEO_OPTIONS} --save --store store --jsonl",
    "analyze-track": "analyze track.npz --models models --store store --jsonl",
    "analyze-timeline": "analyze timeline.json --jsonl",
    "moves": "moves track.npz --models models --jsonl",
    "evaluate-moves": "evaluate moves move-labels.csv --json",
    "evaluate-calls": "evaluate calls call-labels.csv --json",
    "learn": "learn --store club --no-reviewer --json",
    "review-predict": f"review predict bout.mp4 --at 3 {REVIEWER_OPTIONS} --jsonl",
    "review-evaluate": f"review evaluate video-labels.csv {REVIEWER_OPTIONS} --json",
}
LIVE_COMMANDS = {
    "run": f"run --source bout.mp4 {VIDEO_OPTIONS} --store store --profile new.toml --duration 6 --no-browser "
    "--host 127.0.0.1 --port 0 --jsonl",
    "bench": f"bench --source bout.mp4 {VIDEO_OPTIONS} --duration 6 --json",
}


def run_command(command, directory):
    arguments = [sys.executable, "-m", "fera_live", *command.split()]
    process = subprocess.run(arguments, cwd=directory, capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stderr
    return process.stdout


def run_json_command(command, directory):
    return [json.loads(line) for line in run_command(command, directory).splitlines()]


def write_club_store(directory, bout_count=6):
    """Store 4 decided touches per bout: enough for `learn --json` to fill every field."""
    with Store(directory) as store:
        run = create_run(store, "piste", CallConfig(), None, SHIPPED_MOVES)
        writer = HistoryWriter(store, run)
        for seed in range(bout_count):
            bout_id = create_bout(store, run, BoutDetails())
            bout = simulate_bout(seed, [perform_attack] * 4)
            poses = simulate_poses(bout, SimulatedCamera(), np.random.default_rng(seed), 0.3)
            for index, phrase in enumerate(bout.phrases):
                touch = replace(phrase.touch, id=f"{seed}-{index}", lamps={"left": "on", "right": "on"})
                writer.handle_message(touch)
                write_track(store.get_track_path(run, touch.id), poses, touch)
                add_event(store, bout_id, DecisionEvent(find_last_touch_id(store, bout_id), phrase.priority))
