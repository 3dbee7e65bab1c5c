"""Offline analysis for `analyze`, `track` and `moves`: the live stages, run in one process over a recording."""

import heapq
import json
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from fera_live.analysis.model_selection.paths import resolve_move_model, resolve_pose_models
from fera_live.analysis.model_selection.selection import InferenceConfig, select_inference_config
from fera_live.analysis.referee.config import CallConfig
from fera_live.bus.messages import Call, Frame, Message, Poses, TimedMessage, Touch, merge_explanations
from fera_live.bus.stage import Stage, run_stages
from fera_live.core.errors import InputError
from fera_live.core.fencing import SIDES, Timeline
from fera_live.core.piste_profile import LampRegions
from fera_live.formats.file_types import is_timeline, is_track, is_video
from fera_live.formats.timeline import read_timeline
from fera_live.formats.touch_option import check_touches_in_range
from fera_live.formats.track import read_track
from fera_live.runtime import stage_factory
from fera_live.sources.camera.decoder import is_known_damaged
from fera_live.sources.camera.recording import read_player_clock

NO_LAMPS_HINT = (
    "mark the lamps with --lamps, give the time of one buzzer with --buzzer, or give each touch with --touch. "
    '"Review a video" in `fera-live history` does each of these by pointing'
)

# Poses are estimated only in this window around a touch: the phrase, plus warm-up for the tracker and the move model.
POSE_WINDOW_BEFORE_S = 6.5
POSE_WINDOW_AFTER_S = 0.2
MIN_POSE_INTERVAL_S = 0.026  # every other frame at 50 or 60 fps, since the move model runs at 25 Hz

log = logging.getLogger(__name__)


def _ignore_progress(*_: float) -> None:
    pass


