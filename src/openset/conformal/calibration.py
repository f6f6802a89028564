"""Split conformal prediction: from novelty to a p-value and a verdict, by calibration scores.

p = (1 + count of calibration scores >= this one) / (n + 1), and a sample is unknown when
p <= the false-alarm rate. The comparison is made on whole counts. It holds while the calibration
samples are exchangeable with new known ones.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from numbers import Real
from typing import Literal

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.base.errors import OpensetError
from openset.samples.splits import turns_in_class
from openset.samples.table import Samples

CalibrationKind = Literal["cross-fit", "held-out", "uncalibrated"]


def checked_false_alarm(value: object, name: str = "false-alarm rate") -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise OpensetError(
            f"the {name} is {value!r}; give a share from 0 to under 1, such as 0.05 for 5%"
        )
    return float(value)


def samples_needed(false_alarm: float) -> int:
    """Count the calibration samples that it takes to give a rate this low."""
    return math.ceil(1 / _exact(false_alarm)) - 1 if false_alarm else 0


def _exact(false_alarm: float) -> Fraction:
    """Find the fraction that was meant: the float 0.29 is a little under 29/100."""
    return Fraction(false_alarm).limit_denominator(10**7) or Fraction(false_alarm)


@dataclass(frozen=True)
class Calibration:
    """The novelty of known samples under a scorer that did not see them."""

    scores: Floats
    labels: Ints
    groups: Ints
    kind: CalibrationKind = "held-out"

    @property
    def independent(self) -> int:
        """The number of groups among the scores."""
        return len(np.unique(self.groups))

    def p_values(self, novelty: Floats) -> Floats:
        at_least = len(self.scores) - np.searchsorted(self._sorted, novelty, side="left")
        return (1 + at_least) / (len(self.scores) + 1)

    def rank(self, false_alarm: float) -> int:
        """Count the possible p-values that mean unknown: one at least, unless the rate is 0."""
        return max(1, int(_exact(false_alarm) * (len(self.scores) + 1))) if false_alarm else 0

    def threshold(self, false_alarm: float) -> float:
        """Give the novelty above which a sample is unknown."""
        return float(self._sorted[-self.rank(false_alarm)]) if false_alarm else math.inf

    def expected_rate(self, false_alarm: float) -> float:
        return self.rank(false_alarm) / (len(self.scores) + 1)

    def missing(self, false_alarm: float) -> int:
        """Count the further calibration samples that it takes to give a rate this low."""
        return max(0, samples_needed(false_alarm) - len(self.scores))

    def rate_range(self, false_alarm: float) -> tuple[float, float]:
        """Give the range that holds a model's own rate for nine calibration sets in ten.

        For independent samples it follows Beta(rank, n + 1 - rank). With groups, the mean is kept
        and each group counts as one sample.
        """
        from scipy.special import betaincinv

        if not false_alarm:
            return 0.0, 0.0
        mean, weight = self.expected_rate(false_alarm), self.independent + 1
        low, high = betaincinv(mean * weight, (1 - mean) * weight, [0.05, 0.95])
        return float(low), float(high)

    def flagged_by_class(self, false_alarm: float, classes: int) -> tuple[Ints, Ints]:
        """Count each class's calibration samples that look unknown, and all that it has."""
        flagged = self.labels[self.scores > self.threshold(false_alarm)]
        return np.bincount(flagged, minlength=classes), np.bincount(self.labels, minlength=classes)

    def discovery_rate(self, novelty: Floats, false_discovery: float) -> float:
        """Find the false-alarm rate that flags Benjamini and Hochberg's list, or 0 for no list.

        That is the k smallest of m p-values, for the largest k with p <= k q / m.
        """
        slots, share = len(self.scores) + 1, _exact(false_discovery)
        ranks = np.sort(np.rint(self.p_values(novelty) * slots))
        allowed = np.arange(1, len(ranks) + 1) * float(share.numerator) * slots
        passing = ranks[(ranks * len(ranks) * share.denominator <= allowed) & (ranks < slots)]
        return float(passing.max(initial=0)) / slots

    def rows_among(self, examples: Samples) -> Ints:
        """Find the row behind each score. Of near-copies, which have one score, it is the first."""
        span = max(examples.groups.max(), self.groups.max()) + 1
        theirs, ours = examples.labels * span + examples.groups, self.labels * span + self.groups
        order = np.argsort(theirs, kind="stable")
        turns = turns_in_class(np.unique(ours, return_inverse=True)[1])
        rows: Ints = order[(np.searchsorted(theirs[order], ours) + turns).clip(max=len(order) - 1)]
        if (theirs[rows] != ours).any():
            raise OpensetError("this model lacks the samples that set its threshold; fit it again")
        return rows

    @cached_property
    def _sorted(self) -> Floats:
        return np.sort(self.scores)
