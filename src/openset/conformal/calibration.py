"""Split conformal prediction: from novelty to a p-value and a verdict, by calibration scores.

p = rank / (n + 1), where a new score is ranked among n calibration scores, and a sample is unknown
when p is at most the false-alarm rate. That holds while the calibration samples are exchangeable
with new known ones. A calibration only ranks: whatever is learned belongs to the scorer.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from numbers import Real
from typing import Literal, Self

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.base.errors import OpensetError
from openset.conformal.by_class import RankingByClass
from openset.conformal.ranks import Ranking
from openset.samples.splits import turns_in_class
from openset.samples.table import Samples

CalibrationKind = Literal["cross-fit", "held-out", "uncalibrated"]

# A rate is taken for the nearest fraction with a denominator up to this, so 0.29 is 29 / 100.
_LARGEST_DENOMINATOR = 10**7


def checked_false_alarm(value: object, name: str = "false-alarm rate") -> float:
    """Give a rate as a float, or refuse a value that is no share from 0 to under 1."""
    if not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise OpensetError(
            f"the {name} is {value!r}; give a share from 0 to under 1, such as 0.05 for 5%"
        )
    return float(value)


def samples_needed(false_alarm: float) -> int:
    """Count the calibration samples that it takes to give a rate this low."""
    if not false_alarm:
        return 0
    exact = Fraction(false_alarm).limit_denominator(_LARGEST_DENOMINATOR) or Fraction(false_alarm)
    return math.ceil(1 / exact) - 1


@dataclass(frozen=True)
class Calibration:
    """The novelty of known samples under a scorer that did not see them.

    Attributes
    ----------
    scores, labels, groups
        Each calibration sample's novelty, true class and group.
    kind
        How the samples were kept from the scorer.
    closest
        For a rate within each class, the class that each sample was closest to. Otherwise None.
    rivalries
        How well a second class fitted each sample. Models of formats 1 and 2 have None.
    removal_risk
        The share of known samples that may have been mistaken for strays, and left out. New samples
        like them will be flagged, so this share is added to every p-value.
    least_rank
        The ranks up to this one are flagged however low a rate is asked for. See ``flagging_from``.
    interpolated
        Whether ranks are interpolated. Models of formats 1 and 2 use whole ranks.
    """

    scores: Floats
    labels: Ints
    groups: Ints
    kind: CalibrationKind = "held-out"
    closest: Ints | None = None
    rivalries: Floats | None = None
    removal_risk: float = 0.0
    least_rank: float = 1.0
    interpolated: bool = True

    @property
    def independent(self) -> int:
        """The number of groups among the scores."""
        return len(np.unique(self.groups))

    @property
    def lowest_rate(self) -> float:
        """The false-alarm rate that is given when a lower one is asked for."""
        return self.least_rank / (len(self.scores) + 1) + self.removal_risk

    @property
    def least_p_value(self) -> float:
        """The p-value of a sample that is stranger than every calibration sample."""
        return 1 / (len(self.scores) + 1) + self.removal_risk

    def only(self, rows: Mask) -> Self:
        """Keep some of the calibration samples. They must not have been chosen by their scores."""
        return replace(
            self,
            scores=self.scores[rows],
            labels=self.labels[rows],
            groups=self.groups[rows],
            closest=None if self.closest is None else self.closest[rows],
            rivalries=None if self.rivalries is None else self.rivalries[rows],
        )

    def flagging_from(self, novelty: float) -> Self:
        """Flag what exceeds this novelty at any rate, and raise the lowest rate to match.

        The largest of a few scores is a matter of luck, and may lie above every unknown.
        """
        rank = float(self._pooled.ranks(np.array([novelty]))[0])
        return replace(self, least_rank=min(rank, len(self.scores)))

    def p_values(self, novelty: Floats, closest: Ints) -> Floats:
        """Give the p-value of each score, whose sample is ``closest`` to that class."""
        p_values: Floats = self._pooled.ranks(novelty) / (len(self.scores) + 1)
        if self._by_class:
            p_values = self._by_class.p_values(novelty, closest, p_values)
        return (p_values + self.removal_risk).clip(max=1)

    def threshold(self, false_alarm: float) -> float:
        """Give the novelty above which a sample is unknown, if all the classes are pooled.

        A rate of 0 flags nothing. Any other rate flags at least what is stranger than all.
        """
        return self._pooled.score_at(self._last_rank(false_alarm)) if false_alarm else math.inf

    def thresholds(self, false_alarm: float, classes: int) -> Floats:
        """Give, for each class, the novelty above which a sample closest to it is unknown."""
        pooled = self.threshold(false_alarm)
        if not (false_alarm and self._by_class):
            return np.full(classes, pooled)
        rate = max(false_alarm, self.lowest_rate) - self.removal_risk
        return self._by_class.thresholds(rate, classes, pooled)

    def expected_rate(self, false_alarm: float) -> float:
        """Give the mean rate of false alarms, which is higher than asked if samples are few."""
        if not false_alarm:
            return 0.0
        return self._last_rank(false_alarm) / (len(self.scores) + 1) + self.removal_risk

    def missing(self, false_alarm: float) -> int:
        """Count the further calibration samples that it takes to give a rate this low."""
        left = false_alarm - self.removal_risk
        return max(0, samples_needed(left if left > 0 else false_alarm) - len(self.scores))

    def rate_range(self, false_alarm: float) -> tuple[float, float]:
        """Give the range that holds a model's own rate for nine calibration sets in ten.

        For independent samples the rate follows Beta(rank, n + 1 - rank). With groups, the mean is
        kept and each group counts as one sample. Cross-fitting errs low by an amount that is not
        known, so there the range starts at 0.
        """
        from scipy.special import betaincinv

        if not false_alarm:
            return 0.0, 0.0
        mean = self.expected_rate(false_alarm)
        weight = self.independent + 1
        low, high = betaincinv(mean * weight, (1 - mean) * weight, [0.05, 0.95])
        return 0.0 if self.kind == "cross-fit" else float(low), float(high)

    def flagged(self, false_alarm: float, classes: int) -> Mask:
        """Mark the calibration samples that lie above the threshold themselves."""
        judged_in = self.labels if self.closest is None else self.closest
        flagged: Mask = self.scores > self.thresholds(false_alarm, classes)[judged_in]
        return flagged

    def rows_among(self, examples: Samples) -> Ints:
        """Find the row of ``examples`` behind each score, by its class and its group."""
        span = max(examples.groups.max(), self.groups.max()) + 1
        of_examples = examples.labels * span + examples.groups
        of_scores = self.labels * span + self.groups
        order = np.argsort(of_examples, kind="stable")
        turns = turns_in_class(np.unique(of_scores, return_inverse=True)[1])
        places = np.searchsorted(of_examples[order], of_scores) + turns
        rows: Ints = order[places.clip(max=len(order) - 1)]
        if (of_examples[rows] != of_scores).any():
            raise OpensetError("this model lacks the samples that set its threshold; fit it again")
        return rows

    def _last_rank(self, false_alarm: float) -> float:
        return max(self.least_rank, self._pooled.allowed_rank(false_alarm - self.removal_risk))

    @cached_property
    def _pooled(self) -> Ranking:
        return Ranking.of(self.scores, interpolated=self.interpolated)

    @cached_property
    def _by_class(self) -> RankingByClass | None:
        return None if self.closest is None else RankingByClass(self.scores, self.closest)
