"""The Gaussian kernel exp(-distance^2 / h) that the kernel scorers share. h is its bandwidth."""

import numpy as np

from openset.base.arrays import Floats
from openset.samples.splits import subsample
from openset.samples.table import Samples
from openset.scorers.numerics.neighbours import Neighbours

# The most rows that a kernel method is fitted on, since its cost grows faster than their square.
MOST_ROWS = 4000


def bandwidth_of(features: Floats) -> Floats:
    """Choose the kernel's bandwidth h for some training rows.

    Parameters
    ----------
    features : ndarray of shape (n_samples, n_features)
        The rows that the kernel will compare.

    Returns
    -------
    ndarray of shape ()
        The sum of the features' variances, or 1 if the rows are all the same.
    """
    return np.array(features.var(axis=0, dtype=np.float64).sum() or 1.0)


def log_kernel(index: Neighbours, queries: Floats, bandwidth: Floats) -> Floats:
    """Compute the logarithm of the kernel between some queries and the rows of an index.

    Parameters
    ----------
    index : Neighbours
        The rows to compare with.
    queries : ndarray of shape (n_queries, n_features)
        The rows to measure from.
    bandwidth : ndarray of shape () or (n_rows,)
        The kernel's h, for all the indexed rows or for each.

    Returns
    -------
    ndarray of shape (n_queries, n_rows)
        -distance^2 / h for each pair.
    """
    return -np.concatenate([squared for _, squared in index.squared_distances(queries)]) / bandwidth


def log_sum_exp(values: Floats) -> Floats:
    """Compute log(sum(exp(values))) along each row, with no overflow or underflow.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_terms)
        The logarithms of the terms to add up.

    Returns
    -------
    ndarray of shape (n_samples,)
        The logarithm of each row's sum.
    """
    total: Floats = np.logaddexp.reduce(values, axis=1)
    return total


def kernel_rows(samples: Samples, rng: np.random.Generator) -> Samples:
    """Subsample a table to as many rows as a kernel method can afford.

    Parameters
    ----------
    samples : Samples
        The training rows.
    rng : numpy.random.Generator
        The source of the draw.

    Returns
    -------
    Samples
        At most ``MOST_ROWS`` rows, or one a class if that is more. The largest classes give way.
    """
    return samples[subsample(samples.labels, rng, MOST_ROWS)]
