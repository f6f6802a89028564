"""Exact nearest-neighbour search by Euclidean distance, in NumPy alone.

One matrix product gives all the squared distances at once, as |query|^2 - 2 query.row + |row|^2.
That is quick, but inexact for near rows. So it only picks candidates, which are measured again.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Floats, Ints

# The most bytes of distances that are held at once.
_BLOCK_BYTES = 2**25
# The methods named ``rough_...`` take blocks that are so many times smaller.
_ROUGH_BLOCK_DIVISOR = 4
# In single precision so many more candidates are measured exactly, in case rounding misordered
# them.
_SPARE = 3
# Up to this many neighbours, taking the minimum again and again is quicker than a partition.
_FEW = 8


def squared_lengths(rows: Floats) -> Floats:
    """Compute the squared Euclidean length of each row.

    Parameters
    ----------
    rows : ndarray of shape (n_rows, n_features)
        The vectors to measure.

    Returns
    -------
    ndarray of shape (n_rows,)
        Each row's sum of squares, in the precision of the rows.
    """
    lengths: Floats = np.einsum("ij,ij->i", rows, rows)
    return lengths


class _Block(NamedTuple):
    """The squared distances from some queries to every row, in two terms that add up to them."""

    queries: slice
    partial: Floats  # |row|^2 - 2 query.row, which is enough to order the rows for each query
    query_lengths: Floats  # |query|^2


class Neighbours:
    """An index of rows, among which the nearest to any query can be found.

    Parameters
    ----------
    rows : ndarray of shape (n_rows, n_features)
        The rows to search among.
    precision : type, default=numpy.float64
        The type that the matrix product is made in. ``numpy.float32`` is quicker. In double
        precision no distance depends on the other queries.
    centred : bool, default=False
        Whether the rows lie around zero already. Otherwise a copy of them is centred and scaled, so
        that the product neither loses its digits nor overflows.

    Examples
    --------
    >>> index = Neighbours(np.array([[0.0, 0.0], [3.0, 4.0], [10.0, 0.0]]))
    >>> distances, rows = index.nearest(np.array([[3.0, 0.0]]), k=2)
    >>> distances.tolist(), rows.tolist()
    ([[3.0, 4.0]], [[0, 1]])
    """

    def __init__(self, rows: Floats, precision: type = np.float64, *, centred: bool = False):
        self._rows = rows
        self._precision = np.dtype(precision)
        self._centre: Floats | None = None
        self._scale = 1.0
        if not centred:
            wider = np.promote_types(rows.dtype, precision)
            self._centre = rows.mean(axis=0, dtype=np.float64).astype(wider)
            # Dividing by a power of two rounds nothing.
            _, exponent = math.frexp(float(rows.max()) - float(rows.min()))
            self._scale = 2.0**exponent
        self._points = self._centre_and_scale(rows)
        self._squared_lengths = squared_lengths(self._points)

    def nearest(self, queries: Floats, k: int = 1) -> tuple[Floats, Ints]:
        """Find each query's nearest rows.

        Parameters
        ----------
        queries : ndarray of shape (n_queries, n_features)
            At least one row to measure from.
        k : int, default=1
            The number of rows to find. If the index has fewer, all of them are given.

        Returns
        -------
        distances : ndarray of shape (n_queries, k)
            The distances in double precision, the nearest first.
        rows : ndarray of shape (n_queries, k)
            The numbers of those rows.
        """
        distances = []
        rows = []
        # A query may be so far away that its distances overflow, and then any rows will do.
        with np.errstate(over="ignore", invalid="ignore"):
            for block in self._blocks(queries):
                block_queries = queries[block.queries]
                block_distances, block_rows = self.nearest_given(block_queries, block.partial, k)
                distances.append(block_distances)
                rows.append(block_rows)
        return np.concatenate(distances), np.concatenate(rows)

    def nearest_given(self, queries: Floats, squared: Floats, k: int) -> tuple[Floats, Ints]:
        """Find the nearest rows of queries whose ``squared_distances`` are at hand already.

        Parameters
        ----------
        queries : ndarray of shape (n_queries, n_features)
            One block of queries.
        squared : ndarray of shape (n_queries, n_rows)
            Their squared distances to every row. Only the order within each query's row matters.
        k : int
            The number of rows to find. If the index has fewer, all of them are given.

        Returns
        -------
        distances : ndarray of shape (n_queries, k)
            The distances in double precision, the nearest first.
        rows : ndarray of shape (n_queries, k)
            The numbers of those rows.
        """
        spare = 0 if self._precision == np.float64 else _SPARE
        candidates = _smallest(squared, min(k + spare, len(self._rows)))
        # The matrix product loses its digits near zero, so the candidates are measured again.
        exact = queries.astype(float)
        columns = [np.linalg.norm(exact - self._rows[rows], axis=1) for rows in candidates.T]
        distances = np.stack(columns, axis=1)
        # Sort by distance, and break ties by row number.
        order = np.lexsort((candidates, distances))[:, :k]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(candidates, order, 1)

    def squared_distances(
        self, queries: Floats, *, relative: bool = False
    ) -> Iterator[tuple[slice, Floats]]:
        """Measure from each query to every row, a block of queries at a time to bound the memory.

        Parameters
        ----------
        queries : ndarray of shape (n_queries, n_features)
            The rows to measure from.
        relative : bool, default=False
            Whether to leave the distances in the index's own unit, in which those among its rows
            cannot overflow. They then compare only with one another.

        Yields
        ------
        block : slice
            Which of the queries these distances are for.
        squared : ndarray of shape (n_queries_in_block, n_rows)
            The squared distances, in the index's precision. The caller may overwrite them.
        """
        for block in self._blocks(queries):
            squared = block.partial  # completed in place, to save memory
            squared += block.query_lengths[:, None]
            squared *= 1 if relative else self._scale**2
            yield block.queries, np.maximum(squared, 0, out=squared)

    def rough_squared_distance(self, queries: Floats) -> Floats:
        """Find each query's squared distance to its nearest row, from the matrix product alone.

        This is quicker than ``nearest``, but a small distance is only as exact as the precision
        allows.

        Parameters
        ----------
        queries : ndarray of shape (n_queries, n_features)
            The rows to measure from.

        Returns
        -------
        ndarray of shape (n_queries,)
            The squared distances.
        """
        blocks = self._blocks(queries, _ROUGH_BLOCK_DIVISOR)
        least = [block.query_lengths + block.partial.min(axis=1) for block in blocks]
        squared: Floats = np.concatenate(least).clip(0) * self._scale**2
        return squared

    def rough_nearest(self, queries: Floats) -> tuple[Floats, Ints]:
        """Find each query's nearest row from the matrix product alone, which is quick but rough.

        Parameters
        ----------
        queries : ndarray of shape (n_queries, n_features)
            The rows to measure from.

        Returns
        -------
        squared : ndarray of shape (n_queries,)
            The squared distance to the nearest row.
        rows : ndarray of shape (n_queries,)
            The number of that row.
        """
        squared = []
        rows = []
        for block in self._blocks(queries, _ROUGH_BLOCK_DIVISOR):
            nearest = block.partial.argmin(axis=1)
            squared.append(block.query_lengths + block.partial[np.arange(len(nearest)), nearest])
            rows.append(nearest)
        return np.concatenate(squared).clip(0) * self._scale**2, np.concatenate(rows)

    def _blocks(self, queries: Floats, divisor: int = 1) -> Iterator[_Block]:
        """Compare the queries with every row, in blocks of ``_BLOCK_BYTES / divisor`` bytes."""
        cells = _BLOCK_BYTES // divisor // self._precision.itemsize
        step = max(1, cells // max(self._points.shape))
        for start in range(0, len(queries), step):
            block = slice(start, start + step)
            points = self._centre_and_scale(queries[block])
            partial = (-2 * points) @ self._points.T
            partial += self._squared_lengths
            yield _Block(block, partial, squared_lengths(points))

    def _centre_and_scale(self, rows: Floats) -> Floats:
        if self._centre is not None:
            rows = rows - self._centre
            rows /= self._scale
        return rows.astype(self._precision, copy=False)


def _smallest(values: Floats, k: int) -> Ints:
    """Find the columns of each row's ``k`` smallest values, in any order."""
    if k > _FEW:
        return np.argpartition(values, k - 1, axis=1)[:, :k]
    # Each minimum is hidden behind infinity so that the next can be found, and is then put back.
    rows = np.arange(len(values))
    hidden = []
    for _ in range(k):
        columns = values.argmin(axis=1)
        hidden.append((columns, values[rows, columns]))
        values[rows, columns] = np.inf
    for columns, minima in reversed(hidden):
        values[rows, columns] = minima
    return np.stack([columns for columns, _ in hidden], axis=1)
