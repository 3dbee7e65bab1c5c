"""The configuration of a live run, which the supervisor passes to every worker."""

import contextlib
import hashlib
from pathlib import Path
from typing import NamedTuple

from fera_live.analysis.model_selection.selection import DEFAULT_FPS, InferenceConfig
from fera_live.analysis.referee.config import CallConfig
from fera_live.bus.broker import BusEndpoints
from fera_live.bus.messages import Touch
from fera_live.core.files import get_file_fingerprint
from fera_live.core.piste_profile import Profile
from fera_live.web.server.config import ServerAccess, ServerConfig


class SimulatedSource(NamedTuple):
    seed: int


Source = int | Path | str | SimulatedSource  # a webcam index, a file, a stream's URL, or a rendered bout


class LiveSettings(NamedTuple):
    """The command-line options, combined with the piste's profile."""

    source: Source | None  # None selects the profile's webcam, which may be absent at start-up
    profile: Profile = Profile()
    profile_file: Path | None = None  # the file that the set-up page writes
    models: Path | None = None
    is_demo: bool = False  # prefers the built-in models, which are trained on rendered fencers too and need no download
    simulated_poses: bool = False
    touches: tuple[Touch, ...] = ()
    call_config: CallConfig = CallConfig()
    speed: float = 1.0
    box_recording: Path | None = None  # replayed instead of connecting to the profile's box
    store: Path | None = None  # the store's directory; None uses a temporary one
    certificate_fingerprint: str | None = None  # the SHA-256 of a stream's trusted TLS certificate
    is_delay_explicit: bool = False  # the profile's camera_delay_s came from the command line, so 0 is not "unset"
    overridden_fields: tuple[str, ...] = ()  # the fields of `profile` that came from the command line

    @property
    def is_webcam(self) -> bool:
        return self.source is None or isinstance(self.source, int)

    @property
    def target_fps(self) -> float:
        """The frame rate that pose estimation must sustain. It is capped, since the move model runs at 25 Hz."""
        if not isinstance(self.source, Path):
            return DEFAULT_FPS
        from fera_live.sources.camera.video_reader import VideoReader

        with contextlib.closing(VideoReader(self.source)) as video:
            return min(video.fps, DEFAULT_FPS)

    @property
    def piste_name(self) -> str:
        """The source's name in the history. For a camera it is the profile's, since an index or a URL can change."""
        if isinstance(self.source, Path):
            return self.source.name
        return self.profile_file.stem if self.profile_file else "demo"


def compute_piste_key(profile_path: Path) -> str:
    """Return the key by which a run finds the previous run on the same piste."""
    return profile_path.resolve().as_uri()


def compute_video_key(video: Path) -> str:
    """Return a key that is stable while the file is unchanged. It is hashed, since a file name may name the fencers."""
    identity = get_file_fingerprint(video.resolve()), getattr(video, "slow_motion", None)
    return f"video:{hashlib.sha256(ascii(identity).encode()).hexdigest()[:24]}"


class RunContext(NamedTuple):
    """Everything that a worker needs to join a run, at start-up or after a restart."""

    name: str  # the run's name in the store
    settings: LiveSettings
    inference_config: InferenceConfig | None  # None if the poses are simulated
    bus: BusEndpoints
    server_config: ServerConfig
    access: ServerAccess  # the supervisor owns the listening socket, so the port survives a display restart
    start_s: float = 0.0  # the initial run time: above 0 for a video whose previous run was killed
