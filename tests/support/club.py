"""A club's store of toy touches, and a reviewer trained on them.

All skeletons are identical. The only signal of the priority is the position of a bright bar in the video.
"""

import numpy as np
import pytest
from filelock import FileLock
from msgspec.structs import replace

from fera_live.analysis.model_selection.paths import SHIPPED_MOVES
from fera_live.analysis.referee.config import CallConfig
from fera_live.bus.messages import Frame, Poses
from fera_live.history.bout.events import DecisionEvent
from fera_live.history.store.bouts import add_event, create_bout
from fera_live.history.store.database import Store
from fera_live.history.store.records import BoutDetails
from fera_live.history.store.runs import create_run
from fera_live.history.store.writer_stage import HistoryWriter
from fera_live.learning.reviewer.config import PRESETS, ReviewerConfig
from fera_live.runtime import stage_factory
from tests.support.piste_driver import create_call, create_touch

SKELETONS = np.stack([np.linspace((x, 200), (x, 520), 17) for x in (300, 980)]).astype(np.float32)
BAR_COLUMNS = {"left": (44, 54), "right": (106, 116), "none": (0, 0)}  # in an image 160 pixels wide
LAMP_S = 2.0


def skip_progress(sequence, **_):
    return sequence


def build_toy_preset(backbone, **changes):
    preset = replace(
        PRESETS["small"],
        appearance=str(backbone),
        motion=str(backbone),
        crop_side=64,
        stride=4,
        channels=16,
        width=32,
        members=2,
        epochs=12,
        learning_rate=5e-3,
    )
    return replace(preset, **changes)


def save_toy_backbone(directory):
    import torch
    import transformers

    torch.manual_seed(0)
    torch.set_num_threads(1)  # with two test workers on two cores, more threads only contend
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16, 16, 16], depths=[1, 1, 1, 2], layer_type="basic"
    )
    transformers.ResNetModel(config).save_pretrained(directory)
    return directory


def get_or_train_toy_reviewer(backbone, tmp_path_factory):
    """Return the toy reviewer's checkpoint. The first xdist worker to ask trains it, and the others wait for it."""
    run_directory = tmp_path_factory.getbasetemp()
    if run_directory.name.startswith("popen-gw"):  # an xdist worker's subdirectory of the test run's directory
        run_directory = run_directory.parent
    path = run_directory / "toy.safetensors"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            path.write_bytes(_train_toy_reviewer(backbone, tmp_path_factory.mktemp("club")))
    return path


def _train_toy_reviewer(backbone, directory):
    from fera_live.learning.feedback.decisions import read_decided_touches
    from fera_live.learning.reviewer.clip_extraction import ClipExtractor
    from fera_live.learning.reviewer.incidents import split_incidents
    from fera_live.learning.reviewer.training import create_reviewer, train_reviewer

    config = ReviewerConfig("fencing", build_toy_preset(backbone))
    with pytest.MonkeyPatch.context() as patch, Store(directory) as store:
        patch.setenv("XDG_CACHE_HOME", str(directory))
        store_bouts(store, 12)
        split = split_incidents([touch.incident for touch in read_decided_touches(store, "foil")], 0)
        split = split._replace(validation=split.validation + split.test)
        reviewer = create_reviewer(config, 0)
        train_reviewer(reviewer, split, ClipExtractor(config, None), 0, skip_progress)
    return reviewer.to_checkpoint()


def get_touch_key(store, touch_id):
    """Return the arguments of `Store.get_clip_path` and `Store.get_track_path` for a touch."""
    return store.execute("SELECT run, id_in_run FROM touches WHERE id = ?", touch_id).fetchone()


def store_bout(store, priorities, decisions=(), config=CallConfig(), **call_fields):  # noqa: B008
    """Store a bout with one touch whose video shows each of `priorities`, and return the touch ids.

    Each call abstains, unless `call_fields` overrides that. `decisions` apply to the first touches.
    """
    run = create_run(store, "piste", config, None, SHIPPED_MOVES)
    bout = create_bout(store, run, BoutDetails())
    writer = HistoryWriter(store, run)
    recorder = stage_factory.create_recorder_stage(store, run)
    touch_ids = []
    for number, priority in enumerate(priorities):
        touch = create_touch(20 * number + LAMP_S)
        messages = [touch, replace(create_call(touch, None), **call_fields)]
        background = np.random.default_rng([bout, number]).integers(40, 90, 3)
        for t in np.arange(0, LAMP_S + 1.01, 0.125).tolist():
            pixels = np.full((90, 160, 3), background, np.uint8)
            pixels[38:52, slice(*BAR_COLUMNS[priority])] = 250 if 1 <= t < 1.6 else background
            t += 20 * number
            messages += [Poses(t, SKELETONS, np.ones((2, 17))), Frame(t, pixels, (1280, 720))]
        for message in messages:
            for output in (message, *recorder.handle_message(message)):
                writer.handle_message(output)
        touch_ids.append(store.query_scalar("SELECT max(id) FROM touches"))
    for touch_id, decision in zip(touch_ids, decisions):
        add_event(store, bout, DecisionEvent(touch_id, decision))
    return touch_ids


def store_bouts(store, bout_count, shuffled=False):
    """Store decided bouts of 4 touches each. If `shuffled`, each bout's decisions are permuted against its videos."""
    rng = np.random.default_rng(bout_count)
    for _ in range(bout_count):
        priorities = ["left", "right", "none", rng.choice(["left", "right"]).item()]
        store_bout(store, priorities, rng.permutation(priorities).tolist() if shuffled else priorities)
