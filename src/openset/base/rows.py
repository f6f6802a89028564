"""Gathering rows in ways that leave memory bounded."""

import weakref
from collections.abc import Iterable
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO

import numpy as np

from openset.base.arrays import Array
from openset.base.errors import OpensetError, cause_of

MOST_BYTES_IN_MEMORY = 2**28


def stacked(rows: Iterable[Array]) -> Array:
    """Stack rows of one shape and type, read-only. Past the bound they lie in a temporary file."""
    count, row = 0, np.empty(0)
    with SpooledTemporaryFile(MOST_BYTES_IN_MEMORY) as file:
        for each in rows:
            if count and each.shape != row.shape:
                raise ValueError(f"a row of shape {each.shape} follows one of {row.shape}")
            count, row = count + 1, each
            _write(file, row)
        if file.tell() > MOST_BYTES_IN_MEMORY:
            return np.memmap(file, row.dtype, "r", shape=(count, *row.shape))
        file.seek(0)
        return np.frombuffer(file.read(), row.dtype).reshape(count, *row.shape)


class RowStore:
    """Large rows of one shape, such as grids of patches, read back from disk one at a time."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(MOST_BYTES_IN_MEMORY)  # noqa: SIM115 - closed below
        weakref.finalize(self, self._file.close)
        self._count = 0
        self._like: Array = np.empty(0)

    def append(self, row: Array) -> None:
        self._file.seek(0, 2)
        self._count, self._like = self._count + 1, row
        _write(self._file, row)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, place: int) -> Array:
        like = self._like
        self._file.seek(place * like.nbytes)
        return np.frombuffer(self._file.read(like.nbytes), like.dtype).reshape(like.shape)


def _write(file: IO[bytes], row: Array) -> None:
    try:
        file.write(row.tobytes())
        file.flush()
    except OSError as error:
        raise OpensetError(
            f"cannot keep the training rows in {gettempdir()}: {cause_of(error)}; "
            "free some space, or set TMPDIR elsewhere"
        ) from error
