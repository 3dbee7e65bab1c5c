"""Keeps the lamp regions on a scoring box when the camera is bumped or pans."""

from statistics import median

import cv2
import numpy as np

from fera_live.analysis.touch.marked_view import load_or_save_view
from fera_live.core.types import Array

TEMPLATE_SIZE, SCENE_SIZE = np.array([48, 32]), np.array([48, 28])  # in samples
NEAR_RADIUS, FAR_RADIUS = 4, 40  # in samples; a wider search could find the next piste's box
MIN_CORRELATION = 0.55
CLOSE_CORRELATION = 0.75
SCENE_TILES = (6, 4)
MIN_MOVED_FRACTION = 0.6
STILL_CORRELATION = 0.9
SAME_VIEW_CORRELATION = 0.4
NOISE_FLOOR = 0.005  # added to each tile's moments, so that a plain wall matches a plain wall
MIN_CONTRAST = 0.1  # a template with a lower standard deviation has nothing to track
DEADBAND = 0.25  # in samples; a fixed camera's regions must not random-walk
TEMPLATE_UPDATE_RATE = 0.1
MIN_STILL_FRAMES = 25
UPDATE_FRAMES = 5


class BoxTracker:
    """Tracks the box by template matching on local contrast.

    A shift is accepted only if the whole scene has moved too, so the regions never follow an occluding fencer.
    """

    def __init__(self, image: Array, boxes: Array) -> None:
        """`boxes` is (lamps, 4), in the pixels of `image`."""
        low, high = boxes[:, :2].min(0), boxes[:, 2:].max(0)
        lamp_height = np.median(boxes[:, 3] - boxes[:, 1])
        self._frame_size = np.array(image.shape[1::-1])
        margin = np.maximum(0.3 * (high - low)[0], np.array([2, 3]) * lamp_height)
        self._centre = (low + high) / 2
        self._step = np.maximum(1, (high - low + 2 * margin) / TEMPLATE_SIZE)
        self.shift = np.zeros(2)
        self.is_lost = False
        self._template = self._sample_box(image, 0)
        self._scene = self._sample_scene(image, self.shift)
        self._scene_shift = self.shift
        self._still_frame_count = 0

    def restore_marked_view(self, key: object) -> None:
        """Track from the view that the first tracker with this `key` started with. It holds only coarse edges."""
        view = load_or_save_view(key, np.vstack([self._template, self._scene]))
        self._template, self._scene = np.split(view, [len(self._template)])

    def locate_box(self, image: Array) -> None:
        """Update `shift`, in pixels, and `is_lost`."""
        self._still_frame_count += 1
        if cv2.meanStdDev(self._template)[1] < MIN_CONTRAST:
            return
        offset, correlation = self._match_template(image, NEAR_RADIUS)
        if correlation >= CLOSE_CORRELATION and np.abs(offset).max() <= DEADBAND:
            self._accept_shift(image, self.shift, is_scene_stale=self._still_frame_count % UPDATE_FRAMES == 0)
            return
        unmoved = self._correlate_scene(image, self.shift)
        unmoved_correlation = median(unmoved.tolist())  # NumPy's is ten times slower on so few values
        self.is_lost = unmoved_correlation < SAME_VIEW_CORRELATION
        # A box's lamps are alike, so after a bump the nearest peak may be one lamp off.
        if correlation < CLOSE_CORRELATION and unmoved_correlation < STILL_CORRELATION:
            offset, correlation = self._match_template(image, FAR_RADIUS)
        if correlation >= MIN_CORRELATION:
            shift = self.shift + offset * self._step
            moved = self._correlate_scene(image, shift)
            if np.abs(offset).max() <= DEADBAND:
                self._accept_shift(image, self.shift, is_scene_stale=self.is_lost)
            elif self.is_lost or (moved > unmoved).mean() >= MIN_MOVED_FRACTION:
                self._still_frame_count = 0
                self._accept_shift(image, shift, is_scene_stale=median(moved.tolist()) < STILL_CORRELATION)

    def update_template(self, image: Array) -> None:
        """Call it while every lamp is visibly dark. It does nothing during a pan, in which the template would drift."""
        if self._still_frame_count >= MIN_STILL_FRAMES and self._still_frame_count % UPDATE_FRAMES == 0:
            cv2.accumulateWeighted(self._sample_box(image, 0), self._template, TEMPLATE_UPDATE_RATE)

    def _accept_shift(self, image: Array, shift: Array, is_scene_stale: bool) -> None:
        x, y = self._centre + shift
        self.shift = shift
        self.is_lost = not (0 <= x < self._frame_size[0] and 0 <= y < self._frame_size[1])
        if is_scene_stale:
            self._scene = self._sample_scene(image, np.zeros(2))
            self._scene_shift = shift

    def _match_template(self, image: Array, radius: int) -> tuple[Array, float]:
        """Return the peak's sub-sample offset and its correlation. A peak on the search window's edge is no match."""
        scores = cv2.matchTemplate(self._sample_box(image, radius), self._template, cv2.TM_CCOEFF_NORMED)
        _, peak, _, (x, y) = cv2.minMaxLoc(scores)
        if not (0 < x < 2 * radius and 0 < y < 2 * radius):
            return np.zeros(2), 0
        before, after = scores[(y, y - 1), (x - 1, x)], scores[(y, y + 1), (x + 1, x)]
        return np.array([x, y]) - radius + (after - before) / (2 * (2 * peak - before - after) + 1e-6), peak

    def _sample_box(self, image: Array, radius: int) -> Array:
        return _sample_edges(image, self._centre + self.shift, self._step, TEMPLATE_SIZE + 2 * radius)

    def _sample_scene(self, image: Array, offset: Array) -> Array:
        centre = self._frame_size / 2 + offset
        return _sample_edges(image, centre, 0.9 * self._frame_size / SCENE_SIZE, SCENE_SIZE)

    def _correlate_scene(self, image: Array, shift: Array) -> Array:
        """One correlation per tile, so that a fencer's strong edges cannot outvote a plain hall."""
        scene = self._sample_scene(image, shift - self._scene_shift)
        products = cv2.merge([scene * self._scene, scene * scene, self._scene * self._scene])
        means = cv2.resize(products, SCENE_TILES, interpolation=cv2.INTER_AREA) + NOISE_FLOOR
        return (means[..., 0] / np.sqrt(means[..., 1] * means[..., 2])).ravel()


def _sample_edges(image: Array, centre: Array, step: Array, size: Array) -> Array:
    """Local contrast, squashed to -1..1, so that neither exposure nor a lit lamp dominates a correlation."""
    (x, y) = centre - step * size / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    transform = np.array([[step[0], 0, x], [0, step[1], y]])
    samples = cv2.warpAffine(image, transform, size.tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    grey = cv2.cvtColor(samples, cv2.COLOR_BGR2GRAY).astype(np.float32)
    contrast = cv2.blur(grey, (2, 2)) - cv2.blur(grey, (8, 8))
    return contrast / (np.abs(contrast) + 10)
