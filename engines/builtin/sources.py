"""Reads the source data: annotated stills and unlabelled clips."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fera_live.core.skeleton import JOINT_COUNT, NOSE
from fera_live.core.types import Array
from fera_live.sources.camera.video_reader import VideoReader

FRAMES_PER_CLIP = 36
MIN_FRAME_STRIDE = 7  # closer frames are near-duplicates


class AnnotatedStill:
    def __init__(self, directory: Path, row: dict[str, Any]) -> None:
        self.path = directory / row["file"]
        self.group = row["group"]
        points = np.array(row.get("keypoints", []), float).reshape(-1, JOINT_COUNT, 3)
        self.xy = np.where(points[..., 2:] > 0, points[..., :2], np.nan)
        self.blades = np.array(row.get("blades", []), float).reshape(-1, 2, 2)
        if row.get("neck", [0])[-1] and row["head_top"][-1]:
            self.xy[0, NOSE] = np.mean([row["neck"][:2], row["head_top"][:2]], 0)

    def read_image(self) -> Array:
        return np.asarray(cv2.imread(str(self.path)))


def load_stills(data_directory: Path, kind: str) -> list[AnnotatedStill]:
    directory = data_directory / "stills" / kind
    lines = (directory / "labels.jsonl").read_text("utf-8").splitlines()
    return [AnnotatedStill(directory, json.loads(line)) for line in lines]


def list_clips(data_directory: Path) -> list[Path]:
    directory = data_directory / "clips"
    return [directory / name for name in json.loads((directory / "clips.json").read_text("utf-8"))]


def sample_frame_triples(clip: Path) -> Iterator[list[Array]]:
    """Yield [previous, current, next] images at evenly spaced positions in `clip`."""
    video = VideoReader(clip)
    stride = max(MIN_FRAME_STRIDE, round(video.duration_s * video.fps / FRAMES_PER_CLIP))
    recent_images: list[Array] = []
    for index, frame in enumerate(video.read_frames()):
        recent_images = [*recent_images[-2:], frame.pixels]
        if index % stride == 2:
            yield recent_images
