"""The Gaussian kernel of the kernel scorers."""

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.scoring.geometry import Points

MOST_ROWS = 4000  # a kernel method's cost grows faster than the square of its rows


def bandwidth_of(features: Floats) -> Floats:
    """h in exp(-distance^2 / h): the features' total variance."""
    return np.array(features.var(axis=0, dtype=np.float64).sum() or 1.0)


def log_kernel(points: Points, queries: Floats, bandwidth: Floats) -> Floats:
    """(queries, points)."""
    blocks = [squared for _, squared in points.squared_distances(queries)]
    return -np.concatenate(blocks) / bandwidth


def log_sum_exp(values: Floats) -> Floats:
    """Along each row."""
    total: Floats = np.logaddexp.reduce(values, axis=1)
    return total


def some_rows(labels: Ints, rng: np.random.Generator, most: int = MOST_ROWS) -> Ints:
    """``most`` rows in order, or one a class if that is more. The largest classes give way."""
    shuffled, counts = rng.permutation(len(labels)), np.bincount(labels)
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    turns = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.sort(by_class[np.argsort(turns, kind="stable")[: max(most, len(counts))]])
