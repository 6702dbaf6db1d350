"""Recorded files, decoded by PyAV as fast as the machine allows."""

import math
import os
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from av.video.reformatter import ColorRange

from fracas.errors import VideoError
from fracas.video.extent import Extent, promised_seconds
from fracas.video.picture import MAX_PIXELS, Picture, require_size
from fracas.video.sampling import MAX_GAP_SECONDS, TOO_FEW_FRAMES, Frame, Sampler
from fracas.video.view import View

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".asf", ".wmv", ".flv", ".ogv"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".dav", ".264", ".h264", ".265", ".h265", ".hevc"),
}

# FFmpeg also opens text, pictures and playlists as video.
_NOT_VIDEO_FORMATS = re.compile(r"tty|bin|xbin|adf|idf|ico|image2|hls|dash|concat|.*_pipe")
_PLANAR_YUV = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p"}
_BT709, _UNSPECIFIED = 1, 2
# A playlist saved under a video's name must not make us open network addresses.
_OPEN_SETTINGS: dict[str, Any] = {"container_options": {"protocol_whitelist": "file"}}
_CODEC_OPTIONS = {"max_pixels": str(2 * MAX_PIXELS)}
# Given `options`, PyAV 14 crashes on formats that declare their streams late, such as FLV.
if int(av.__version__.split(".")[0]) >= 19:
    _OPEN_SETTINGS["options"] = _CODEC_OPTIONS
if "metadata_errors" in (av.open.__doc__ or ""):
    # Older PyAV, as on the Nano, would refuse a video whose title is not UTF-8.
    _OPEN_SETTINGS["metadata_errors"] = "replace"


def videos_under(folder: Path) -> list[Path]:
    """Every video in a folder and below it, leaving out hidden files."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in VIDEO_SUFFIXES
        and not path.name.startswith(".")
        and not path.is_dir()
    )


def is_video_container(path: Path) -> bool:
    """Judged by the file's content, whatever its suffix."""
    with suppress(OSError, av.FFmpegError), av.open(str(path.absolute()), **_OPEN_SETTINGS) as file:
        return bool(file.streams.video) and not _NOT_VIDEO_FORMATS.fullmatch(file.format.name)
    return False


def read_frames(
    path: Path, view: View, rate: float, start: float = 0, end: float = math.inf
) -> Generator[Frame, None, None]:
    """Frames at `rate`, timed from the start of the file. They may begin before `start`.

    A damaged file yields all that can be read, and then raises VideoError. With an `end`, it
    raises at the damage, since the caller may stop reading before the end.
    """
    if path.is_dir():
        if not os.access(path, os.R_OK | os.X_OK):
            raise VideoError("this directory cannot be read. Check its permissions.")
        raise VideoError("this folder holds no video files. Check the path.")
    sampler = Sampler(rate, origin=0)
    starts = following = isolated_count = 0
    sampled_time = 0.0
    with _opened(path) as (file, stream):
        for time, decoded in _decode(file, stream, start, stop_at_damage=end < math.inf):
            if time > end:
                return
            if tick := sampler.offer(time, (decoded.width, decoded.height)):
                starts, following = starts + tick.fresh, following + (not tick.fresh)
                sampled_time, isolated_count = time, 0
                picture = picture_of(decoded)
                yield Frame(tick, view.of(picture), view.extract_detail(picture))
            elif abs(time - sampled_time) > MAX_GAP_SECONDS:
                isolated_count += 1
    if following < max(starts, 1):
        raise VideoError(f"no moving picture: {TOO_FEW_FRAMES}. Export it again as video.")
    # The sampler leaves out frames that are seconds apart. A single one is a wrong timestamp.
    if isolated_count > 1:
        raise VideoError(f"after {sampled_time:.1f} s, {TOO_FEW_FRAMES}. Export it again as video.")


def decoded_frames(path: Path) -> Iterator[tuple[float, av.VideoFrame]]:
    with _opened(path) as (file, stream):
        yield from _decode(file, stream, 0)


def require_whole(path: Path) -> None:
    """Reads the file without decoding it."""
    with _opened(path) as (file, stream):
        extent = Extent(stream)
        for packet in _demux(file):
            extent.see(packet)
        extent.require_whole()


def duration_of(path: Path) -> float | None:
    """The length in seconds that the file claims, if it claims one."""
    with _opened(path) as (file, _):
        return file.duration / av.time_base if file.duration else None