@dataclass
class RecordingAnalyzer:
    """Computes poses, moves and calls from a video, a track or a timeline."""

    models: Path | None = None
    on_progress: Callable[[float, float], None] = _ignore_progress  # receives the position and the end, in seconds
    on_bout_opened: Callable[[int, int], None] = _ignore_progress  # receives the bout's id and the video's touch count

    @cached_property
    def inference_config(self) -> InferenceConfig:
        return select_inference_config(resolve_pose_models(self.models))

    def estimate_poses(self, path: Path, min_interval_s: float = 0) -> Iterable[Poses]:
        if is_track(path):
            return read_track(path)[0]
        frames = self._read_frames(path, min_interval_s=min_interval_s)
        outputs = run_stages([stage_factory.create_pose_stage(self.inference_config)], frames)
        return (poses for poses in outputs if isinstance(poses, Poses))

    def recognise_moves(self, path: Path) -> Timeline:
        """Return each fencer's segments before the lanes are merged, so they may overlap in time."""
        from fera_live.analysis.moves.motion import iterate_motion_steps
        from fera_live.analysis.moves.recogniser import recognise_moves

        model = stage_factory.load_move_network(resolve_move_model(self.models))
        steps = iterate_motion_steps(self.estimate_poses(path, MIN_POSE_INTERVAL_S))
        return dict(zip(SIDES, recognise_moves(model, steps)))

    def judge_touches(
        self,
        path: Path,
        call_config: CallConfig,
        regions: LampRegions,
        manual_touches: Sequence[Touch],
        delay_s: float | None = None,
    ) -> Iterable[Call]:
        """Return a call for each touch. `delay_s` is the video's lag behind the lamps; None estimates it."""
        if is_timeline(path):
            return _judge_timeline_touches(path, call_config, manual_touches, delay_s)
        if not is_track(path):
            touches = self._read_touches(path, call_config, regions, manual_touches, delay_s)
            messages = self._read_frames_near_touches(
                path, touches, manual_touches, POSE_WINDOW_BEFORE_S, POSE_WINDOW_AFTER_S, MIN_POSE_INTERVAL_S
            )
            pose_stage = stage_factory.create_pose_stage(self.inference_config)
            return self._run_pipeline(messages, [pose_stage], call_config, touches)
        poses, touches = read_track(path, manual_touches)
        if not touches:
            raise InputError(f"{path}: contains no touch; give one with --touch")
        touches = _apply_delay(touches, delay_s)
        messages = chain(touches, _check_stream_end(poses, manual_touches, path))
        return self._run_pipeline(messages, [], call_config, touches)

    def judge_and_save_touches(
        self,
        path: Path,
        call_config: CallConfig,
        regions: LampRegions,
        manual_touches: Sequence[Touch],
        store_directory: Path,
        delay_s: float | None = None,
    ) -> Iterator[tuple[Call, int]]:
        """Yield (call, bout id) for each touch in a video, and save it with its clip and track in `store_directory`."""
        from fera_live.history.recorder.stage import POST_ROLL_S, PRE_ROLL_S
        from fera_live.history.store.clip_retention import enforce_retention
        from fera_live.history.store.database import Store
        from fera_live.history.store.records import SourceVideo
        from fera_live.history.store.runs import create_run
        from fera_live.history.store.video_bouts import VideoHistoryWriter, find_video_bout

        if not is_video(path):
            raise InputError(f"{path}: only a video can be saved in the history")
        touches = self._read_touches(path, call_config, regions, manual_touches, delay_s)
        messages = self._read_frames_near_touches(path, touches, manual_touches, PRE_ROLL_S + 0.6, POST_ROLL_S + 0.2)
        if not touches:
            return
        clock = read_player_clock(path)
        size_bytes = path.stat().st_size
        video = SourceVideo(size_bytes, clock.slow_motion, len(touches))
        with Store(store_directory) as store:
            if earlier_bout := find_video_bout(store, path.name, size_bytes):
                log.warning("%s: appears to be stored already, as bout %d; saving it again", path, earlier_bout)
            with store.write_transaction():
                run = create_run(store, path.name, call_config, self.inference_config, resolve_move_model(self.models))
                writer = VideoHistoryWriter(store, run, video)
            self.on_bout_opened(writer.bout_id, len(touches))
            # The writer precedes the referee, so that it receives each touch before that touch's call.
            upstream_stages = [
                stage_factory.create_pose_stage(self.inference_config),
                stage_factory.create_recorder_stage(store, run),
                writer,
            ]
            for call in self._run_pipeline(messages, upstream_stages, call_config, touches):
                enforce_retention(store)
                yield call, writer.bout_id
            writer.mark_complete(any(is_known_damaged(chapter) for chapter, _ in clock.chapters))

    def _read_touches(
        self,
        path: Path,
        call_config: CallConfig,
        regions: LampRegions,
        manual_touches: Sequence[Touch],
        delay_s: float | None,
    ) -> list[Touch]:
        """Return the latest revision of each touch in the video at `path`, with its `delay_s`."""
        from fera_live.analysis.timing.recording import estimate_delays

        frames = self._read_frames(path, manual_touches)
        regions = regions or ({} if manual_touches else self._locate_lamps(path))
        stage_factory.create_pose_stage(self.inference_config)  # raises for an invalid model before the lamp pass
        if not regions:
            return _apply_delay(list(manual_touches), delay_s)
        outputs = run_stages(
            stage_factory.create_touch_stages(regions, manual_touches, call_config.weapon),
            _check_stream_end(frames, manual_touches, path),
        )
        touches = {message.id: message for message in outputs if isinstance(message, Touch)}
        if delay_s is not None:
            return _apply_delay(list(touches.values()), delay_s)
        merged_manual_touches = [touches.pop(touch.id) for touch in manual_touches if touch.id in touches]
        return merged_manual_touches + estimate_delays(path, list(touches.values()), regions)

    def _read_frames_near_touches(
        self,
        path: Path,
        touches: list[Touch],
        manual_touches: Sequence[Touch],
        before_s: float,
        after_s: float,
        min_interval_s: float = 0,
    ) -> Iterator[Message]:
        """Return `touches`, merged by time with the frames from `before_s` before each to `after_s` after it."""
        from fera_live.sources.camera.spans import read_frames_in_spans
        from fera_live.sources.camera.video_reader import VideoReader, prefetch_frames

        keyframes_s, end_s = VideoReader(path).scan_keyframes()
        check_touches_in_range(manual_touches, path, end_s)

        def read_with_progress() -> Iterator[Frame]:
            for frame in prefetch_frames(read_frames_in_spans(path, keyframes_s, spans, min_interval_s)):
                self.on_progress(frame.t, spans[-1][1])
                yield frame

        touches = sorted(touches, key=lambda touch: touch.time_s)
        spans = [
            (touch.hit_time_s - before_s, max(touch.lamp_s.values()) + max(0, touch.delay_s) + after_s)
            for touch in touches
        ]
        frames = read_with_progress() if touches else ()
        timed_streams = ((frame.t, frame) for frame in frames), ((touch.time_s, touch) for touch in touches)
        return (message for _, message in heapq.merge(*timed_streams, key=lambda entry: entry[0]))

    def _locate_lamps(self, path: Path) -> LampRegions:
        from fera_live.analysis.touch.lamp_locator import LampsNotFoundError, find_lamps

        try:
            regions = find_lamps(self._read_frames(path))
        except LampsNotFoundError as error:
            raise InputError(f"{path}: {error}; {NO_LAMPS_HINT}", "no_lamps") from None
        message = "%s: found these lamps, which --lamps can correct: %s"
        log.warning(message, path, json.dumps(regions), extra={"notice": "lamps_found"})
        return regions

    def _run_pipeline(
        self, messages: Iterable[Message], upstream_stages: list[Stage], call_config: CallConfig, touches: list[Touch]
    ) -> Iterator[Call]:
        hit_times_s = [touch.hit_time_s for touch in touches]
        moves_stage = stage_factory.create_moves_stage(resolve_move_model(self.models), hit_times_s)
        outputs = run_stages([*upstream_stages, moves_stage, stage_factory.create_referee_stage(call_config)], messages)
        return (call for call in merge_explanations(outputs) if isinstance(call, Call))

    def _read_frames(
        self, path: Path, manual_touches: Sequence[Touch] = (), min_interval_s: float = 0
    ) -> Iterator[Frame]:
        from fera_live.sources.camera.spans import create_interval_filter
        from fera_live.sources.camera.video_reader import VideoReader, prefetch_frames

        video = VideoReader(path)
        check_touches_in_range(manual_touches, path, video.duration_s or math.inf)

        def read_with_progress() -> Iterator[Frame]:
            for frame in prefetch_frames(video.read_frames(frame_filter=create_interval_filter(min_interval_s))):
                self.on_progress(frame.t, video.duration_s)
                yield frame

        return read_with_progress()


