"""Gathering rows in ways that leave memory bounded."""

import copy
import weakref
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO, Self

import numpy as np

from openset.base.arrays import Array, Ints, Mask
from openset.base.errors import OpensetError, cause_of

MOST_BYTES_IN_MEMORY = 2**28


def stacked(rows: Iterable[Array]) -> Array:
    """Rows of one shape and type, read-only. Past the bound they lie in a temporary file."""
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


class Shelf:
    """Large rows of one shape, read back one at a time. Choosing among them copies none."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(MOST_BYTES_IN_MEMORY)  # noqa: SIM115 - closed below
        weakref.finalize(self, self._file.close)
        self._whole: Shelf | None = None  # kept alive by the choices that share its file
        self._places: list[int] = []
        self._like: Array = np.empty(0)

    def append(self, row: Array) -> None:
        self._places.append(self._file.seek(0, 2))
        self._like = row
        _write(self._file, row)

    def __getitem__(self, rows: Mask | Ints) -> Self:
        chosen = copy.copy(self)
        chosen._whole, chosen._places = self, np.array(self._places)[rows].tolist()
        return chosen

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[Array]:
        like = self._like
        for place in self._places:
            self._file.seek(place)
            yield np.frombuffer(self._file.read(like.nbytes), like.dtype).reshape(like.shape)

    @property
    def nbytes(self) -> int:
        return len(self) * self._like.nbytes


def _write(file: IO[bytes], row: Array) -> None:
    try:
        file.write(row.tobytes())
        file.flush()
    except OSError as error:
        raise OpensetError(
            f"cannot keep the training rows in {gettempdir()}: {cause_of(error)}; "
            "free some space, or set TMPDIR elsewhere"
        ) from error
