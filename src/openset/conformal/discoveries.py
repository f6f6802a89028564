"""Benjamini and Hochberg's rule, which bounds the share of known samples in a flagged list.

It holds for conformal p-values, although they share one calibration (Bates, Candès, Lei, Romano
and Sesia, "Testing for outliers with conformal p-values").
"""

import numpy as np

from openset.base.arrays import Floats

# A p-value that equals its limit must pass, however the two were rounded.
_ROUNDING = 1e-12


def discovery_rate(p_values: Floats, false_discovery: float) -> float:
    """Find the false-alarm rate at which a batch's flagged list keeps a false-discovery rate.

    The list is the k smallest of the m p-values, for the largest k whose p-value is at most
    k q / m, where q is the false-discovery rate.

    Parameters
    ----------
    p_values : ndarray of shape (n_samples,)
        The p-value of each sample of the batch, in any order.
    false_discovery : float
        The share of the flagged list that may be known samples, on average.

    Returns
    -------
    float
        The limit k q / m, or 0 if the list is empty. The list is the samples whose p-values are at
        most this.

    Examples
    --------
    The limits are 0.025, 0.05, 0.075 and 0.1, and the second is the last that a p-value keeps to.

    >>> discovery_rate(np.array([0.01, 0.04, 0.5, 0.9]), false_discovery=0.1)
    0.05
    """
    limits = np.arange(1, len(p_values) + 1) * false_discovery / max(1, len(p_values))
    passing = np.sort(p_values) <= limits + _ROUNDING
    return float(limits[passing].max(initial=0))
