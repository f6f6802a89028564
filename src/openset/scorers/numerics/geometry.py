"""Labelled points, and the Euclidean distances to each class of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.scorers.numerics.neighbours import Neighbours

_SHARPNESS = 8


def unit_length(features: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", features, features, dtype=np.float64))[:, None]
    unit: Floats = np.divide(features, np.where(lengths > 0, lengths, 1), np.empty_like(features))
    return unit


def has_unit_length(features: Floats) -> bool:
    """Tell whether every row has a length of one, up to rounding."""
    return bool(np.allclose(np.linalg.norm(features, axis=1), 1, atol=1e-3))


def robust_spread(values: Floats) -> float:
    """Estimate a standard deviation from the middle 68%, so that a few odd values do not count."""
    low, high = np.quantile(values, [0.16, 0.84])
    return float(high - low) / 2


def probabilities_of(class_distances: Floats) -> Floats:
    """Weigh each class by its distance to the power -8, which no change of scale moves."""
    distances = np.maximum(class_distances, np.finfo(float).tiny ** 0.25)
    weights = (distances.min(axis=1, keepdims=True) / distances) ** _SHARPNESS
    probabilities: Floats = weights / weights.sum(axis=1, keepdims=True)
    return probabilities


class Nearest(NamedTuple):
    distances: Floats  # (n, k), nearest first
    rows: Ints  # (n, k)
    class_distances: Floats  # (n, classes), to the nearest point of each class


@dataclass(frozen=True)
class Points:
    """These are points to search among, in order of label."""

    rows: Floats
    labels: Ints

    def __post_init__(self) -> None:
        if self.labels.shape != self.rows.shape[:1] or (np.diff(self.labels, prepend=0) < 0).any():
            raise ValueError("its points and their labels do not agree")

    @classmethod
    def of(cls, rows: Floats, labels: Ints) -> Self:
        order = np.argsort(labels, kind="stable")
        return cls(rows[order], labels[order])

    @cached_property
    def index(self) -> Neighbours:
        return Neighbours(self.rows)

    @cached_property
    def starts(self) -> Ints:
        """The first row of each class."""
        return np.flatnonzero(np.diff(self.labels, prepend=-1))

    def nearest(self, queries: Floats, k: int = 1) -> Nearest:
        """Find the ``k`` nearest points of each query, or all of them if there are fewer."""
        parts = []
        for block, squared in self.index.squared_distances(queries):
            distances, rows = self.index.among(queries[block], squared, k)
            by_class = np.sqrt(np.minimum.reduceat(squared, self.starts, axis=1))
            by_class[np.arange(len(rows)), self.labels[rows[:, 0]]] = distances[:, 0]
            parts.append((distances, rows, by_class))
        return Nearest(*map(np.concatenate, zip(*parts, strict=True)))

    def squared_in_onnx(self, g: GraphBuilder, x: str) -> str:
        gaps = g.Sub(g.double(self.rows), x)
        return g.sum(g.Mul(gaps, gaps))

    def nearest_in_onnx(self, g: GraphBuilder, squared: str, k: int) -> tuple[str, str, str]:
        """Give the nearest points' distances and rows, and the class of the first."""
        least, rows = g.several(2, "TopK", squared, [min(k, len(self.rows))], largest=0)
        return g.Sqrt(least), rows, g.Gather(self.labels.astype(np.int64), g.Gather(rows, 0))

    def to_onnx(self, g: GraphBuilder, x: str, k: int = 1) -> tuple[str, str]:
        """Give the mean distance to the ``k`` nearest points, and the class of the first."""
        distances, _, label = self.nearest_in_onnx(g, self.squared_in_onnx(g, x), k)
        return g.mean(distances), label
