"""Write a release's golden files, from its checkout: TZ=UTC python -m tests.golden.generate OUTPUT_DIRECTORY"""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import cv2
import msgspec
import numpy as np
from msgspec.structs import replace

from fera_live.analysis.model_selection.paths import SHIPPED_MOVES, WEIGHTS_DIRECTORY, load_shipped_priority_params
from fera_live.analysis.referee.config import CallConfig
from fera_live.bus.messages import ReplayRequest, Touch
from fera_live.core.piste_profile import Buzzer, Profile
from fera_live.formats.profile import write_profile
from fera_live.formats.track import write_track
from fera_live.history.bout.clock import BoutClock
from fera_live.history.bout.events import AppealEvent, BoxScoreEvent, CardEvent, DecisionEvent, DrawEvent, PointEvent
from fera_live.history.store import bouts, clip_retention, queries, runs
from fera_live.history.store.added_touches import find_last_touch_id
from fera_live.history.store.database import Store, to_json
from fera_live.history.store.label_queue import LabelRequest, set_label
from fera_live.history.store.model_registry import REVIEWER_FILE, ModelRegistry
from fera_live.history.store.records import BoutDetails
from fera_live.history.store.writer_stage import HistoryWriter
from fera_live.learning.feedback.decisions import build_incident, read_decided_touches
from fera_live.learning.feedback.priority import build_feature_batch, refit_priority_model
from fera_live.learning.reviewer.clip_extraction import ClipExtractor
from fera_live.learning.reviewer.config import ReviewerConfig
from fera_live.learning.reviewer.incidents import Incident, split_incidents
from fera_live.learning.reviewer.training import create_reviewer, train_reviewer
from fera_live.sources.scoring_box.recording import open_recorder
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.camera import simulate_poses
from fera_live.sources.simulator.demo import DEMO_CAMERA
from fera_live.sources.simulator.phrase_scripts import perform_attack
from fera_live.sources.simulator.render import LAMP_REGIONS, render_bout
from fera_live.web.export.csv_export import export_csv
from fera_live.web.export.overlay import read_overlay
from tests.golden.commands import LIVE_COMMANDS, OFFLINE_COMMANDS, run_command, run_json_command, write_club_store
from tests.support.boxes import BoxState, encode_favero
from tests.support.club import build_toy_preset, save_toy_backbone, skip_progress
from tests.support.piste_driver import create_call, create_touch
from tests.support.videos import write_camera_video

FPS = 15


def write_json(path, value):
    Path(path).write_bytes(msgspec.json.encode(value) + b"\n")


def simulate_phrase(seed):
    bout = simulate_bout(seed, [perform_attack], FPS)
    (phrase,) = bout.phrases
    return bout._replace(phrases=[phrase._replace(touch=replace(phrase.touch, lamps={"left": "on", "right": "on"}))])


def write_video(path, bout):
    images = {
        frame.t: cv2.resize(frame.pixels, (480, 270), interpolation=cv2.INTER_AREA)
        for frame in render_bout(bout, DEMO_CAMERA)
    }
    return write_camera_video(path, list(images), images.get, options={"crf": "26", "preset": "veryfast"})


def write_inputs():
    bout = simulate_phrase(2)
    (phrase,) = bout.phrases
    poses = simulate_poses(bout, DEMO_CAMERA, np.random.default_rng(0), 0.3)
    write_video(Path("bout.mp4"), bout)
    write_json("lamps.json", LAMP_REGIONS)
    write_track(Path("track.npz"), poses, replace(phrase.touch, contacts_s=(0.5,)))
    lamps = {side: {"state": "on", "time_s": time_s} for side, time_s in phrase.touch.lamp_s.items()}
    write_json("timeline.json", {"timeline": bout.moves, "lamps": lamps, "contacts_s": []})
    rows = [
        f"track.npz,{side},{move.start_s:.3f},{move.end_s:.3f},{'+'.join(move.moves)},{move.blade}\n"
        for side, moves in bout.moves.items()
        for move in moves
    ]
    Path("move-labels.csv").write_text("file,fencer,start_s,end_s,moves,blade\n" + "".join(rows))
    Path("call-labels.csv").write_text(f"file,label\ntrack.npz,{phrase.priority}\ntimeline.json,none\n")
    Path("video-labels.csv").write_text(f"file,time_s,label\nbout.mp4,{phrase.touch.time_s:.2f},{phrase.priority}\n")

    corners = ((0.06, 0.62), (0.94, 0.62), (0.94, 0.9), (0.06, 0.9))
    profile = Profile(1, 2, "v4l2", "short", True, True, "favero:COM3", False, "USB microphone", 0.12, corners)
    profile = replace(profile, lamps=LAMP_REGIONS, buzzer=Buzzer(2406, -20.5))
    write_profile(Path("piste.toml"), profile)
    write_json("expected/profile.json", profile)
    with open_recorder(Path("box.jsonl"), "favero:COM3") as write:
        states = (
            [BoxState()] * 10
            + [BoxState({"left": ("on", 1), "right": ("off_target", 1)})] * 20
            + [BoxState(score=(1, 0))] * 10
        )
        for index, state in enumerate(states):
            write(index / 10, *encode_favero(state, index / 10))
    Path("expected/box.txt").write_text(run_command("box box.jsonl", "."))
    run_command("train moves move-labels.csv -o models --steps 12", ".")


