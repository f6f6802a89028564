"""Gathering rows into one array that leaves memory bounded."""

from collections.abc import Iterable
from tempfile import SpooledTemporaryFile, gettempdir

import numpy as np

from openset.base.arrays import Array
from openset.base.errors import OpensetError, cause_of

MOST_BYTES_IN_MEMORY = 2**28


def stacked(rows: Iterable[Array]) -> Array:
    """Rows of one shape and type, read-only. Past the bound they lie in a temporary file."""
    count, row = 0, np.empty(0)
    with SpooledTemporaryFile(MOST_BYTES_IN_MEMORY) as file:
        for row in rows:
            count += 1
            try:
                file.write(row.tobytes())
                file.flush()
            except OSError as error:
                raise OpensetError(
                    f"cannot keep the training rows in {gettempdir()}: {cause_of(error)}; "
                    "free some space, or set TMPDIR elsewhere"
                ) from error
        if file.tell() > MOST_BYTES_IN_MEMORY:
            return np.memmap(file, row.dtype, "r", shape=(count, *row.shape))
        file.seek(0)
        return np.frombuffer(file.read(), row.dtype).reshape(count, *row.shape)
