"""Plots a reviewer's saliency: Grad-CAM on the key frame, above the temporal attention weights."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from fera_live.history.store.opinion import Saliency
from fera_live.sources.camera.recording import VideoPath
from fera_live.sources.camera.spans import read_frames_per_span
from fera_live.sources.camera.video_reader import VideoReader


def plot_saliency(video: Path, contact_s: float, saliency: Saliency, title: str) -> Figure:
    video = VideoPath(video, slow_motion=1)  # the times in `saliency` are player times
    ((frame, *_),) = read_frames_per_span(
        video, VideoReader(video).scan_keyframes()[0], [(saliency.key_frame_s - 1e-3, saliency.key_frame_s + 1e-3)]
    )
    height, width = frame.pixels.shape[:2]
    figure = Figure((9, min(9 * height / width, 9) + 2), layout="constrained")
    image_axes, attention_axes = figure.subplots(2, height_ratios=(min(9 * height / width, 9), 1.2))
    image_axes.imshow(frame.pixels[..., ::-1], extent=(0, 1, 1, 0))
    left, top, right, bottom = saliency.box
    heatmap = np.array(saliency.heatmap) / 100
    overlay = colormaps["autumn"](heatmap, 0.65 * heatmap)
    image_axes.imshow(overlay, extent=(left, right, bottom, top), interpolation="bicubic")
    image_axes.plot([left, right, right, left, left], [top, top, bottom, bottom, top], "w:", lw=1)
    image_axes.set(xlim=(0, 1), ylim=(1, 0), aspect=height / width, xticks=[], yticks=[])
    image_axes.set_title(title, parse_math=False)

    times_s = np.subtract(saliency.times_s, contact_s)
    colours = ["tab:orange" if abs(t - saliency.key_frame_s) < 1e-3 else "tab:grey" for t in saliency.times_s]
    attention_axes.bar(times_s, saliency.attention, 0.8 * max(np.ptp(times_s), 0.5) / len(times_s), color=colours)
    attention_axes.axvline(0, color="k", lw=1)
    attention_axes.set(xlabel="Seconds from the contact. The key frame is orange.", ylabel="Attention")
    return figure
