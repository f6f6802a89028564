"""What there is to watch, as batches of moments."""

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

_FROM_A_FILE = 8  # frames at once, for each lane
_POLL, _SETTLED = 0.1, 0.5  # seconds


class Moment(NamedTuple):
    frame: int
    seconds: float
    source: Source


def moments_of(source: str, model: Model, lanes: int, fps: float | None) -> Iterator[list[Moment]]:
    size, selector = _FROM_A_FILE * lanes, model.selector()
    if Path(source).is_dir():
        return (some for new in _arrivals(source, selector) for some in batched(new, size))
    if not model.modality.pixels:
        raise OpensetError(
            f"this model is for {model.modality.name}, and {source} is not a folder; give one"
        )
    frames = _at_most(fps, read_frames(source))
    batches = batched(frames, size) if Path(source).is_file() else newest(frames, lanes)
    return ([Moment(f.number, f.seconds, f.pixels()) for f in batch] for batch in batches)


def _at_most(fps: float | None, frames: Iterator[Frame]) -> Iterator[Frame]:
    last = None
    for frame in frames:
        if (slot := int(frame.seconds * fps + 1e-6) if fps else frame.number) != last:
            yield frame
        last = slot


@dataclass
class _Latest:
    frames: deque[Frame]
    changed: threading.Condition = field(default_factory=threading.Condition)
    ended: bool = False
    failure: Exception | None = None


def newest(frames: Iterator[Frame], count: int) -> Iterator[list[Frame]]:
    """Read a live source without pause. Frames that were not asked for in time are dropped."""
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
    start, count = time.monotonic(), 0
    since: dict[tuple[int, str, int], float] = {}  # when each version was first seen
    while True:
        began, versions = time.monotonic(), []
        for path in scan(folder, selector).paths:
            with suppress(OSError):  # moved away meanwhile
                status = os.stat(path)  # noqa: PTH116 - Path would double the time of a look
                versions.append((status.st_mtime_ns, path, status.st_size))
        since = {version: since.get(version, began) for version in versions if version[2]}
        ready = sorted(version for version, seen in since.items() if began - seen >= _SETTLED)
        since |= dict.fromkeys(ready, float("inf"))
        time.sleep(0 if ready else max(_POLL, 4 * (time.monotonic() - began)))
        yield [Moment(count + n, began - start, path) for n, (_, path, _) in enumerate(ready)]
        count += len(ready)