def get_video_seconds(path: Path) -> float:
    """The claimed length of the video track, or else of the file; 0 if it claims none."""
    with _opened(path) as (_, stream):
        return promised_seconds(stream) or duration_of(path) or 0


def seekable_seconds(path: Path, least_bytes: int) -> float | None:
    """The length of a file of that size or more, if its format has an index and steady time."""
    with suppress(VideoError, OSError):
        if path.stat().st_size >= least_bytes:
            with _opened(path) as (file, stream):
                if file.format.name.startswith(("mov", "matroska")):
                    return promised_seconds(stream)
    return None


@contextmanager
def _opened(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    try:
        with av.open(str(path.absolute()), **_OPEN_SETTINGS) as file:
            stream = file.streams.best("video")
            if not isinstance(stream, av.VideoStream):
                raise VideoError("the file has no video track. Export it again with the picture.")
            require_size(stream.codec_context.width, stream.codec_context.height)
            stream.codec_context.options = dict(_CODEC_OPTIONS)
            yield file, stream
    except OSError as error:
        raise VideoError(f"cannot be read: {error.strerror}. Check the path.") from error
    except av.FFmpegError as error:
        raise VideoError(
            f"not a video, or damaged: {error.strerror}. Copy or export it again."
        ) from error


def _demux(file: av.container.InputContainer) -> Iterator[av.Packet]:
    """Reads on past data that is no packet, and raises VideoError for it at the end."""
    # MPEG-TS gives EAGAIN for each 64 KiB in which it finds no sync byte.
    for resync_count in range((file.size or 0) // 2**15 + 2):
        with suppress(BlockingIOError):
            yield from file.demux()
            if not resync_count:
                return
            break
    raise VideoError("part of the file is damaged, and holds no video. Copy or export it again.")


def _decode(
    file: av.container.InputContainer,
    stream: av.VideoStream,
    start: float,
    stop_at_damage: bool = False,
) -> Iterator[tuple[float, av.VideoFrame]]:
    stream.codec_context.thread_count = 1
    period = 1 / float(stream.guessed_rate or 25)
    # AVI and raw streams have no presentation times; their frames come in order all the same.
    counted = file.format.name in {"avi", "h264", "hevc"} and stream.codec_context.has_b_frames
    origin, time = None, -period
    extent, damaged = Extent(stream), 0
    if start and stream.time_base and (first := next(file.decode(stream), None)):
        origin = first.time or 0
        file.seek(int((origin + start) / stream.time_base), stream=stream)
    for packet in _demux(file):
        extent.see(packet)
        if packet.stream is not stream:
            continue
        try:
            frames = stream.decode(packet)
            # The decoder conceals most damage, and only flags the frame.
            damaged += packet.is_corrupt or any(frame.is_corrupt for frame in frames)
        except av.InvalidDataError:
            frames = []
            damaged += 1
        if damaged and stop_at_damage:
            break
        for frame in frames:
            time = time + period if counted or frame.time is None else frame.time
            origin = time if origin is None else origin
            yield time - origin, frame
    else:
        extent.require_whole()
    if damaged:
        raise VideoError(
            f"{damaged} of {extent.packets} frames are damaged. Copy or export it again."
        )
    if origin and not counted and origin - extent.start > MAX_GAP_SECONDS:
        raise VideoError(
            f"its first {origin - extent.start:.1f} s come before a keyframe, and cannot be "
            "decoded. Export it again from an earlier time."
        )


def picture_of(frame: av.VideoFrame, quarter_turns: int = 0) -> Picture:
    quarter_turns = quarter_turns or round(frame.rotation / 90) % 4
    bt709 = None if frame.colorspace == _UNSPECIFIED else frame.colorspace == _BT709
    full_range = frame.color_range == ColorRange.JPEG
    if frame.format.name not in _PLANAR_YUV:
        if frame.format.is_rgb or frame.format.has_palette:
            bt709 = False
        matrix = "ITU709" if bt709 else "ITU601"
        frame = frame.reformat(
            format="yuv420p",
            src_colorspace=matrix,
            dst_colorspace=matrix,
            src_color_range=ColorRange.JPEG if full_range else ColorRange.MPEG,
            dst_color_range=ColorRange.MPEG,
        )
        full_range = False
    planes = tuple(
        np.frombuffer(cast(bytes, plane), np.uint8).reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes
    )
    return Picture(planes, bt709, full_range, quarter_turns)
