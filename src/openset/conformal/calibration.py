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
from openset.samples.splits import positions_in_class
from openset.samples.table import Samples

CalibrationKind = Literal["cross-fit", "held-out", "uncalibrated"]

# A rate is taken for the nearest fraction with a denominator up to this, so 0.29 is 29 / 100.
_LARGEST_DENOMINATOR = 10**7
# The quantiles between which a share lies nine times in ten.
RANGE_QUANTILES = (0.05, 0.95)


def checked_false_alarm(value: object, name: str = "false-alarm rate") -> float:
    """Check that a rate is a number from 0 up to, but not including, 1.

    Parameters
    ----------
    value : object
        The rate, as the user gave it.
    name : str, default="false-alarm rate"
        What the error calls the rate, such as "miss rate".

    Returns
    -------
    float
        The same rate.

    Raises
    ------
    OpensetError
        If the value is not a number, or is out of that range.
    """
    if not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise OpensetError(
            f"the {name} is {value!r}; give a share from 0 to under 1, such as 0.05 for 5%"
        )
    return float(value)


def samples_needed(false_alarm: float) -> int:
    """Count the calibration samples that it takes to keep a false-alarm rate.

    The lowest p-value that n samples can give is 1 / (n + 1), which must not exceed the rate.

    Parameters
    ----------
    false_alarm : float
        The share of known samples that may be flagged.

    Returns
    -------
    int
        The least such n. A rate of 0 flags nothing, and so needs no samples.

    Examples
    --------
    >>> samples_needed(0.05), samples_needed(0.01)
    (19, 99)
    """
    if not false_alarm:
        return 0
    exact = Fraction(false_alarm).limit_denominator(_LARGEST_DENOMINATOR)
    if not exact:  # the rate is so small that the nearest such fraction is 0
        exact = Fraction(false_alarm)
    return math.ceil(1 / exact) - 1


