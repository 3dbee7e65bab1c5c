"""The server's settings, listening socket and access tokens."""

import secrets
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from fera_live.analysis.model_selection.selection import InferenceConfig
from fera_live.analysis.referee.config import CallConfig
from fera_live.core.clock import Timestamp
from fera_live.web.server.listener import list_page_urls


class ServerAccess(NamedTuple):
    """The listening socket, and the token of each role."""

    listener: socket.socket
    referee_token: str
    audience_token: str

    @classmethod
    def from_listener(cls, listener: socket.socket, tokens: Sequence[str] = ()) -> Self:
        """`tokens` are the referee's and the audience's. If empty, two random 128-bit tokens are generated."""
        return cls(listener, *(tokens or [secrets.token_urlsafe(16) for _ in range(2)]))

    def list_urls(self, token: str) -> list[str]:
        return list_page_urls(self.listener, token)


class ServerConfig(NamedTuple):
    store_directory: Path
    temp_directory: Path
    call_config: CallConfig
    start_time: Timestamp
    models_directory: Path | None = None  # `--models`, which is passed to the upload and rejudging processes
    profile_path: Path | None = None
    uses_webcam: bool = False  # whether the set-up page may select another webcam
    is_demo: bool = False
    inference_config: InferenceConfig | None = None  # of the live run
    overrides: Mapping[str, object] = {}  # the profile fields that the command line set, for this run only
