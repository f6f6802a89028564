"""The log of decisions: one line of JSON for each, appended before the verdict is acted on."""

import hashlib
import json
import math
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path

import numpy as np
from PIL import Image

from openset.base.errors import OpensetError, UnreadableError, cause_of
from openset.base.file_kinds import Kind, check_replaceable
from openset.model.model import Prediction
from openset.model.verdict import Verdict
from openset.samples.files import file_digest
from openset.samples.packed import Packed
from openset.samples.table import Source
from openset.samples.tabular.rows import Row
from openset.workflows.batch import Judged


class DecisionLog:
    """Each line goes to the operating system in one write, so a kill loses none that was answered.

    Several threads may share one log, and several processes may append to one local file.
    """

    def __init__(self, path: Path, file: FileIO) -> None:
        self._path = path
        self._file = file
        self._turn = threading.Lock()

    def recording(self, judged: Judged, sources: Iterable[Source], model_id: str | None) -> Judged:
        """Record each prediction as it is taken from the stream. There is one for each source."""

        def recorded() -> Iterator[Prediction]:
            for prediction, source in zip(judged.predictions, sources, strict=True):
                line = {
                    "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
                    "model_id": model_id,
                    **vars(prediction.verdict),
                    "threshold": _threshold(judged, prediction.verdict),
                    "sha256": sha256_of(source),
                }
                self._append(json.dumps(line).encode() + b"\n")
                yield prediction

        return judged._replace(predictions=recorded())

    def _append(self, line: bytes) -> None:
        try:
            with self._turn:
                if not self._ends_a_line():  # a full disk or a power cut has torn the last one
                    line = b"\n" + line
                while line:
                    line = line[self._file.write(line) :]
        except OSError as error:
            raise _cannot_write(self._path, error) from error

    def _ends_a_line(self) -> bool:
        if not self._file.seek(0, os.SEEK_END):
            return True
        self._file.seek(-1, os.SEEK_END)
        return self._file.read(1) == b"\n"


@contextmanager
def decision_log(path: Path | None) -> Iterator[DecisionLog | None]:
    """Open a log to append to, if there is a ``path``. Another kind of file is refused."""
    if path is None:
        yield None
        return
    check_replaceable(path, Kind.LOG)
    try:
        file = FileIO(path, "a+")
    except OSError as error:
        raise _cannot_write(path, error) from error
    with file:
        yield DecisionLog(path, file)


def sha256_of(source: Source) -> str | None:
    """Digest a file's bytes, or the numbers of a row or of a picture in memory.

    A file that cannot be opened has no digest, and nor has any other object, such as a graph.
    """
    if isinstance(source, Row):
        source = source.values
    elif isinstance(source, Packed):
        source = source.pixels
    if isinstance(source, str):
        try:
            return file_digest(source).hex()
        except (UnreadableError, OSError):
            return None
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    if isinstance(source, np.ndarray | Image.Image):
        return hashlib.sha256(source.tobytes()).hexdigest()
    return None


def _threshold(judged: Judged, verdict: Verdict) -> float | None:
    """Give the novelty above which this sample was unknown, or None if no novelty would be."""
    if verdict.closest_class is None:
        threshold = judged.model.calibration.threshold(judged.false_alarm)
    else:
        threshold = judged.model.threshold(judged.false_alarm, verdict.closest_class)
    return threshold if math.isfinite(threshold) else None


def _cannot_write(path: Path, error: OSError) -> OpensetError:
    return OpensetError(
        f"cannot write the log {path}: {cause_of(error)}; free some space, or choose another place"
    )
