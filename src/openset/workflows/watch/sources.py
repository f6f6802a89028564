"""Reading what is watched, which is a video, a camera or a folder, as batches of moments."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from openset.base.errors import OpensetError
from openset.base.streams import batched
from openset.model.model import Model
from openset.samples.scanning import Selector, scan
from openset.samples.table import Source
from openset.samples.video import Frame, read_frames

# The frames of a video file, or the files of a folder, in one batch for each lane of the executor.
_BATCH_PER_LANE = 8
# The shortest pause between two looks at a folder that has nothing new.
_POLL_SECONDS = 0.1
# That pause is at least this multiple of the time that a look took, which spares a large folder.
_PAUSE_PER_LOOK = 4
# A file counts as complete once it has not changed for this long.
_SETTLED_SECONDS = 0.5
# Added to a frame's time before it is rounded down, since floating point may leave it just short.
_ROUNDING = 1e-6


class Moment(NamedTuple):
    """One frame of a video, or one file that has arrived in a folder.

    Attributes
    ----------
    frame : int
        The frame's number in its video, or the file's number in order of arrival.
    seconds : float
        The frame's time in its video, or the time since the folder's watch began.
    source : ndarray or str
        What is judged: the frame's pixels, or the file's path.
    """

    frame: int
    seconds: float
    source: Source


def read_moments(
    source: str, model: Model, lanes: int, fps: float | None
) -> Iterator[list[Moment]]:
    """Open what is to be watched, and read it in batches.

    A video file is read to its end without dropping frames for lack of time. A live source drops
    the frames that are not asked for in time. A folder is watched without end.

    Parameters
    ----------
    source : str
        A folder, a video file, a stream's address, or a camera's number or device.
    model : Model
        The model that will judge the moments. It says which of a folder's files are read.
    lanes : int
        The number of network calls that the executor runs at once, which sets the batch size.
    fps : float or None
        The most frames a second that are taken from a video. None takes all.

    Returns
    -------
    iterator of list of Moment
        The batches, in order of time.

    Raises
    ------
    OpensetError
        If the source is not a folder, and the model is not for pictures.
    """
    batch_size = _BATCH_PER_LANE * lanes
    selector = model.selector()
    if Path(source).is_dir():
        arrivals = _arrivals(source, selector)
        return (batch for new_files in arrivals for batch in batched(new_files, batch_size))
    if not model.modality.pixels:
        inputs = model.modality.in_words()
        raise OpensetError(f"this model is for {inputs}, and {source} is not a folder; give one")
    frames = _limit_frame_rate(fps, read_frames(source))
    batches = (
        batched(frames, batch_size) if Path(source).is_file() else newest_frames(frames, lanes)
    )
    return (
        [Moment(frame.number, frame.seconds, frame.pixels()) for frame in batch]
        for batch in batches
    )


def _limit_frame_rate(fps: float | None, frames: Iterator[Frame]) -> Iterator[Frame]:
    """Keep only the first frame in each slot of ``1 / fps`` seconds. With no ``fps``, keep all."""
    previous_slot = None
    for frame in frames:
        slot = int(frame.seconds * fps + _ROUNDING) if fps else frame.number
        if slot != previous_slot:
            yield frame
        previous_slot = slot


@dataclass
class _Latest:
    """What the thread that reads a live source shares with the thread that judges it."""

    frames: deque[Frame]
    changed: threading.Condition = field(default_factory=threading.Condition)
    ended: bool = False
    failure: Exception | None = None


def newest_frames(frames: Iterator[Frame], count: int) -> Iterator[list[Frame]]:
    """Read a live source without pause in another thread, and give only its newest frames.

    Parameters
    ----------
    frames : iterator of Frame
        The frames of a camera or a stream.
    count : int
        The most frames in a batch. Older ones that were not asked for in time are dropped.

    Yields
    ------
    list of Frame
        The newest frames since the last batch, in order. There is at least one.

    Raises
    ------
    Exception
        Whatever reading the source raised, once the frames before that have been given.
    """
    latest = _Latest(deque(maxlen=count))

    def read() -> None:
        try:
            for frame in frames:
                with latest.changed:
                    latest.frames.append(frame)
                    latest.changed.notify()
        except Exception as error:  # noqa: BLE001 - raised again in the caller's thread
            latest.failure = error
        with latest.changed:
            latest.ended = True
            latest.changed.notify()

    threading.Thread(target=read, daemon=True).start()
    while True:
        with latest.changed:
            latest.changed.wait_for(lambda: latest.frames or latest.ended)
            batch = [latest.frames.popleft() for _ in range(len(latest.frames))]
        if not batch:
            break
        yield batch
    if latest.failure:
        raise latest.failure


def _arrivals(folder: str, selector: Selector) -> Iterator[list[Moment]]:
    """Give files, oldest first, once they have stopped growing, and again whenever they change."""
    start = time.monotonic()
    count = 0
    # A version of a file is its time of change, its path and its size. One that has been given
    # already counts as first seen infinitely late, so that it is never ready again.
    first_seen: dict[tuple[int, str, int], float] = {}
    while True:
        now = time.monotonic()
        versions = []
        for path in scan(folder, selector).paths:
            with suppress(OSError):  # the file has been moved away meanwhile
                status = os.stat(path)  # noqa: PTH116 - Path would double the time of a look
                if status.st_size:  # an empty file may not have been written yet
                    versions.append((status.st_mtime_ns, path, status.st_size))
        first_seen = {version: first_seen.get(version, now) for version in versions}
        ready = sorted(
            version for version, seen in first_seen.items() if now - seen >= _SETTLED_SECONDS
        )
        first_seen |= dict.fromkeys(ready, float("inf"))
        look_seconds = time.monotonic() - now
        time.sleep(0 if ready else max(_POLL_SECONDS, _PAUSE_PER_LOOK * look_seconds))
        yield [
            Moment(number, now - start, path) for number, (_, path, _) in enumerate(ready, count)
        ]
        count += len(ready)
