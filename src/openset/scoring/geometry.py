"""Euclidean distances, in double precision so that no result depends on its batch."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from openset.base.arrays import Floats, Ints

_BLOCK_CELLS = 2**22  # distances held at once
_SHARPNESS = 8


def unit_length(features: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", features, features, dtype=np.float64))[:, None]
    unit: Floats = np.divide(features, np.where(lengths > 0, lengths, 1), np.empty_like(features))
    return unit


def shares_of(class_distances: Floats) -> Floats:
    """Shares in proportion to distance to the power -8, which no change of scale moves."""
    distances = np.maximum(class_distances, np.finfo(float).tiny ** 0.25)
    weights = (distances.min(axis=1, keepdims=True) / distances) ** _SHARPNESS
    shares: Floats = weights / weights.sum(axis=1, keepdims=True)
    return shares


class Nearest(NamedTuple):
    distances: Floats  # (n, k), nearest first
    rows: Ints  # (n, k)
    class_distances: Floats  # (n, classes), to the nearest point of each class


@dataclass(frozen=True)
class Points:
    """Points to search among, in order of label."""

    rows: Floats
    labels: Ints

    def __post_init__(self) -> None:
        if self.labels.shape != self.rows.shape[:1] or (np.diff(self.labels, prepend=0) < 0).any():
            raise ValueError("its points and their labels do not agree")

    @classmethod
    def of(cls, rows: Floats, labels: Ints) -> Self:
        order = np.argsort(labels, kind="stable")
        return cls(rows[order], labels[order])

    def nearest(self, queries: Floats, k: int = 1) -> Nearest:
        """The ``k`` nearest points of each query, or all of them if there are fewer."""
        parts = [self.among(queries[b], each, k) for b, each in self.squared_distances(queries)]
        return Nearest(*map(np.concatenate, zip(*parts, strict=True)))

    def among(self, queries: Floats, squared: Floats, k: int) -> Nearest:
        """The same, for queries whose ``squared_distances`` are at hand."""
        k = min(k, len(self.rows))
        rows = np.argpartition(squared, k - 1, axis=1)[:, :k]
        # The fast form cancels badly near zero, so the chosen few are measured again.
        chosen = queries.astype(np.float64)
        exact = np.stack([np.linalg.norm(chosen - self.rows[r], axis=1) for r in rows.T], 1)
        order = np.lexsort((rows, exact))
        exact, rows = np.take_along_axis(exact, order, 1), np.take_along_axis(rows, order, 1)
        starts = np.flatnonzero(np.diff(self.labels, prepend=-1))
        by_class = np.sqrt(np.minimum.reduceat(squared, starts, axis=1))
        by_class[np.arange(len(rows)), self.labels[rows[:, 0]]] = exact[:, 0]
        return Nearest(exact, rows, by_class)

    def squared_distances(self, queries: Floats) -> Iterator[tuple[slice, Floats]]:
        """From each query to every point, a bounded block of queries at a time."""
        centre, points, lengths = self._centred
        step = max(1, _BLOCK_CELLS // max(points.shape))
        for start in range(0, len(queries), step):
            block = slice(start, start + step)
            moved = queries[block] - centre
            squared = lengths - 2 * moved @ points.T + (moved**2).sum(axis=1, keepdims=True)
            yield block, np.maximum(squared, 0, out=squared)

    @cached_property
    def _centred(self) -> tuple[Floats, Floats, Floats]:
        centre = self.rows.mean(axis=0, dtype=np.float64)
        points = self.rows - centre
        return centre, points, (points**2).sum(axis=1)
