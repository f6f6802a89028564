"""The nearest of very many rows: sifted in single precision, then measured exactly."""

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.scoring.coreset import squared_lengths

_BLOCK_CELLS = 2**23  # distances held at once
_SPARE = 3  # candidates beyond those asked for, against rounding


class Search:
    def __init__(self, rows: Floats) -> None:
        self._rows, self._centre = rows, rows.mean(axis=0, dtype=np.float64).astype(rows.dtype)
        self._scale = max(rows.max() - rows.min(), np.finfo(rows.dtype).tiny)
        self._small = self._shrunk(rows)
        self._halves = squared_lengths(self._small) / 2

    def nearest(self, queries: Floats, k: int = 1) -> tuple[Floats, Ints]:
        """Distances and row numbers, each (n, k), the nearest first."""
        step, count = max(1, _BLOCK_CELLS // len(self._rows)), min(k + _SPARE, len(self._rows))
        found = np.empty((len(queries), count), np.int64)
        for start in range(0, len(queries), step):
            with np.errstate(over="ignore", invalid="ignore"):  # that far away, all are as near
                closeness = self._shrunk(queries[start : start + step]) @ self._small.T
                closeness -= self._halves
            for place in range(count):
                found[start : start + step, place] = best = closeness.argmax(axis=1)
                closeness[np.arange(len(best)), best] = -np.inf
        exact = queries.astype(np.float64)
        distances = np.stack([np.linalg.norm(exact - self._rows[r], axis=1) for r in found.T], 1)
        order = np.lexsort((found, distances))[:, :k]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(found, order, 1)

    def _shrunk(self, rows: Floats) -> Floats:
        moved: Floats = rows - self._centre
        moved /= self._scale
        return moved.astype(np.float32, copy=False)
