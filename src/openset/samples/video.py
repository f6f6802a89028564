"""Frames from a video file, a stream or a camera, through PyAV."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from openset.base.arrays import Array, Ints, Pixels
from openset.base.errors import OpensetError, UnreadableError, cause_of, lacking, warn
from openset.base.rows import stacked
from openset.samples.files import is_remote, suffix_of
from openset.samples.limits import check_size
from openset.samples.packed import numbered

if TYPE_CHECKING:
    from av import VideoFrame

SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".wmv"})
MOST_ENROLLED = 200  # frames of one video

_STRETCHES = 5  # that calibration keeps whole
_CAMERAS = {"linux": ("v4l2", "/dev/video{}"), "darwin": ("avfoundation", "{}")}
_PATIENCE = 10.0  # seconds that a stream may stay silent
_AFTER_ERROR, _AFTER_END, _BETWEEN_TRIES = 60.0, 5.0, 0.5  # seconds
_ENDLESS = ("rtsp", "rtmp", "srt")  # a camera that restarts ends these without an error
_RATES = (30, 60, 25, 24, 20, 15, 10, 7.5, 5, 1)  # on macOS a camera opens only at one of its own


class Frame(NamedTuple):
    number: int
    seconds: float  # since the first frame
    picture: "VideoFrame"

    def pixels(self) -> Pixels:
        """Give the frame upright, as a player shows it."""
        rgb = self.picture.to_ndarray(format="rgb24").astype(np.uint8, copy=False)
        if (matrix := self.picture.side_data.get("DISPLAYMATRIX")) is not None:
            # It takes a pixel (x, y) to (a x + c y, b x + d y), and may mirror as well as turn.
            a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
            rgb, across, down = (rgb, a, d) if abs(a) >= abs(b) else (rgb.swapaxes(0, 1), c, b)
            rgb = rgb[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
        return np.ascontiguousarray(rgb)


def is_video(name: str) -> bool:
    return suffix_of(name) in SUFFIXES


def is_frame(name: str) -> bool:
    """Tell whether a sample's id is that of an enrolled frame, ``VIDEO#N``."""
    return is_video(name.rpartition("#")[0])


def read_frames(source: str) -> Iterator[Frame]:
    """Decode a file, a stream's address, or a camera's number or device.

    A live stream that drops is opened again, for a minute after an error and briefly after its end.
    """
    number, seconds, heard, live = 0, 0.0, time.monotonic(), False
    while True:
        start, failure = None, None
        try:
            with _decoding(source) as (pictures, live):
                for picture in pictures:
                    check_size(picture.width, picture.height)
                    if start is None:  # the clock goes on across a gap
                        start = (picture.time or 0) - (
                            number and seconds + time.monotonic() - heard
                        )
                    seconds = (picture.time or 0) - start
                    yield Frame(number, seconds, picture)
                    number, heard = number + 1, time.monotonic()
        except OpensetError as error:
            if not (live and number) or isinstance(error, UnreadableError):
                raise
            failure = error
        if start is not None:
            patience = _AFTER_ERROR if failure or source.startswith(_ENDLESS) else _AFTER_END
            if live and patience == _AFTER_ERROR:
                warn(f"lost {source}; trying to connect again")
        if not number:
            raise OpensetError(f"{source} holds no frame that can be read; record it again")
        if not live or time.monotonic() - heard > patience:
            if failure and patience == _AFTER_ERROR:
                raise failure
            return
        time.sleep(_BETWEEN_TRIES)


def enrolment(video: str) -> tuple[list[str], list[str]]:
    """Take evenly spaced frames, and the stretch of the video that each lies in."""
    count = sum(1 for _ in read_frames(video))
    numbers = np.unique(np.linspace(0, count - 1, MOST_ENROLLED).round().astype(int)).tolist()
    wanted = set(numbers)
    try:
        frames = stacked(each.pixels() for each in read_frames(video) if each.number in wanted)
    except OpensetError:
        raise
    except ValueError as error:
        raise OpensetError(f"{video} changes its size midway; cut it there") from error
    names = numbered(f"{video}#", numbers, frames)
    return names, [f"{video}#{stretch}" for stretch in _stretches(frames)]


def _stretches(frames: Array) -> Ints:
    """Part the frames into runs of about equal length, cut where the picture changes most."""
    step = max(1, frames.shape[1] // 64)
    small = frames[:, ::step, ::step].astype(np.int16)
    changes = np.abs(np.diff(small, axis=0)).mean(axis=(1, 2, 3))
    starts = np.zeros(len(frames), int)
    nearest = np.rint(np.arange(1, len(frames)) * _STRETCHES / len(frames))
    for cut in range(1, _STRETCHES):
        if (near := np.flatnonzero(nearest == cut)).size:
            starts[1 + near[changes[near].argmax()]] = 1
    return starts.cumsum()


@contextmanager
def _decoding(source: str) -> Iterator[tuple[Iterator["VideoFrame"], bool]]:
    """Give the pictures, and tell whether they come from a live stream."""
    try:
        import av
    except ImportError as error:
        raise lacking("video", "video") from error

    def pictures() -> Iterator["VideoFrame"]:
        for packet in _packets(container):
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                warn(f"some frames of {source} are damaged, and were passed over")

    try:
        with ExitStack() as stack:
            if is_remote(source):
                container = av.open(source, timeout=_PATIENCE)
            elif Path(source).is_file() or Path(source).is_fifo():
                # Given by name, a playlist could lead FFmpeg to other files and hosts.
                file = stack.enter_context(Path(source).open("rb", buffering=0))
                container = av.open(file, "r", container_options={"protocol_whitelist": "none"})
            else:
                container = _camera(source)
            if not stack.enter_context(container).streams.video:
                raise OpensetError(f"{source} has no picture track; give a video")
            yield (
                pictures(),
                is_remote(source) and not container.duration and (container.size or 0) <= 0,
            )
    except (av.FFmpegError, OSError) as error:
        raise OpensetError(
            f"cannot read {source} as a video: {cause_of(error)}; check that it plays"
        ) from error


def _packets(container: Any) -> Iterator[Any]:
    """Wait out a camera that says, between two frames, that it has none yet."""
    while True:
        try:
            yield from container.demux(container.streams.video[0])
            return
        except BlockingIOError:
            time.sleep(0.005)


def _camera(source: str) -> Any:
    import av

    if not (source.isdecimal() or Path(source).is_char_device()):
        raise OpensetError(f"no such video, folder or camera: {source}; check the path")
    if sys.platform not in _CAMERAS:
        raise OpensetError("cameras open by number on Linux and macOS; give a stream's address")
    kind, pattern = _CAMERAS[sys.platform]
    name = pattern.format(source) if source.isdecimal() else source
    for rate in _RATES if sys.platform == "darwin" else ():
        with suppress(av.FFmpegError, OSError):
            return av.open(name, format=kind, options={"framerate": str(rate)})
    return av.open(name, format=kind)
