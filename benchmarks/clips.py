"""Derives benchmark videos of other resolutions, frame rates and durations from a clip."""

from pathlib import Path

import av
import cv2
import typer

from fera_live.sources.camera.video_reader import VideoReader


def loop_clip(clip: Path, output: Path, duration_s: float) -> None:
    """Remux `clip` repeatedly into `output`, until it lasts at least `duration_s`. Each repeat starts with a cut."""
    with av.open(clip) as source, av.open(output, "w") as destination:
        stream = destination.add_stream_from_template(source.streams.video[0])
        packets = [
            (bytes(source_packet), source_packet.pts, source_packet.dts, source_packet.is_keyframe)
            for source_packet in source.demux(video=0)
            if source_packet.dts is not None
        ]
        time_base = source.streams.video[0].time_base
        clip_duration = source.streams.video[0].duration
        if not (time_base and clip_duration):
            raise typer.BadParameter(f"{clip}: the video stream has no duration or time base")
        for offset in range(0, int(duration_s / time_base), clip_duration):
            for data, pts, dts, is_keyframe in packets:
                packet = av.Packet(data)
                packet.stream = stream
                packet.time_base = time_base
                packet.is_keyframe = is_keyframe
                packet.pts = (pts or 0) + offset
                packet.dts = dts + offset
                destination.mux(packet)


def resample_clip(clip: Path, output: Path, height: int, fps: int, touch_s: float, duration_s: float) -> None:
    """Write a 16:9 video that ends 1 s after `touch_s`, padded at its start by ping-pong looping the fencing."""
    video = VideoReader(clip)
    frames = [frame.pixels for frame in video.read_frames() if frame.t <= touch_s + 1]
    fencing_frames = frames[: round((touch_s - 0.2) * video.fps)]
    while len(frames) < duration_s * video.fps + 1:
        frames = fencing_frames + fencing_frames[::-1] + frames
    size = height * 16 // 9, height
    with av.open(output, "w") as file:
        stream = file.add_stream("libx264", fps, {"preset": "veryfast", "g": str(2 * fps)})
        stream.codec_context.width, stream.codec_context.height = size
        for remaining_count in range(round(duration_s * fps), 0, -1):
            image = cv2.resize(frames[-max(1, round(remaining_count * video.fps / fps))], size)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image.astype("uint8"), "bgr24")))
        file.mux(stream.encode())
