"""A ring buffer of recent frames in shared memory. Only a `FrameHandle` is sent through the sockets."""

import contextlib
import ctypes
import multiprocessing
import sys
from collections.abc import Iterator
from multiprocessing.shared_memory import SharedMemory

import numpy as np

from fera_live.bus.messages import MAX_FRAME_PIXELS, Frame, TimedMessage

SLOT_COUNT = 20  # 55 MB, within a container's default 64 MB of shared memory
SLOT_DTYPE = np.dtype(
    [("serial", "i8"), ("t", "f8"), ("shape", "i8", 3), ("size", "i8", 2), ("pixels", "u1", 3 * MAX_FRAME_PIXELS)]
)
EMPTY_SERIAL = 0  # also marks a slot that is being written
USES_NAMED_MEMORY = sys.platform == "darwin"  # on macOS, RawArray is backed by a file on disk

RingMemory = ctypes.Array[ctypes.c_ubyte] | SharedMemory


class FrameHandle(TimedMessage, frozen=True):
    serial: int


@contextlib.contextmanager
def allocate_ring_memory() -> Iterator[RingMemory]:
    """Yield the ring's memory. It is anonymous where possible, so that it is freed even if every process is killed."""
    if not USES_NAMED_MEMORY:
        yield multiprocessing.RawArray(ctypes.c_ubyte, SLOT_COUNT * SLOT_DTYPE.itemsize)
        return
    memory = SharedMemory(create=True, size=SLOT_COUNT * SLOT_DTYPE.itemsize)
    try:
        yield memory
    finally:
        memory.unlink()


class FrameRing:
    """A single writer never blocks. A reader detects an overwritten slot by its serial number, as in a seqlock."""

    def __init__(self, memory: RingMemory) -> None:
        buffer = memory.buf if isinstance(memory, SharedMemory) else memoryview(memory)
        self._slots = np.ndarray(SLOT_COUNT, SLOT_DTYPE, buffer)

    def write_frame(self, frame: Frame) -> FrameHandle:
        serial = int(self._slots["serial"].max()) + 1
        slot = self._slots[serial % SLOT_COUNT]
        slot["serial"] = EMPTY_SERIAL
        slot["t"] = frame.t
        slot["shape"] = frame.pixels.shape
        slot["size"] = frame.size
        slot["pixels"][: frame.pixels.size] = frame.pixels.ravel()
        slot["serial"] = serial
        return FrameHandle(frame.t, serial)

    def read_frame(self, serial: int) -> Frame | None:
        """Return a copy of frame `serial`, or None if its slot was overwritten before the copy completed."""
        slot = self._slots[serial % SLOT_COUNT]
        t = float(slot["t"])
        shape = slot["shape"].copy()
        width, height = slot["size"].tolist()
        pixels = slot["pixels"][: shape.prod()].copy()
        return Frame(t, pixels.reshape(shape), (width, height)) if slot["serial"] == serial else None

    def clear_frames(self) -> None:
        self._slots["serial"] = EMPTY_SERIAL

    def read_all_frames(self) -> Iterator[Frame]:
        """Yield the buffered frames, oldest first. A restarted writer restores its state from them."""
        serials = sorted(set(self._slots["serial"].tolist()) - {EMPTY_SERIAL})
        return filter(None, map(self.read_frame, serials))