@dataclass(frozen=True)
class Calibration:
    """The novelty scores of known samples, from a scorer that was not fitted on them.

    Attributes
    ----------
    scores : ndarray of shape (n_known,)
        Each calibration sample's novelty.
    labels : ndarray of shape (n_known,)
        The number of each sample's true class, or of its cluster.
    groups : ndarray of shape (n_known,)
        The number of each sample's group. The samples of one group are not independent.
    kind : {"held-out", "cross-fit", "uncalibrated"}, default="held-out"
        How the samples were kept from the scorer. "uncalibrated" means that they were not, so no
        rate is promised.
    closest : ndarray of shape (n_known,) or None, default=None
        The class that each sample was closest to, if the rate is to hold within each class. None
        means that all the classes share one threshold.
    rivalries : ndarray of shape (n_known,) or None, default=None
        How well a second class fitted each sample: see ``Scores.rivalry``. Models of file formats 1
        and 2 have None.
    removal_risk : float, default=0.0
        The share of known samples that may have been mistaken for strays, and left out. New samples
        like them will be flagged, so this share is added to every p-value.
    least_rank : float, default=1.0
        The ranks up to this one are flagged at any rate above 0. See ``flagging_from``.
    interpolated : bool, default=True
        Whether ranks may be fractions. Models of file formats 1 and 2 use whole ranks.

    Examples
    --------
    Among 19 scores a new one can take 20 ranks, so a rate of 10% flags the first two.

    >>> scores = np.arange(1.0, 20.0)
    >>> calibration = Calibration(scores, labels=np.zeros(19, int), groups=np.arange(19))
    >>> calibration.threshold(0.1)
    18.0
    >>> calibration.p_values(np.array([25.0, 18.5, 0.0]), closest=np.zeros(3, int)).tolist()
    [0.05, 0.075, 1.0]
    >>> calibration.lowest_rate
    0.05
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
    def group_count(self) -> int:
        """The number of independent calibration samples, in which a group counts as one."""
        return len(np.unique(self.groups))

    @property
    def lowest_rate(self) -> float:
        """The lowest false-alarm rate above 0 that can be kept. Asking for less gives this rate."""
        return self.least_rank / (len(self.scores) + 1) + self.removal_risk

    @property
    def least_p_value(self) -> float:
        """The p-value of a sample that is stranger than every calibration sample."""
        return 1 / (len(self.scores) + 1) + self.removal_risk

    def keep_rows(self, rows: Mask) -> Self:
        """Keep some of the calibration samples, and drop the others.

        Parameters
        ----------
        rows : ndarray of bool of shape (n_known,)
            True for each sample to keep. The choice must not depend on the scores, or the rate will
            not hold.

        Returns
        -------
        Calibration
            A copy with only those samples.
        """
        return replace(
            self,
            scores=self.scores[rows],
            labels=self.labels[rows],
            groups=self.groups[rows],
            closest=None if self.closest is None else self.closest[rows],
            rivalries=None if self.rivalries is None else self.rivalries[rows],
        )

    def flagging_from(self, novelty: float) -> Self:
        """Cap the threshold at a given novelty, and raise the lowest rate to match.

        The largest of a few scores is a matter of luck, and may lie above every unknown.

        Parameters
        ----------
        novelty : float
            A score above which samples are to be flagged, however low a rate above 0 is asked for.

        Returns
        -------
        Calibration
            A copy whose ``least_rank`` is the rank of that score, or ``n_known`` if that is less.
            So the threshold never falls under the lowest calibration score.
        """
        rank = float(self._pooled.ranks(np.array([novelty]))[0])
        return replace(self, least_rank=min(rank, len(self.scores)))

    def p_values(self, novelty: Floats, closest: Ints) -> Floats:
        """Compute the share of known samples that would be at least as strange as each new one.

        Parameters
        ----------
        novelty : ndarray of shape (n_samples,)
            The new samples' scores.
        closest : ndarray of shape (n_samples,)
            The number of the class that each new sample is closest to. It is used only if the rate
            is kept within each class.

        Returns
        -------
        ndarray of shape (n_samples,)
            The p-values, from ``least_p_value`` to 1.
        """
        p_values: Floats = self._pooled.ranks(novelty) / (len(self.scores) + 1)
        if self._by_class:
            p_values = self._by_class.p_values(novelty, closest, p_values)
        return (p_values + self.removal_risk).clip(max=1)

    def threshold(self, false_alarm: float) -> float:
        """Find the novelty above which a sample is unknown, with all the classes pooled.

        Parameters
        ----------
        false_alarm : float
            The share of known samples that may be flagged.

        Returns
        -------
        float
            The threshold. It is infinite for a rate of 0, which flags nothing. Any other rate flags
            at least the samples that are stranger than every calibration sample.
        """
        if not false_alarm:
            return math.inf
        return self._pooled.score_at(self._last_rank(false_alarm))

    def thresholds(self, false_alarm: float, classes: int) -> Floats:
        """Find, for each class, the novelty above which a sample closest to it is unknown.

        Parameters
        ----------
        false_alarm : float
            The share of known samples that may be flagged.
        classes : int
            The number of classes that the model has.

        Returns
        -------
        ndarray of shape (classes,)
            The thresholds. They all equal ``threshold`` unless the rate is kept within each class.
        """
        pooled = self.threshold(false_alarm)
        if not (false_alarm and self._by_class):
            return np.full(classes, pooled)
        rate = max(false_alarm, self.lowest_rate) - self.removal_risk
        return self._by_class.thresholds(rate, classes, pooled)

    def expected_rate(self, false_alarm: float) -> float:
        """Compute the false-alarm rate that the threshold really gives, on average.

        Parameters
        ----------
        false_alarm : float
            The rate that is asked for.

        Returns
        -------
        float
            The share of new known samples that will be flagged. It is higher than the rate that was
            asked for if that is above 0 and under ``lowest_rate``.
        """
        if not false_alarm:
            return 0.0
        return self._last_rank(false_alarm) / (len(self.scores) + 1) + self.removal_risk

    def count_missing_samples(self, false_alarm: float) -> int:
        """Count the further calibration samples that it takes to keep a false-alarm rate.

        Parameters
        ----------
        false_alarm : float
            The rate that is asked for. The ranks must keep to that rate less ``removal_risk``,
            or to the whole rate if the risk is as large.

        Returns
        -------
        int
            The number of scores to add. Each sample of a group counts. Even at 0, ``least_rank`` or
            ``removal_risk`` may keep the rate out of reach, which ``lowest_rate`` tells.
        """
        rate_for_ranks = false_alarm - self.removal_risk
        needed = samples_needed(rate_for_ranks if rate_for_ranks > 0 else false_alarm)
        return max(0, needed - len(self.scores))

    def rate_range(self, false_alarm: float) -> tuple[float, float]:
        """Find the range that holds a model's true false-alarm rate nine times in ten.

        The rate is promised on average over calibration sets, and one set may be lucky or unlucky.
        For independent samples the true rate follows Beta(rank, n + 1 - rank). With groups, the
        mean is kept and each group counts as one sample. Cross-fitting errs low by an amount that
        is not known, so there the range starts at 0.

        Parameters
        ----------
        false_alarm : float
            The rate that is asked for.

        Returns
        -------
        low, high : float
            The ends of the range.
        """
        from scipy.special import betaincinv

        if not false_alarm:
            return 0.0, 0.0
        mean = self.expected_rate(false_alarm)
        rank_count = self.group_count + 1
        low, high = betaincinv(mean * rank_count, (1 - mean) * rank_count, RANGE_QUANTILES)
        if self.kind == "cross-fit":
            return 0.0, float(high)
        return float(low), float(high)

    def flagged(self, false_alarm: float, classes: int) -> Mask:
        """Mark the calibration samples that lie above the threshold themselves.

        Parameters
        ----------
        false_alarm : float
            The rate that sets the threshold.
        classes : int
            The number of classes that the model has.

        Returns
        -------
        ndarray of bool of shape (n_known,)
            True for each calibration sample that would be a false alarm.
        """
        # Without ``closest`` all the classes have one threshold, so any class's will do.
        judged_in = self.labels if self.closest is None else self.closest
        flagged: Mask = self.scores > self.thresholds(false_alarm, classes)[judged_in]
        return flagged

    def rows_among(self, examples: Samples) -> Ints:
        """Find the example that each calibration score belongs to, by its class and its group.

        Parameters
        ----------
        examples : Samples
            The known samples that the model keeps, with the same numbers for classes and groups.

        Returns
        -------
        ndarray of shape (n_known,)
            For each score, the number of its row in ``examples``.

        Raises
        ------
        OpensetError
            If some score has no such row.
        """
        # Each pair of a class and a group gets one number, its key.
        span = max(examples.groups.max(), self.groups.max()) + 1
        example_keys = examples.labels * span + examples.groups
        score_keys = self.labels * span + self.groups
        # The k-th score with some key belongs to the k-th example with that key.
        order = np.argsort(example_keys, kind="stable")
        _, key_numbers = np.unique(score_keys, return_inverse=True)
        earlier_with_key = positions_in_class(key_numbers)
        places = np.searchsorted(example_keys[order], score_keys) + earlier_with_key
        rows: Ints = order[places.clip(max=len(order) - 1)]
        if (example_keys[rows] != score_keys).any():
            raise OpensetError("this model lacks the samples that set its threshold; fit it again")
        return rows

    def _last_rank(self, false_alarm: float) -> float:
        """Find the last rank that is flagged, once the removal risk is taken off the rate."""
        return max(self.least_rank, self._pooled.allowed_rank(false_alarm - self.removal_risk))

    @cached_property
    def _pooled(self) -> Ranking:
        return Ranking.of(self.scores, interpolated=self.interpolated)

    @cached_property
    def _by_class(self) -> RankingByClass | None:
        return None if self.closest is None else RankingByClass(self.scores, self.closest)
