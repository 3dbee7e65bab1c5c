"""Scores the lamp reader on touches composited onto real frames, and times it.

python -m benchmarks.composited_lamps STILLS_DIRECTORY VIDEO_DIRECTORY [--count 1080] [--development]
"""

import time
from collections import Counter, defaultdict
from pathlib import Path

import av
import msgspec
import numpy as np
import typer

from benchmarks.lamps import read_touches
from benchmarks.synthetic_box_video import LAMP_PAIRS
from engines.lamps.fixtures import LAMP_NAMES
from engines.lamps.photos import list_photos, read_photo
from engines.lamps.scenes import CONDITIONS, LampScene
from fera_live.analysis.referee.scoring import award_point
from fera_live.bus.messages import Touch
from fera_live.core.fencing import PRIORITIES, SIDES, Lamp, Side
from fera_live.core.piste_profile import LampRegions
from fera_live.sources.camera.video_reader import VideoReader

FPS = 25
TOUCH_S = 1.4
DURATION_S = 2.2
FIRST_SEED = 10**7  # greater than every seed of the training recipe
TRIALS = [(condition, is_overlay) for condition in ("plain", *CONDITIONS) for is_overlay in (True, False)]


class LampGroundTruth(msgspec.Struct):
    condition: str
    regions: LampRegions
    lamps: dict[Side, Lamp]


def render_touch(index: int, seed: int, photos: list[Path], path: Path) -> LampGroundTruth:
    """Write one touch as H.264. Half of the overlays also pan, whatever the condition."""
    rng = np.random.default_rng(seed)
    condition, is_overlay = TRIALS[index % len(TRIALS)]
    shape = (720, 1280) if rng.random() < 0.15 else (360, 640)
    images = [read_photo(photos[photo_index]) for photo_index in rng.integers(len(photos), size=2)]
    scene = LampScene(rng, images, shape, is_overlay, [condition, *["pan"] * (is_overlay and rng.random() < 0.5)])
    pairs = [pair for pair in LAMP_PAIRS if condition != "pale" or "off_target" in pair]
    lamps: dict[Side, Lamp] = dict(zip(SIDES, pairs[rng.integers(len(pairs))]))
    lit_names = [f"{side}_{lamp}" for side, lamp in lamps.items() if lamp != "none"]
    onsets_s = dict(zip(rng.permutation(lit_names), (0, rng.uniform(0, 0.3))))
    origin = scene.fixture.origin + scene.get_camera_shift(-TOUCH_S) * (not is_overlay)
    regions = ((scene.sample_marked_regions() + np.tile(origin, 2)) / np.tile(shape[::-1], 2)).clip(0, 1)
    if scene.fixture.has_shared_lamps:
        regions[2:] = regions[:2]
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FPS, {"crf": str(rng.integers(20, 34)), "preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = shape
        for t in np.arange(round(FPS * DURATION_S)) / FPS - TOUCH_S:
            levels = np.array([t >= onsets_s.get(name, np.inf) - 1e-6 for name in LAMP_NAMES], float)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(scene.render_frame(t, levels, True)[0], "bgr24")))
        container.mux(stream.encode())
    return LampGroundTruth(
        f"{'overlay' if is_overlay else 'box'}, {condition}", dict(zip(LAMP_NAMES, regions.tolist())), lamps
    )


def classify_outcome(touches: list[Touch], truth: LampGroundTruth) -> str:
    """Return the outcome's label. A point is wrong if, under any priority, it is neither correct nor `unknown`."""
    if not touches:
        return "missed"
    for touch in touches:
        for priority in PRIORITIES:
            point = award_point(touch.lamps, priority, touch.colour_dark_sides)
            if point not in ("unknown", award_point(truth.lamps, priority)):
                return "wrong point"
    if [touch.lamps for touch in touches] == [truth.lamps] and touches[0].time_s >= TOUCH_S - 0.1:
        return "read fully"
    return "a lamp unknown" if "unknown" in touches[0].lamps.values() else "other error"


def main(stills_directory: Path, video_directory: Path, count: int = 1080, development: bool = False) -> None:
    """`--development` uses the training venues. Videos that VIDEO_DIRECTORY already has are not rendered again."""
    photos = list_photos(stills_directory, is_test=not development)
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    frame_times_ms = defaultdict(list)
    video_directory.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        seed = FIRST_SEED * (1 + development) + index
        video_path = video_directory / f"{seed}.mp4"
        truth_path = video_path.with_suffix(".json")
        if not truth_path.exists():
            truth_path.write_bytes(msgspec.json.encode(render_touch(index, seed, photos, video_path)))
        truth = msgspec.json.decode(truth_path.read_bytes(), type=LampGroundTruth)
        frames = list(VideoReader(video_path).read_frames())
        start_s = time.perf_counter()
        outcome = classify_outcome(read_touches(frames, truth.regions), truth)
        frame_times_ms[truth.condition].append(1000 * (time.perf_counter() - start_s) / len(frames))
        outcomes[truth.condition][outcome] += 1
    for condition, counts in sorted(outcomes.items()):
        typer.echo(f"{condition}: {dict(counts.most_common())}, {np.median(frame_times_ms[condition]):.2f} ms a frame")
    typer.echo(f"all {count}: {dict(sum(outcomes.values(), Counter()).most_common())}")


if __name__ == "__main__":
    typer.run(main)
