"""Deinterlaces video with FFmpeg's yadif filter, as an interlaced frame shows a moving object at two positions."""

import contextlib
from collections.abc import Iterator

import av
from av.filter import Graph


class Deinterlacer:
    """Outputs one frame per input, at the time of its first field. From the first interlaced frame, it lags by one."""

    def __init__(self) -> None:
        self._graph: Graph | None = None
        self._frame_format: tuple[int, int, str] | None = None

    def push_frame(self, frame: av.VideoFrame) -> Iterator[av.VideoFrame]:
        if self._graph and _get_frame_format(frame) != self._frame_format:
            yield from self.drain_frames()
        if not self._graph and frame.interlaced_frame:
            self._graph = _create_filter_graph(frame)
            self._frame_format = _get_frame_format(frame)
        yield from _filter_frame(self._graph, frame) if self._graph else [frame]

    def drain_frames(self) -> Iterator[av.VideoFrame]:
        """Yield the buffered frame, and discard the filter graph."""
        graph = self._graph
        self._graph = None
        if graph:
            yield from _filter_frame(graph, None)


def _get_frame_format(frame: av.VideoFrame) -> tuple[int, int, str]:
    return frame.width, frame.height, frame.format.name


def _create_filter_graph(frame: av.VideoFrame) -> Graph:
    graph = Graph()
    source = graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt=frame.format.name,
        time_base=str(frame.time_base),
        colorspace=str(frame.colorspace),
        range=str(frame.color_range),
    )
    graph.link_nodes(source, graph.add("yadif", deint="interlaced"), graph.add("buffersink")).configure()
    return graph


def _filter_frame(graph: Graph, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
    """Push `frame`, or None for the end of the stream, and yield the available output."""
    graph.vpush(frame)
    with contextlib.suppress(av.BlockingIOError, av.EOFError):
        while True:
            yield graph.vpull()
