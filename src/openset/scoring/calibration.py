"""From novelty to a p-value and a verdict, by the scores of known samples that were held out.

p = (1 + count of calibration scores >= this one) / (n + 1), and a sample is unknown when
p <= the false-alarm rate. The comparison is made on whole counts.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from numbers import Real

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.base.errors import OpensetError


def checked_rate(rate: object) -> float:
    if not isinstance(rate, Real) or not 0 <= float(rate) < 1:
        raise OpensetError(
            f"the false-alarm rate is {rate!r}; give a share from 0 to under 1, such as 0.05 for 5%"
        )
    return float(rate)


def _exact(rate: float) -> Fraction:
    """The fraction that was meant: the float 0.29 is a little under 29/100."""
    return Fraction(rate).limit_denominator(10**7) or Fraction(rate)


@dataclass(frozen=True)
class Calibration:
    scores: Floats
    labels: Ints
    groups: Ints

    def p_values(self, novelty: Floats) -> Floats:
        at_least = len(self.scores) - np.searchsorted(self._sorted, novelty, side="left")
        return (1 + at_least) / (len(self.scores) + 1)

    def rank(self, rate: float) -> int:
        """How many of the n + 1 possible p-values are unknown: one at least, unless rate is 0."""
        return max(1, math.floor(_exact(rate) * (len(self.scores) + 1))) if rate else 0

    def threshold(self, rate: float) -> float:
        """A sample is unknown when its novelty is above this."""
        return float(self._sorted[-self.rank(rate)]) if rate else math.inf

    def expected_rate(self, rate: float) -> float:
        return self.rank(rate) / (len(self.scores) + 1)

    def missing(self, rate: float) -> int:
        """How many more calibration samples it takes to give a rate this low."""
        return max(0, math.ceil(1 / _exact(rate)) - 1 - len(self.scores)) if rate else 0

    def rate_range(self, rate: float) -> tuple[float, float]:
        """Where this model's own rate lies for nine calibration sets in ten.

        For independent samples it follows Beta(rank, n + 1 - rank). With groups, the mean is kept
        and each group counts as one sample.
        """
        from scipy.special import betaincinv

        if not rate:
            return 0.0, 0.0
        mean, weight = self.expected_rate(rate), len(np.unique(self.groups)) + 1
        low, high = betaincinv(mean * weight, (1 - mean) * weight, [0.05, 0.95])
        return float(low), float(high)

    def flagged_by_class(self, rate: float, classes: int) -> tuple[Ints, Ints]:
        """For each class, how many of its calibration samples look unknown, and how many it has."""
        flagged = self.labels[self.scores > self.threshold(rate)]
        return np.bincount(flagged, minlength=classes), np.bincount(self.labels, minlength=classes)

    @cached_property
    def _sorted(self) -> Floats:
        return np.sort(self.scores)
