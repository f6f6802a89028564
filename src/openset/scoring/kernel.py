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
    """About ``most`` rows at most, in order, and one at least of every class."""
    drawn = rng.permutation(len(labels))[:most]
    return np.union1d(drawn, np.unique(labels, return_index=True)[1])
