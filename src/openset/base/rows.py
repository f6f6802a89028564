"""Collecting many rows without filling the memory, by moving them to a temporary file."""

import os
import weakref
from collections.abc import Iterable
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO

import numpy as np

from openset.base.arrays import Array
from openset.base.errors import OpensetError, cause_of

MOST_BYTES_IN_MEMORY = 2**28  # rows that take more than this are moved to a temporary file


def stacked(rows: Iterable[Array]) -> Array:
    """Stack rows into one read-only array, which lies on disk if it is large.

    Parameters
    ----------
    rows : iterable of ndarray
        Arrays of one shape and type. They are taken one at a time.

    Returns
    -------
    ndarray of shape (n_rows, ...)
        The rows. Past ``MOST_BYTES_IN_MEMORY`` this is a memory map of a temporary file.
        Without any rows, its shape is (0, 0).

    Raises
    ------
    ValueError
        If the rows differ in shape.
    OpensetError
        If the temporary file cannot be written.

    Examples
    --------
    >>> stacked(np.full(2, number) for number in range(3)).tolist()
    [[0, 0], [1, 1], [2, 2]]
    """
    count = 0
    last_row = np.empty(0)
    with SpooledTemporaryFile(MOST_BYTES_IN_MEMORY) as file:
        for row in rows:
            if count and row.shape != last_row.shape:
                raise ValueError(f"a row of shape {row.shape} follows one of {last_row.shape}")
            count += 1
            last_row = row
            _write(file, row)
        if file.tell() > MOST_BYTES_IN_MEMORY:
            # The map stays valid after the file is closed.
            return np.memmap(file, last_row.dtype, "r", shape=(count, *last_row.shape))
        file.seek(0)
        return np.frombuffer(file.read(), last_row.dtype).reshape(count, *last_row.shape)


class RowStore:
    """A list of large arrays, such as grids of patches, that are read back one at a time.

    They are moved to a temporary file once they take more than ``MOST_BYTES_IN_MEMORY``.
    ``store[i]`` reads row ``i``, from 0 to ``len(store) - 1``, as a read-only array.
    """

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(MOST_BYTES_IN_MEMORY)  # noqa: SIM115 - closed below
        weakref.finalize(self, self._file.close)
        self._count = 0
        self._last_row: Array = np.empty(0)

    def append(self, row: Array) -> None:
        """Add a row at the end.

        Parameters
        ----------
        row : ndarray
            An array of the same shape and type as the others. This is not checked.

        Raises
        ------
        OpensetError
            If the temporary file cannot be written.
        """
        self._file.seek(0, os.SEEK_END)
        self._count += 1
        self._last_row = row
        _write(self._file, row)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, place: int) -> Array:
        if not 0 <= place < self._count:
            raise IndexError(place)
        template = self._last_row  # every row has this one's shape and type
        self._file.seek(place * template.nbytes)
        return np.frombuffer(self._file.read(template.nbytes), template.dtype).reshape(
            template.shape
        )


def _write(file: IO[bytes], row: Array) -> None:
    try:
        file.write(row.tobytes())
        file.flush()
    except OSError as error:
        raise OpensetError(
            f"cannot keep temporary data in {gettempdir()}: {cause_of(error)}; "
            "free some space, or set TMPDIR elsewhere"
        ) from error
