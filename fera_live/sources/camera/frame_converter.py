"""Converts decoded frames to upright SDR BGR images, as a video player displays them."""

import cv2
import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter

from fera_live.core.types import Array
from fera_live.sources.camera.hdr import HLG, PQ, tone_map_to_sdr

Size = tuple[int, int]  # (width, height)

# Code points of ITU-T H.273.
UNSPECIFIED = 2
BT2020 = 9
SUPPORTED_MATRICES = (UNSPECIFIED, 1, 4, 5, 6, 7, BT2020)


def clear_wrong_colour_tags(frame: VideoFrame) -> None:
    """Clear tags that no camera writes: a matrix such as YCgCo, or an HDR transfer on 8-bit video without BT.2020."""
    if frame.colorspace not in SUPPORTED_MATRICES and not frame.format.is_rgb:
        frame.colorspace = UNSPECIFIED
    is_wide_gamut = BT2020 in (frame.colorspace, frame.color_primaries)
    if frame.color_trc in (PQ, HLG) and not is_wide_gamut and frame.format.components[0].bits <= 8:
        frame.color_trc = UNSPECIFIED


class FrameConverter:
    def __init__(self, first_frame: VideoFrame) -> None:
        self._scaler = VideoReformatter()
        self._converter = VideoReformatter()
        # The display matrix maps (x, y) to (ax + cy, bx + dy). Its rotation angle alone would omit a reflection.
        matrix = first_frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._is_transposed = abs(b) > abs(a)
        y_scale, x_scale = (b, c) if self._is_transposed else (d, a)
        self._flipped_axes = [axis for axis, sign in enumerate((y_scale, x_scale)) if sign < 0]

    def get_upright_size(self, size: Size) -> Size:
        return size[::-1] if self._is_transposed else size

    def convert_frame(self, frame: VideoFrame, size: Size) -> Array:
        """Scale `frame` to `size`, then apply the display matrix. Return a (height, width, 3) uint8 BGR array."""
        # Two steps, because FFmpeg's fast path applies only to a conversion with no scaling or filtering.
        scaled = self._scaler.reformat(frame, *size, threads=1)
        converted = self._converter.reformat(scaled, format="bgr24", interpolation="FAST_BILINEAR", threads=1)
        image = tone_map_to_sdr(converted.to_ndarray(), frame.color_trc)
        if self._is_transposed:
            image = cv2.transpose(image)
        for axis in self._flipped_axes:
            image = cv2.flip(image, axis)
        return np.ascontiguousarray(image)