def _apply_delay(touches: list[Touch], delay_s: float | None) -> list[Touch]:
    return touches if delay_s is None else [replace(touch, delay_s=delay_s) for touch in touches]


def _judge_timeline_touches(
    path: Path, call_config: CallConfig, manual_touches: Sequence[Touch], delay_s: float | None
) -> list[Call]:
    from fera_live.analysis.explanation.explainer import LanguageModelExplainer
    from fera_live.analysis.referee.calls import judge_timeline

    timeline, touches = read_timeline(path, manual_touches)
    verdicts = [judge_timeline(timeline, touch, call_config) for touch in _apply_delay(touches, delay_s)]
    explainer = LanguageModelExplainer(call_config)
    explainer.load_model()
    return [explainer(verdict).apply_to_call(verdict.call) for verdict in verdicts]


def read_embedded_touches(path: Path) -> list[Touch]:
    """Return the touches that a timeline or a track file contains. A video has none."""
    if is_timeline(path):
        return read_timeline(path)[1]
    return read_track(path)[1] if is_track(path) else []


def _check_stream_end[Stream: TimedMessage](
    messages: Iterable[Stream], touches: Sequence[Touch], path: Path
) -> Iterator[Stream]:
    """Yield `messages`, and then raise `InputError` if any of `touches` is after the last one."""
    end_s = 0.0
    for message in messages:
        end_s = message.t
        yield message
    check_touches_in_range(touches, path, end_s)
