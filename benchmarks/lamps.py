"""Scores the lamp reader and locator on synthetic video: python -m benchmarks.lamps [--first 2000] [--count 48]"""

from collections import Counter
from collections.abc import Iterable

import typer

from benchmarks.synthetic_box_video import CONDITIONS, SyntheticBoxVideo
from fera_live.analysis.touch.lamp_locator import LampsNotFoundError, find_lamps
from fera_live.bus.messages import Frame, Touch
from fera_live.bus.stage import run_stages
from fera_live.core.piste_profile import LampRegions
from fera_live.runtime import stage_factory


def read_touches(frames: Iterable[Frame], regions: LampRegions) -> list[Touch]:
    """Return the latest revision of each touch that the touch stages detect in `frames`."""
    messages = run_stages(stage_factory.create_touch_stages(regions, (), "foil"), frames)
    return list({message.id: message for message in messages if isinstance(message, Touch)}.values())


def score_marked_lamps(seed: int, condition: str) -> str:
    """Return the outcome of reading a video with its true lamp regions."""
    box = SyntheticBoxVideo(seed, condition)
    return box.classify_result(read_touches(box.render_frames(), box.regions))


def score_unmarked_lamps(seed: int, condition: str) -> str:
    """Return the outcome of locating the regions and then reading them, over two touches that light all four lamps."""
    box = SyntheticBoxVideo(seed, condition, [("on", "off_target"), ("off_target", "on")])
    frames = list(box.render_frames())
    try:
        predicted = read_touches(frames, find_lamps(frames))
    except LampsNotFoundError:
        return "refused"
    return "right" if [touch.lamps for touch in predicted] == [touch.lamps for touch in box.touches] else "wrong"


def main(first: int = 2000, count: int = 48) -> None:
    trials = {"marked": (score_marked_lamps, count), "unmarked": (score_unmarked_lamps, count // 4)}
    for condition in CONDITIONS:
        for name, (run_trial, trial_count) in trials.items():
            outcomes = Counter(run_trial(seed, condition) for seed in range(first, first + trial_count))
            typer.echo(f"{condition}, {name}: {dict(outcomes.most_common())}")


if __name__ == "__main__":
    typer.run(main)