def write_fitted_models(temp_directory):
    """Return the adopted reviewer. The priority model is compared with zero weights, so that it is adopted too."""
    registry = ModelRegistry(Path("store"), "foil")
    with Store(temp_directory / "club") as store:
        features = build_feature_batch(read_decided_touches(store, "foil"), "foil", SHIPPED_MOVES)
    shipped_params = load_shipped_priority_params()
    initial_params = replace(shipped_params, weights=dict.fromkeys(shipped_params.weights, 0.0))
    assert refit_priority_model(features, registry, initial_params).adopted
    incidents = []
    for seed in (10, 11, 14, 0, 4):
        bout = simulate_phrase(seed)
        (phrase,) = bout.phrases
        video = write_video(temp_directory / f"{seed}.mp4", bout)
        incidents.append(Incident(video.name, video, phrase.touch.time_s, phrase.priority))
    with contextlib.chdir(temp_directory):  # the reviewer's header records the backbone's path
        preset = build_toy_preset(save_toy_backbone(Path("backbone")), members=1, epochs=2, channels=8, width=16)
        reviewer_config = ReviewerConfig("fencing", preset)
        reviewer = create_reviewer(reviewer_config, 0)
    train_reviewer(
        reviewer, split_incidents(incidents, 0), ClipExtractor(reviewer_config, WEIGHTS_DIRECTORY), 0, skip_progress
    )
    registry.adopt_model(REVIEWER_FILE, reviewer.to_checkpoint())
    return reviewer


def write_store(reviewer):
    run_command(OFFLINE_COMMANDS["analyze-video"], ".")
    with Store(Path("store")) as store:
        clip_retention.set_retention_days(store, None)
        bouts.set_details(store, 1, BoutDetails("Zoé", "李娜", "elimination"))
        incident = build_incident(store, queries.read_touch_row(store, 1))
        ((_, cropped_clip),) = ClipExtractor(reviewer.metadata.config, None)([incident])
        store.execute("UPDATE touches SET opinion = ?, look = ?", *map(to_json, reviewer.review_clip(cropped_clip)))
        set_label(store, 1, LabelRequest("left"))
        events = [
            DecisionEvent(1, "left"),
            DecisionEvent(1, None, "box"),
            DecisionEvent(1, "right", "box"),
            BoxScoreEvent({"left": 2, "right": 3}),
            CardEvent("left", "yellow"),
            CardEvent("right", "red"),
            PointEvent("left", 1),
            PointEvent("left", -1),
            AppealEvent("left", True),
            AppealEvent("right", False),
            DrawEvent("right"),
            CardEvent("right", "black"),
        ]
        for index, event in enumerate(events):
            bouts.add_event(store, 1, event, f"key{index}")
        bouts.set_clock(store, 1, BoutClock(4, 41.5))

        for call_config, details in [
            (CallConfig(), BoutDetails("Ada", "Bo", "pool", trainee=True)),
            (CallConfig("sabre", shadow_mode=True), BoutDetails(kind="veterans")),
        ]:
            run = runs.create_run(store, "camera 0", call_config, None, SHIPPED_MOVES)
            bouts.resume_bout(store, run, f"{call_config.weapon}.toml")
            runs.save_access(store, run, runs.SavedAccess(8470, ["referee", "audience"]))
            bout_id = bouts.create_bout(store, run, details)
            writer = HistoryWriter(store, run)
            touches = {
                "left": replace(create_touch(5.0), contacts_s=(4.6,)),
                "none": create_touch(15.0, "off_target"),
                "annulled": create_touch(25.0, None),
                "right": replace(Touch.from_hits({"right": ("on", 35.0)}), lamps={"left": "unknown", "right": "on"}),
                None: create_touch(45.0, "unknown", "unknown"),
            }
            for decision, touch in touches.items():
                writer.handle_message(touch)
                writer.handle_message(create_call(touch))
                bouts.add_event(store, bout_id, DecisionEvent(find_last_touch_id(store, bout_id), decision))
            writer.handle_message(ReplayRequest("mark00050.0", 50.0))
        # The next bout ends shadow mode's one-hour embargo, so the expected values do not depend on the date.
        bouts.create_bout(store, run, BoutDetails())

        stored_bouts = [queries.read_bout(store, bout_id) for bout_id in (1, 2, 3)]
        write_json("expected/bouts.json", stored_bouts)
        write_json("expected/overlay.json", read_overlay(store, 1))
        write_json("expected/spreadsheets.json", [export_csv(store, bout) for bout in stored_bouts])
        store.execute("VACUUM")
    store.temp_directory.rmdir()


def write_outputs(temp_directory):
    shutil.copytree(".", temp_directory, dirs_exist_ok=True)
    for name, command in (OFFLINE_COMMANDS | LIVE_COMMANDS).items():
        Path(f"expected/{name}.json").write_text(json.dumps(run_json_command(command, temp_directory)) + "\n")


if __name__ == "__main__":
    output_directory = Path(sys.argv[1]).absolute()
    (output_directory / "expected").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as temp_name, contextlib.chdir(output_directory):
        write_inputs()
        write_club_store(Path(temp_name, "club"))
        write_store(write_fitted_models(Path(temp_name)))
        write_outputs(Path(temp_name))
