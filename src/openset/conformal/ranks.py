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
    """The scores of known samples, in descending order, among which new scores are ranked."""

    descending: Floats
    interpolated: bool = True

    @classmethod
    def of(cls, scores: Floats, *, interpolated: bool = True) -> Self:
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
        """Rank each score, from 1 above all the known scores to n + 1 below them all."""
        at_least = len(self) - np.searchsorted(self.descending[::-1], novelty)
        ranks = at_least + 1.0
        between = (at_least > 0) & (at_least < len(self)) & self.interpolated
        lower = self.descending[at_least[between]]
        gap = self.descending[at_least[between] - 1] - lower
        height = novelty[between] - lower
        by_tail = (1 / (1 + height / self.scale)).clip(LEAST_IN_A_WIDE_GAP)
        fraction = np.minimum(1 - height / gap, by_tail)
        ranks[between] = at_least[between] + fraction.clip(BEHIND_A_TIE)
        return ranks

    def allowed_rank(self, rate: float) -> float:
        """Give the last rank that is flagged at a rate. It is under 1 if the rate is too low."""
        rank = round(rate * (len(self) + 1), _DIGITS)
        return min(rank if self.interpolated else math.floor(rank), len(self))

    def score_at(self, rank: float) -> float:
        """Give the score that must be exceeded to have this rank, from 1 to n, or a lower one."""
        whole, fraction = divmod(rank, 1)
        upper = float(self.descending[int(whole) - 1])
        if not fraction:
            return upper
        lower = float(self.descending[int(whole)])
        height = (1 - fraction) * (upper - lower)
        if fraction >= LEAST_IN_A_WIDE_GAP:
            height = min(height, (1 / fraction - 1) * self.scale)
        return lower + height
