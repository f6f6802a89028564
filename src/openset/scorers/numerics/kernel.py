"""The Gaussian kernel of the kernel scorers."""

import numpy as np

from openset.base.arrays import Floats
from openset.samples.splits import subsample
from openset.samples.table import Samples
from openset.scorers.numerics.neighbours import Neighbours

MOST_ROWS = 4000  # a kernel method's cost grows faster than the square of its rows


def bandwidth_of(features: Floats) -> Floats:
    """Give h in exp(-distance^2 / h), which is the features' total variance."""
    return np.array(features.var(axis=0, dtype=np.float64).sum() or 1.0)


def log_kernel(index: Neighbours, queries: Floats, bandwidth: Floats) -> Floats:
    """Give -distance^2 / h from each query to each of the indexed rows."""
    return -np.concatenate([squared for _, squared in index.squared_distances(queries)]) / bandwidth


def log_sum_exp(values: Floats) -> Floats:
    """Compute log(sum(exp(values))) along each row."""
    total: Floats = np.logaddexp.reduce(values, axis=1)
    return total


def kernel_rows(samples: Samples, rng: np.random.Generator) -> Samples:
    """Subsample the table to as many rows as a kernel method can afford."""
    return samples[subsample(samples.labels, rng, MOST_ROWS)]
