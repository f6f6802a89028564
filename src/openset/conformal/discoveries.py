"""Benjamini and Hochberg's rule, which bounds the share of known samples in a flagged list.

It holds for conformal p-values, although they share one calibration (Bates, Candès, Lei, Romano
and Sesia, "Testing for outliers with conformal p-values").
"""

import numpy as np

from openset.base.arrays import Floats

# A p-value that equals its limit must pass, however the two were rounded.
_ROUNDING = 1e-12


def discovery_rate(p_values: Floats, false_discovery: float) -> float:
    """Find the false-alarm rate that flags the list, or 0 if the list is empty.

    The list is the k smallest of m p-values, for the largest k whose p-value is at most k q / m.
    The rate is that limit, and q is ``false_discovery``.
    """
    limits = np.arange(1, len(p_values) + 1) * false_discovery / max(1, len(p_values))
    passing = np.sort(p_values) <= limits + _ROUNDING
    return float(limits[passing].max(initial=0))
