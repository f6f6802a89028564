"""Exact nearest-neighbour search: one matrix product sifts, and the chosen few are measured."""

import math
from collections.abc import Iterator

import numpy as np

from openset.base.arrays import Floats, Ints

_BLOCK_BYTES = 2**25  # of distances held at once
_SPARE = 3  # candidates beyond those asked for, against single precision's rounding
_FEW = 8  # up to this many neighbours, repeated minima are quicker than a partition


def squared_lengths(rows: Floats) -> Floats:
    lengths: Floats = np.einsum("ij,ij->i", rows, rows)
    return lengths


class Neighbours:
    """An index of rows. In double precision no distance depends on the other queries.

    The rows are centred and scaled in a copy, unless they are ``centred`` on zero already.
    """

    def __init__(self, rows: Floats, precision: type = np.float64, *, centred: bool = False):
        self._rows, self._precision = rows, np.dtype(precision)
        self._centre: Floats | None = None
        self._scale = 1.0
        if not centred:
            wider = np.promote_types(rows.dtype, precision)
            self._centre = rows.mean(axis=0, dtype=np.float64).astype(wider)
            self._scale = 2.0 ** math.frexp(float(rows.max()) - float(rows.min()))[1]
        self._points = self._moved(rows)
        self._lengths = squared_lengths(self._points)

    def nearest(self, queries: Floats, k: int = 1) -> tuple[Floats, Ints]:
        """Find the distances and the numbers of the ``k`` nearest rows, the nearest first."""
        with np.errstate(over="ignore", invalid="ignore"):  # that far away, all are as near
            parts = [self.among(queries[block], part, k) for block, part, _ in self._sift(queries)]
        distances, rows = map(np.concatenate, zip(*parts, strict=True))
        return distances, rows

    def among(self, queries: Floats, squared: Floats, k: int) -> tuple[Floats, Ints]:
        """Do as ``nearest`` does, for queries whose ``squared_distances`` are at hand."""
        spare = _SPARE * (self._precision != np.float64)
        rows, exact = _smallest(squared, min(k + spare, len(self._rows))), queries.astype(float)
        # The matrix product cancels badly near zero, so the chosen few are measured again.
        distances = np.stack([np.linalg.norm(exact - self._rows[r], axis=1) for r in rows.T], 1)
        order = np.lexsort((rows, distances))[:, :k]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)

    def squared_distances(
        self, queries: Floats, *, relative: bool = False
    ) -> Iterator[tuple[slice, Floats]]:
        """Measure from each query to every row, a bounded block of queries at a time.

        ``relative`` distances are in a unit of the index's own, in which they cannot overflow.
        """
        for block, part, lengths in self._sift(queries):
            part += lengths[:, None]
            part *= 1 if relative else self._scale**2
            yield block, np.maximum(part, 0, out=part)

    def least_squared(self, queries: Floats) -> Floats:
        """Measure from each query to its nearest row, as roughly as the precision allows."""
        least = [lengths + part.min(axis=1) for _, part, lengths in self._sift(queries, 4)]
        squared: Floats = np.concatenate(least).clip(0) * self._scale**2
        return squared

    def least(self, queries: Floats) -> tuple[Floats, Ints]:
        """Do as ``least_squared`` does, and also give the nearest rows' numbers."""
        parts = []
        for _, part, lengths in self._sift(queries, 4):
            rows = part.argmin(axis=1)
            parts.append((lengths + part[np.arange(len(rows)), rows], rows))
        squared, rows = map(np.concatenate, zip(*parts, strict=True))
        return squared.clip(0) * self._scale**2, rows

    def _sift(self, queries: Floats, smaller: int = 1) -> Iterator[tuple[slice, Floats, Floats]]:
        """Give each block's |row|^2 - 2 query.row, and the |query|^2 that would complete it."""
        cells = _BLOCK_BYTES // smaller // self._precision.itemsize
        step = max(1, cells // max(self._points.shape))
        for start in range(0, len(queries), step):
            moved = self._moved(queries[block := slice(start, start + step)])
            part = (-2 * moved) @ self._points.T
            yield block, np.add(part, self._lengths, out=part), squared_lengths(moved)

    def _moved(self, rows: Floats) -> Floats:
        if self._centre is not None:
            rows = rows - self._centre
            rows /= self._scale
        return rows.astype(self._precision, copy=False)


def _smallest(values: Floats, k: int) -> Ints:
    """Find the columns of each row's ``k`` smallest values, in any order."""
    if k > _FEW:
        return np.argpartition(values, k - 1, axis=1)[:, :k]
    rows, found = np.arange(len(values)), []
    for _ in range(k):
        best = values.argmin(axis=1)
        found.append((best, values[rows, best]))
        values[rows, best] = np.inf
    for best, taken in reversed(found):
        values[rows, best] = taken
    return np.stack([best for best, _ in found], axis=1)
