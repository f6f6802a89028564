"""Reading frames from a video file, a stream or a camera, with PyAV."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from openset.base.arrays import Array, Ints, Pixels
from openset.base.errors import OpensetError, UnreadableError, cause_of, missing_extra_error, warn
from openset.base.rows import stacked
from openset.samples.files import is_remote, suffix_of
from openset.samples.limits import check_size
from openset.samples.packed import name_images

if TYPE_CHECKING:
    from av import VideoFrame

SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".wmv"})
MOST_SAMPLED_FRAMES = 200  # the most frames of one video that become samples

# A video's frames are grouped into this many stretches, each of which calibration holds out whole.
_STRETCHES = 5
# FFmpeg's input format for cameras on each system, and how it names a camera by its number.
_CAMERAS = {"linux": ("v4l2", "/dev/video{}"), "darwin": ("avfoundation", "{}")}
_SILENCE_TIMEOUT = 10.0  # seconds that a stream may stay silent
_AFTER_ERROR = 60.0  # seconds for which to try reconnecting, after a live stream has failed
_AFTER_END = 5.0  # the same, after it has ended without an error
_BETWEEN_TRIES = 0.5  # seconds between two such tries
_CAMERA_PROTOCOLS = ("rtsp", "rtmp", "srt")  # these end with no error if a camera restarts
# On macOS a camera opens only at a frame rate that it supports, so these are tried in turn.
_CAMERA_FRAME_RATES = (30, 60, 25, 24, 20, 15, 10, 7.5, 5, 1)


class Frame(NamedTuple):
    """One decoded frame of a video.

    Attributes
    ----------
    number : int
        How many frames came before it.
    seconds : float
        The time since the first frame.
    picture : av.VideoFrame
        The frame as it was decoded, before any rotation.
    """

    number: int
    seconds: float
    picture: "VideoFrame"

    def pixels(self) -> Pixels:
        """Convert the frame to RGB, and turn it upright as a player would.

        Returns
        -------
        ndarray of uint8 of shape (height, width, 3)
            The picture.
        """
        rgb = self.picture.to_ndarray(format="rgb24").astype(np.uint8, copy=False)
        if (matrix := self.picture.side_data.get("DISPLAYMATRIX")) is not None:
            # The matrix takes a pixel (x, y) to (a x + c y, b x + d y). It may mirror and turn.
            a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
            if abs(a) >= abs(b):
                across, down = a, d
            else:
                rgb = rgb.swapaxes(0, 1)
                across, down = c, b
            rgb = rgb[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
        return np.ascontiguousarray(rgb)


class SampledFrames(NamedTuple):
    """The frames of one video that become samples.

    Attributes
    ----------
    frames : list of PackedImage
        The frames in order, each named ``VIDEO#NUMBER`` and with its pixels attached.
    stretches : list of str
        The name of the stretch of the video that each frame lies in, which serves as its group.
    """

    frames: list[str]
    stretches: list[str]


def is_video(name: str) -> bool:
    """Tell whether a name has the suffix of a video file.

    Parameters
    ----------
    name : str
        A path or a remote location. The file need not exist.

    Returns
    -------
    bool
        True if the suffix is one of ``SUFFIXES``, in any capitals.
    """
    return suffix_of(name) in SUFFIXES


def is_frame(name: str) -> bool:
    """Tell whether a sample was taken from a video.

    Parameters
    ----------
    name : str
        The sample's id.

    Returns
    -------
    bool
        True if it has the form ``VIDEO#NUMBER``.
    """
    video, _, number = name.rpartition("#")
    return number.isdecimal() and is_video(video)


def read_frames(source: str) -> Iterator[Frame]:
    """Decode a video, frame by frame.

    If a live stream drops, connecting is tried again: for a minute after an error, and for a few
    seconds after an orderly end.

    Parameters
    ----------
    source : str
        A file's path, a stream's address, or a camera's number or device.

    Yields
    ------
    Frame
        Each frame in order. Damaged frames are passed over with a warning.

    Raises
    ------
    OpensetError
        If PyAV is not installed, the source cannot be opened or holds no frame, a frame is too
        large, or a lost stream does not come back.
    """
    number = 0
    seconds = 0.0
    last_frame_at = time.monotonic()
    live = False
    while True:
        start = None  # what to subtract from this connection's clock, once it has given a frame
        failure = None
        try:
            with _decoding(source) as (pictures, live):
                for picture in pictures:
                    check_size(picture.width, picture.height)
                    if start is None:  # after reconnecting, the time includes the gap
                        elapsed = seconds + time.monotonic() - last_frame_at if number else 0
                        start = (picture.time or 0) - elapsed
                    seconds = (picture.time or 0) - start
                    yield Frame(number, seconds, picture)
                    number += 1
                    last_frame_at = time.monotonic()
        except OpensetError as error:
            if not (live and number) or isinstance(error, UnreadableError):
                raise
            failure = error
        # How long to keep trying is decided by how the last working connection ended.
        if start is not None:
            was_lost = failure or source.startswith(_CAMERA_PROTOCOLS)
            patience = _AFTER_ERROR if was_lost else _AFTER_END
            if live and patience == _AFTER_ERROR:
                warn(f"lost {source}; trying to connect again")
        if not number:
            raise OpensetError(f"{source} holds no frame that can be read; record it again")
        if not live or time.monotonic() - last_frame_at > patience:
            if failure and patience == _AFTER_ERROR:
                raise failure
            return
        time.sleep(_BETWEEN_TRIES)


def sample_frames(video: str) -> SampledFrames:
    """Take evenly spaced frames from a video, to learn from.

    Parameters
    ----------
    video : str
        The file's path.

    Returns
    -------
    SampledFrames
        At most ``MOST_SAMPLED_FRAMES`` frames. Neighbouring frames are not independent, so they are
        grouped into a few stretches.

    Raises
    ------
    OpensetError
        If the video cannot be read, or its frames differ in size.
    """
    count = sum(1 for _ in read_frames(video))
    numbers = np.unique(np.linspace(0, count - 1, MOST_SAMPLED_FRAMES).round().astype(int)).tolist()
    wanted = set(numbers)
    try:
        frames = stacked(frame.pixels() for frame in read_frames(video) if frame.number in wanted)
    except OpensetError:
        raise
    except ValueError as error:
        raise OpensetError(f"{video} changes its size midway; cut it there") from error
    names = name_images(f"{video}#", numbers, frames)
    return SampledFrames(names, [f"{video}#{stretch}" for stretch in _stretches(frames)])


def _stretches(frames: Array) -> Ints:
    """Number runs of frames of about equal length, cutting where the picture changes most."""
    step = max(1, frames.shape[1] // 64)
    small = frames[:, ::step, ::step].astype(np.int16)
    changes = np.abs(np.diff(small, axis=0)).mean(axis=(1, 2, 3))
    starts = np.zeros(len(frames), int)
    # Each gap between two frames competes for the evenly spaced cut that lies nearest to it.
    nearest_cut = np.rint(np.arange(1, len(frames)) * _STRETCHES / len(frames))
    for cut in range(1, _STRETCHES):
        near = np.flatnonzero(nearest_cut == cut)
        if near.size:
            starts[1 + near[changes[near].argmax()]] = 1
    return starts.cumsum()


@contextmanager
def _decoding(source: str) -> Iterator[tuple[Iterator["VideoFrame"], bool]]:
    """Open a video. Yield an iterator of its pictures, and whether it is a live stream."""
    try:
        import av
    except ImportError as error:
        raise missing_extra_error("video", "video") from error

    def pictures() -> Iterator["VideoFrame"]:
        for packet in _packets(container):
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                warn(f"some frames of {source} are damaged, and were passed over")

    try:
        with ExitStack() as stack:
            if is_remote(source):
                container = av.open(source, timeout=_SILENCE_TIMEOUT)
            elif Path(source).is_file() or Path(source).is_fifo():
                # Given by name, a playlist could lead FFmpeg to other files and hosts.
                file = stack.enter_context(Path(source).open("rb", buffering=0))
                container = av.open(file, "r", container_options={"protocol_whitelist": "none"})
            else:
                container = _open_camera(source)
            if not stack.enter_context(container).streams.video:
                raise OpensetError(f"{source} has no picture track; give a video")
            is_live = is_remote(source) and not container.duration and (container.size or 0) <= 0
            yield pictures(), is_live
    except (av.FFmpegError, OSError) as error:
        raise OpensetError(
            f"cannot read {source} as a video: {cause_of(error)}; check that it plays"
        ) from error


def _packets(container: Any) -> Iterator[Any]:
    """Yield a video's packets, and wait whenever a camera says that it has no new frame yet."""
    while True:
        try:
            yield from container.demux(container.streams.video[0])
            return
        except BlockingIOError:
            time.sleep(0.005)


def _open_camera(source: str) -> Any:
    import av

    if not (source.isdecimal() or Path(source).is_char_device()):
        raise OpensetError(f"no such video, folder or camera: {source}; check the path")
    if sys.platform not in _CAMERAS:
        raise OpensetError("cameras open by number on Linux and macOS; give a stream's address")
    kind, pattern = _CAMERAS[sys.platform]
    name = pattern.format(source) if source.isdecimal() else source
    for rate in _CAMERA_FRAME_RATES if sys.platform == "darwin" else ():
        with suppress(av.FFmpegError, OSError):
            return av.open(name, format=kind, options={"framerate": str(rate)})
    return av.open(name, format=kind)
