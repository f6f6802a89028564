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
from openset.model.prediction import Prediction
from openset.model.verdict import Verdict
from openset.samples.features.rows import Row
from openset.samples.files import file_digest
from openset.samples.packed import PackedImage
from openset.samples.table import Source
from openset.workflows.batch import Judged


class DecisionLog:
    """An open log of decisions. Use ``decision_log`` to open one.

    Each line goes to the operating system in one write, so killing the process loses no decision
    that was answered. Several threads may share one log, and several processes may append to one
    local file.

    Parameters
    ----------
    path : Path
        The log's path, for error messages.
    file : FileIO
        The log, opened without a buffer for reading and appending.
    """

    def __init__(self, path: Path, file: FileIO) -> None:
        self._path = path
        self._file = file
        self._lock = threading.Lock()

    def recording(self, judged: Judged, sources: Iterable[Source], model_id: str | None) -> Judged:
        """Log each prediction at the moment when it is taken from the stream.

        Parameters
        ----------
        judged : Judged
            The final predictions, with the model and the rate that give their thresholds.
        sources : iterable
            The input behind each prediction, in the same order. Its content is digested.
        model_id : str or None
            The id of the model's file, or None for a model that has none.

        Returns
        -------
        Judged
            The same predictions. Reading them raises an OpensetError if the log cannot be written.
        """

        def recorded() -> Iterator[Prediction]:
            for prediction, source in zip(judged.predictions, sources, strict=True):
                line = {
                    "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
                    "model_id": model_id,
                    **vars(prediction.verdict),
                    "threshold": _threshold(judged, prediction.verdict),
                    "sha256": _sha256_of(source),
                }
                self._append(json.dumps(line).encode() + b"\n")
                yield prediction

        return judged._replace(predictions=recorded())

    def _append(self, line: bytes) -> None:
        try:
            with self._lock:
                # A full disk or a power cut may have torn the last line.
                if not self._ends_with_whole_line():
                    line = b"\n" + line
                while line:  # a write without a buffer may take only some of the bytes
                    line = line[self._file.write(line) :]
        except OSError as error:
            raise _cannot_write(self._path, error) from error

    def _ends_with_whole_line(self) -> bool:
        if not self._file.seek(0, os.SEEK_END):
            return True
        self._file.seek(-1, os.SEEK_END)
        return self._file.read(1) == b"\n"


@contextmanager
def decision_log(path: Path | None) -> Iterator[DecisionLog | None]:
    """Open a log of decisions to append to, and close it afterwards.

    Parameters
    ----------
    path : Path or None
        The log file, which is made if it does not exist. None means that no log is kept.

    Yields
    ------
    DecisionLog or None
        The open log, or None if there is no path.

    Raises
    ------
    OpensetError
        If the path holds another kind of file, or cannot be opened.
    """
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


def _sha256_of(source: Source) -> str | None:
    """Digest a file's bytes, or the numbers of a row or of a picture in memory.

    A file that cannot be opened has no digest, and nor has any other object, such as a graph.
    """
    if isinstance(source, Row):
        source = source.values
    elif isinstance(source, PackedImage):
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
    """Find the novelty above which this sample would be unknown, or None if no novelty would be."""
    if verdict.closest_class is None:  # the sample is unreadable
        threshold = judged.model.calibration.threshold(judged.false_alarm)
    else:
        threshold = judged.model.threshold(judged.false_alarm, verdict.closest_class)
    return threshold if math.isfinite(threshold) else None


def _cannot_write(path: Path, error: OSError) -> OpensetError:
    return OpensetError(
        f"cannot write the log {path}: {cause_of(error)}; free some space, or choose another place"
    )
