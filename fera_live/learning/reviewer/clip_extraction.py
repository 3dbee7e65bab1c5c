"""Extracts a cropped clip with poses for each incident, decoding each video once."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

import numpy as np

from fera_live.analysis.model_selection.paths import resolve_pose_models
from fera_live.analysis.model_selection.selection import InferenceConfig, select_inference_config
from fera_live.bus.messages import Frame, Poses
from fera_live.bus.stage import run_stages
from fera_live.core.errors import InputError, skip_on_reported_error
from fera_live.formats.track import read_track
from fera_live.learning.reviewer.config import FPS, ReviewerConfig
from fera_live.learning.reviewer.cropping import CroppedClip, crop_clip
from fera_live.learning.reviewer.incidents import Incident
from fera_live.learning.reviewer.player_tracking import track_players
from fera_live.runtime import stage_factory
from fera_live.sources.camera.recording import read_player_clock
from fera_live.sources.camera.spans import create_interval_filter, read_frames_per_span
from fera_live.sources.camera.video_reader import VideoReader

TRACKER_WARM_UP_S = 0.5  # decoded before the clip, so that the tracker has found the fencers
POSE_INTERVAL_S = 0.055  # the minimum time between posed frames; short enough for the tracker to associate them
MAX_UNTIMED_DURATION_S = 15.0  # a longer video needs an explicit contact time
POST_ROLL_S = 1.0  # an untimed fencing clip is assumed to end this long after the lamp, as a replay does

ErrorContextFactory = Callable[[], AbstractContextManager[object]]


class ClipExtractor:
    """`handle_errors` wraps each video and each incident, so that an invalid one does not abort the others."""

    def __init__(
        self, config: ReviewerConfig, models: Path | None, handle_errors: ErrorContextFactory = skip_on_reported_error
    ) -> None:
        self._config = config
        self._models = models
        self._handle_errors = handle_errors

    @cached_property
    def _inference_config(self) -> InferenceConfig:
        return select_inference_config(resolve_pose_models(self._models))

    def __call__(self, incidents: Iterable[Incident]) -> Iterator[tuple[Incident, CroppedClip]]:
        """Yield each incident, with `contact_s` resolved, and its clip, ordered by video and then by time."""
        by_video: dict[Path, list[Incident]] = defaultdict(list)
        for incident in incidents:
            by_video[incident.video].append(incident)
        if not all(incident.stored_track for video_incidents in by_video.values() for incident in video_incidents):
            # Load the models outside `handle_errors`, so that an invalid model is not reported as a video's error.
            stage_factory.load_pose_networks(self._inference_config)
        for video, video_incidents in by_video.items():
            with self._handle_errors():
                yield from self._extract_from_video(video, video_incidents)

    def _extract_from_video(self, video: Path, incidents: list[Incident]) -> Iterator[tuple[Incident, CroppedClip]]:
        keyframes_s, end_s = VideoReader(video).scan_keyframes()
        slow_motion = read_player_clock(video).slow_motion
        timed_incidents = []
        for incident in incidents:
            with self._handle_errors():
                timed_incidents.append((self._resolve_contact_s(incident, end_s, slow_motion), incident))
        timed_incidents.sort(key=lambda pair: pair[0])
        offsets_s = self._config.offsets_s
        spans = [
            (contact_s + offsets_s[0] - TRACKER_WARM_UP_S, contact_s + offsets_s[-1] + 1 / FPS)
            for contact_s, _ in timed_incidents
        ]
        for (contact_s, incident), frames in zip(
            timed_incidents, read_frames_per_span(video, keyframes_s, spans, 0.4 / FPS)
        ):
            with self._handle_errors():
                if not frames:
                    raise InputError(f"{video}: has no frames near {contact_s:g} s")
                poses = self._get_poses(incident, frames, contact_s)
                clip = crop_clip(frames, poses, contact_s + offsets_s, self._config.crop_size)
                yield incident._replace(contact_s=round(contact_s * slow_motion, 3)), clip

    def _resolve_contact_s(self, incident: Incident, end_s: float, slow_motion: float) -> float:
        """Return the contact in real time, which is also the unit of `end_s`. `incident.contact_s` is a player time."""
        sport = self._config.sport
        contact_s = incident.contact_s and incident.contact_s / slow_motion
        if contact_s is None:
            if end_s > MAX_UNTIMED_DURATION_S:
                raise InputError(
                    f"{incident.video}: lasts {end_s:.0f} s; a video over {MAX_UNTIMED_DURATION_S:g} s "
                    "needs the time of its incident"
                )
            contact_s = (
                max(0, end_s - POST_ROLL_S) if self._config.sport_name == "fencing" else sport.contact_frame / FPS
            )
        if not (math.isfinite(contact_s) and 0 <= contact_s <= end_s + 0.2):
            raise InputError(f"{incident.video}: ends at {end_s:.1f} s, so it has no incident at {contact_s:g} s")
        return round(contact_s * slow_motion, 3) / slow_motion

    def _get_poses(self, incident: Incident, frames: Sequence[Frame], contact_s: float) -> list[Poses]:
        """Return the stored or newly estimated poses, in the pixel coordinates of `frames`."""
        is_fencing = self._config.sport_name == "fencing"
        is_due = create_interval_filter(POSE_INTERVAL_S if is_fencing else 0.9 * self._config.preset.stride / FPS)
        sampled_frames = [frame for frame in frames if is_due(frame.t)]
        if incident.stored_track:
            poses = list(read_track(incident.stored_track.path)[0])
            width = incident.stored_track.image_width
        elif is_fencing:
            messages = run_stages([stage_factory.create_pose_stage(self._inference_config)], sampled_frames)
            poses = [message for message in messages if isinstance(message, Poses)]
            width = frames[0].size[0]
        else:
            return track_players(sampled_frames, contact_s, *stage_factory.load_pose_networks(self._inference_config))
        scale = frames[0].pixels.shape[1] / width
        return [
            Poses(frame_poses.t, np.multiply(frame_poses.xy, scale), frame_poses.score, frame_poses.camera_x * scale)
            for frame_poses in poses
        ]
