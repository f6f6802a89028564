"""The rank of a new score among known samples' scores, counted from the strangest.

A new known sample is equally likely to take each of the n + 1 ranks, so rank / (n + 1) is a
p-value. Whole ranks leave part of a false-alarm rate unused: 5% of 32 ranks is 1.6, so only the
first would be flagged, and one odd sample would set the threshold. Ranks are therefore
interpolated. A score that lies y above the lower end of a gap between two known scores has the
upper one's rank, plus

    min(1 - y / gap, max(1 / 3, scale / (scale + y)))

The first term is linear interpolation. The second takes over in a gap that is far wider than the
scale of the scores' tail, and keeps the threshold near the ordinary samples. Both err on the safe
side for a tail that thins out as fast as an exponential one. No tail makes them wrong by a rank.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from openset.base.arrays import Floats

# A score that ties with a known one ranks this far behind it, since it is not stranger.
BEHIND_A_TIE = 1e-6
# Where odd samples are common, a new one may fall into the wide gap below another. That costs up
# to 2 / e^2 of a rank, so a wide gap is used only if at least this much of a rank is to spare.
LEAST_IN_A_WIDE_GAP = 1 / 3
# A rank is rounded to these digits, because 0.29 * 100 is a little under 29 in floating point.
_DIGITS = 9


@dataclass(frozen=True)
class Ranking:
    """The novelty scores of known samples, among which new scores are ranked.

    Attributes
    ----------
    descending : ndarray of shape (n_known,)
        The known samples' scores, from the highest to the lowest.
    interpolated : bool, default=True
        Whether a score between two known scores gets a fraction of a rank.

    Examples
    --------
    >>> ranking = Ranking.of(np.array([1.0, 2.0, 3.0, 4.0]))
    >>> ranking.ranks(np.array([9.0, 3.5, 0.0]))
    array([1. , 1.5, 5. ])
    """

    descending: Floats
    interpolated: bool = True

    @classmethod
    def of(cls, scores: Floats, *, interpolated: bool = True) -> Self:
        """Make a ranking from scores in any order.

        Parameters
        ----------
        scores : ndarray of shape (n_known,)
            The novelty of known samples that the scorer was not fitted on.
        interpolated : bool, default=True
            Whether a score between two known scores gets a fraction of a rank.

        Returns
        -------
        Ranking
            The scores, sorted.
        """
        return cls(np.sort(scores.astype(float))[::-1], interpolated)

    def __len__(self) -> int:
        return len(self.descending)

    @cached_property
    def scale(self) -> float:
        """The scale of an exponential tail through the median and the upper quartile.

        If ties make those two equal, the scale is infinite, which leaves linear interpolation.
        """
        median, upper_quartile = np.quantile(self.descending, [0.5, 0.75])
        return float(upper_quartile - median) / math.log(2) or math.inf

    def ranks(self, novelty: Floats) -> Floats:
        """Rank new scores among the known ones.

        Parameters
        ----------
        novelty : ndarray of shape (n_samples,)
            The new samples' scores.

        Returns
        -------
        ndarray of shape (n_samples,)
            Each rank, from 1 above all the known scores to ``n_known + 1`` below them all.
        """
        known_at_least = len(self) - np.searchsorted(self.descending[::-1], novelty)
        ranks = known_at_least + 1.0
        in_a_gap = (known_at_least > 0) & (known_at_least < len(self)) & self.interpolated
        upper_rank = known_at_least[in_a_gap]
        lower = self.descending[upper_rank]
        gap = self.descending[upper_rank - 1] - lower
        height = novelty[in_a_gap] - lower
        by_tail = (1 / (1 + height / self.scale)).clip(LEAST_IN_A_WIDE_GAP)
        fraction = np.minimum(1 - height / gap, by_tail)
        ranks[in_a_gap] = upper_rank + fraction.clip(BEHIND_A_TIE)
        return ranks

    def allowed_rank(self, rate: float) -> float:
        """Find the last rank that is flagged at a false-alarm rate.

        Parameters
        ----------
        rate : float
            The share of known samples that may be flagged.

        Returns
        -------
        float
            The rank. It is under 1 if there are too few known scores to keep so low a rate.
        """
        rank = round(rate * (len(self) + 1), _DIGITS)
        return min(rank if self.interpolated else math.floor(rank), len(self))

    def score_at(self, rank: float) -> float:
        """Turn a rank into a threshold. This is the inverse of ``ranks``.

        Parameters
        ----------
        rank : float
            A rank from 1 to ``n_known``, which need not be a whole number.

        Returns
        -------
        float
            The score that a sample must exceed to have this rank or a lower one.
        """
        whole, fraction = divmod(rank, 1)
        upper = float(self.descending[int(whole) - 1])
        if not fraction:
            return upper
        lower = float(self.descending[int(whole)])
        height = (1 - fraction) * (upper - lower)
        if fraction >= LEAST_IN_A_WIDE_GAP:
            height = min(height, (1 / fraction - 1) * self.scale)
        return lower + height
