"""Samples an incident's frames, and crops them to a smoothed box around its two people."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from fera_live.bus.messages import Frame, Poses
from fera_live.core.types import Array

MIN_KEYPOINT_SCORE = 0.4  # of a visible joint, as in FoulMFNet
MARGINS = np.array([1.15, 1.5])  # x and y scale of the joints' bounding box, as blades and boots extend past it
# Both people need this many visible joints in this fraction of the steps, or stray joints would define the crop.
MIN_VISIBLE_JOINTS = 9
MIN_VISIBLE_FRACTION = 0.25
MIN_CROP_HEIGHT = 0.2  # as a fraction of the image's height
SMOOTHING_S = 0.2  # the standard deviation of the Gaussian filter on the crop's centre
MAX_POSE_AGE_S = 0.15  # a frame with no pose this near in time has no visible joints


class CroppedClip(NamedTuple):
    """Arrays with one row per step. Coordinates are in units of the crop's height, except in `boxes`."""

    t: Array  # (steps,) the timestamps of the sampled frames
    crops: Array  # (steps, height, width, 3) BGR
    boxes: Array  # (steps, 4) each crop's x1, y1, x2, y2 as fractions of the image
    joints: Array  # (steps, 2, 17, 2) relative to the crop's centre, NaN if not visible
    scores: Array  # (steps, 2, 17), 0 if not visible
    crop_positions: Array  # (steps, 2) the crop's centre, compensated for camera pan

    @property
    def has_people(self) -> bool:
        return bool(_find_two_person_steps(self.scores > 0).any())


def crop_clip(frames: Sequence[Frame], poses: Sequence[Poses], times: Array, size: tuple[int, int]) -> CroppedClip:
    """Crop the frame nearest each of `times`, and resize it to `size`, which is (width, height).

    `poses` are in the pixel coordinates of `frames`. A time outside the video repeats the first or the last frame.
    """
    frames = [frames[index] for index in _find_nearest_indices([frame.t for frame in frames], times)]
    t = np.array([frame.t for frame in frames])
    poses = [poses[index] for index in _find_nearest_indices([frame_poses.t for frame_poses in poses], t)]
    xy = np.array([frame_poses.xy for frame_poses in poses], float)
    scores = np.array([frame_poses.score for frame_poses in poses], float)
    is_recent = abs(np.array([frame_poses.t for frame_poses in poses]) - t) <= MAX_POSE_AGE_S
    visible = (scores >= MIN_KEYPOINT_SCORE) & np.isfinite(xy).all(-1) & is_recent[:, None, None]
    xy[~visible] = np.nan
    image_size = np.array(frames[0].pixels.shape[1::-1])
    centres, extent = _compute_crop_boxes(xy, times, image_size, size[0] / size[1])
    crops = [
        cv2.resize(cv2.getRectSubPix(frame.pixels, extent.tolist(), centre), size, interpolation=cv2.INTER_AREA)
        for frame, centre in zip(frames, centres.tolist())
    ]
    boxes = np.hstack([centres - extent / 2, centres + extent / 2]) / np.tile(image_size, 2)
    crop_positions = centres + [(frame_poses.camera_x, 0) for frame_poses in poses]
    joints = (xy - centres[:, None, None]) / extent[1]
    return CroppedClip(
        t, np.stack(crops), boxes, joints, np.where(visible, scores, 0).clip(max=1), crop_positions / extent[1]
    )


def _find_nearest_indices(times: list[float], query_times: Array) -> list[int]:
    return np.searchsorted(np.convolve(times, [0.5, 0.5])[1:-1], query_times).tolist()


def _find_two_person_steps(visible: Array) -> Array:
    """Return a mask of the steps with both people visible. It is all false below `MIN_VISIBLE_FRACTION`."""
    has_both = (visible.sum(2) >= MIN_VISIBLE_JOINTS).all(1)
    return has_both & (has_both.mean() >= MIN_VISIBLE_FRACTION)


def _compute_crop_boxes(xy: Array, times: Array, image_size: Array, aspect_ratio: float) -> tuple[Array, Array]:
    """Return each step's crop centre, and one (width, height) for all. Without both people, it is the whole image."""
    has_both = _find_two_person_steps(np.isfinite(xy[..., 0]))
    if not has_both.any():
        return np.tile(image_size / 2, (len(xy), 1)), image_size
    low = np.nanmin(xy[has_both], (1, 2))
    high = np.nanmax(xy[has_both], (1, 2))
    centres = np.stack([np.interp(times, times[has_both], column) for column in (low + high).T / 2], 1)
    centres = gaussian_filter1d(centres, SMOOTHING_S / (times[1] - times[0]), axis=0, mode="nearest")
    height = np.clip(
        (np.median(high - low, 0) * MARGINS / (aspect_ratio, 1)).max(),
        MIN_CROP_HEIGHT * image_size[1],
        image_size.max(),
    )
    return centres.clip(0, image_size - 1), np.rint([aspect_ratio * height, height]).astype(int)
