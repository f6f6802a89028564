"""Labelled points, and the Euclidean distances to each class of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.scorers.numerics.neighbours import Neighbours

# A class's probability falls as this power of its distance.
_SHARPNESS = 8


def unit_length(features: Floats) -> Floats:
    """Scale each row to a Euclidean length of one.

    Parameters
    ----------
    features : ndarray of shape (n_samples, n_features)
        The rows. A row of zeros stays as it is.

    Returns
    -------
    ndarray of shape (n_samples, n_features)
        A new array of the same type.
    """
    lengths = np.sqrt(np.einsum("ij,ij->i", features, features, dtype=np.float64))[:, None]
    divisors = np.where(lengths > 0, lengths, 1)
    unit: Floats = np.divide(features, divisors, out=np.empty_like(features))
    return unit


def has_unit_length(features: Floats) -> bool:
    """Tell whether rows have been scaled to a length of one.

    Parameters
    ----------
    features : ndarray of shape (n_samples, n_features)
        The rows to check.

    Returns
    -------
    bool
        True if every row's length is within about 0.001 of one.
    """
    return bool(np.allclose(np.linalg.norm(features, axis=1), 1, atol=1e-3))


def robust_spread(values: Floats) -> float:
    """Estimate a standard deviation so that a few odd values do not count.

    Parameters
    ----------
    values : ndarray of shape (n_values,)
        At least one value.

    Returns
    -------
    float
        Half the range of the middle 68%, which is the standard deviation of a normal distribution.
    """
    low, high = np.quantile(values, [0.16, 0.84])
    return float(high - low) / 2


def probabilities_of(class_distances: Floats) -> Floats:
    """Turn the distances to the classes into class probabilities.

    Each class is weighed by its distance to the power -8, so the unit of distance does not matter.

    Parameters
    ----------
    class_distances : ndarray of shape (n_samples, n_classes)
        Each sample's distance to each class. A negative value counts as zero.

    Returns
    -------
    ndarray of shape (n_samples, n_classes)
        Probabilities that sum to one in each row, and are highest for the nearest class.

    Examples
    --------
    >>> probabilities_of(np.array([[1.0, 1.0], [1.0, 2.0]])).round(3).tolist()
    [[0.5, 0.5], [0.996, 0.004]]
    """
    distances = np.maximum(class_distances, np.finfo(float).tiny ** 0.25)  # never divide by zero
    weights = (distances.min(axis=1, keepdims=True) / distances) ** _SHARPNESS
    probabilities: Floats = weights / weights.sum(axis=1, keepdims=True)
    return probabilities


class Nearest(NamedTuple):
    """The nearest points of some queries.

    Attributes
    ----------
    distances : ndarray of shape (n_queries, k)
        The distances to the nearest points, the nearest first.
    rows : ndarray of shape (n_queries, k)
        The row numbers of those points.
    class_distances : ndarray of shape (n_queries, n_classes)
        The distance to the nearest point of each class.
    """

    distances: Floats
    rows: Ints
    class_distances: Floats


class NearestInOnnx(NamedTuple):
    """The names of the tensors that describe one query's nearest points in an ONNX graph.

    Attributes
    ----------
    distances : str
        The distances to the nearest points, the nearest first.
    rows : str
        The row numbers of those points.
    label : str
        The class of the nearest point.
    """

    distances: str
    rows: str
    label: str


@dataclass(frozen=True)
class Points:
    """Labelled points to search among, sorted by class.

    Attributes
    ----------
    rows : ndarray of shape (n_points, n_features)
        The points' coordinates.
    labels : ndarray of shape (n_points,)
        The number of each point's class, in rising order from 0, with no class left out.

    Raises
    ------
    ValueError
        If the labels are out of order, or are not one for each row, as in a damaged model file.
    """

    rows: Floats
    labels: Ints

    def __post_init__(self) -> None:
        one_label_a_row = self.labels.shape == self.rows.shape[:1]
        if not one_label_a_row or (np.diff(self.labels, prepend=0) < 0).any():
            raise ValueError("its points and their labels do not agree")

    @classmethod
    def of(cls, rows: Floats, labels: Ints) -> Self:
        """Make points from rows in any order.

        Parameters
        ----------
        rows : ndarray of shape (n_points, n_features)
            The points' coordinates.
        labels : ndarray of shape (n_points,)
            The number of each row's class.

        Returns
        -------
        Points
            The rows sorted by class, in their given order within each.
        """
        order = np.argsort(labels, kind="stable")
        return cls(rows[order], labels[order])

    @cached_property
    def index(self) -> Neighbours:
        """The index for searching among the rows, which is built on first use."""
        return Neighbours(self.rows)

    @cached_property
    def starts(self) -> Ints:
        """The number of the first row of each class."""
        return np.flatnonzero(np.diff(self.labels, prepend=-1))

    def nearest(self, queries: Floats, k: int = 1) -> Nearest:
        """Find each query's nearest points, and its distance to each class.

        Parameters
        ----------
        queries : ndarray of shape (n_queries, n_features)
            The rows to measure from.
        k : int, default=1
            The number of points to find. If there are fewer, all of them are given.

        Returns
        -------
        Nearest
            The distances and the row numbers, with a row for each query.
        """
        parts = []
        for block, squared in self.index.squared_distances(queries):
            distances, rows = self.index.nearest_given(queries[block], squared, k)
            by_class = np.sqrt(np.minimum.reduceat(squared, self.starts, axis=1))
            # The distance to the very nearest point has been measured more exactly.
            by_class[np.arange(len(rows)), self.labels[rows[:, 0]]] = distances[:, 0]
            parts.append(Nearest(distances, rows, by_class))
        return Nearest(
            distances=np.concatenate([part.distances for part in parts]),
            rows=np.concatenate([part.rows for part in parts]),
            class_distances=np.concatenate([part.class_distances for part in parts]),
        )

    def squared_in_onnx(self, g: GraphBuilder, x: str) -> str:
        """Write the squared distances from one query to all the points in an ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The graph to add the nodes to.
        x : str
            The name of the query, a float64 vector.

        Returns
        -------
        str
            The name of a vector of shape (n_points,).
        """
        gaps = g.Sub(g.double(self.rows), x)
        return g.sum(g.Mul(gaps, gaps))

    def nearest_in_onnx(self, g: GraphBuilder, squared: str, k: int) -> NearestInOnnx:
        """Write the choice of one query's nearest points in an ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The graph to add the nodes to.
        squared : str
            The name of the result of ``squared_in_onnx``.
        k : int
            The number of points to find. If there are fewer, all of them are given.

        Returns
        -------
        NearestInOnnx
            The names of the distances, the row numbers and the nearest point's class.
        """
        least, rows = g.multi_output(2, "TopK", squared, [min(k, len(self.rows))], largest=0)
        distances = g.Sqrt(least)
        label = g.Gather(self.labels.astype(np.int64), g.Gather(rows, 0))
        return NearestInOnnx(distances, rows, label)

    def to_onnx(self, g: GraphBuilder, x: str, k: int = 1) -> tuple[str, str]:
        """Write a nearest-neighbour scorer for one query in an ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The graph to add the nodes to.
        x : str
            The name of the query, a float64 vector.
        k : int, default=1
            The number of nearest points to average over.

        Returns
        -------
        distance : str
            The name of the mean distance to those points.
        label : str
            The name of the nearest point's class.
        """
        nearest = self.nearest_in_onnx(g, self.squared_in_onnx(g, x), k)
        return g.mean(nearest.distances), nearest.label
