"""Type aliases and protocols that several packages share."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np

Array = np.ndarray[Any, Any]


class ProgressWrapper(Protocol):
    """Wraps an iterable in a progress bar. It has the signature of `rich.progress.track`."""

    def __call__[T](self, sequence: Iterable[T], /, *, description: str, total: float | None = None) -> Iterable[T]: ...
