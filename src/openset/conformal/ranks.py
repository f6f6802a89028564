"""The rank of a new score among known samples' scores, counted from the strangest.

A new known sample is equally likely to take each of the n + 1 ranks, so rank / (n + 1) is a
p-value. Whole ranks leave part of a false-alarm rate unused: 5% of 32 ranks is 1.6, and only the
first would be flagged. So ranks are interpolated linearly between neighbouring scores. Where scores
thin out towards the strange end, as they nearly always do, that still errs on the safe side
(Jensen's inequality). In the worst case it is wrong by less than one rank.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats

# A score that ties with a known one ranks this far behind it, since it is not stranger.
BEHIND_A_TIE = 1e-6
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

    def ranks(self, novelty: Floats) -> Floats:
        """Rank each score, from 1 above all the known scores to n + 1 below them all."""
        at_least = np.searchsorted(-self.descending, -novelty, side="right")
        ranks = at_least + 1.0
        between = (at_least > 0) & (at_least < len(self)) & self.interpolated
        above = self.descending[at_least[between] - 1]
        below = self.descending[at_least[between]]
        fraction = (above - novelty[between]) / (above - below)
        ranks[between] = at_least[between] + fraction.clip(BEHIND_A_TIE)
        return ranks

    def allowed_rank(self, rate: float) -> float:
        """Give the last rank that is flagged at a rate. It is under 1 if the rate is too low."""
        rank = round(rate * (len(self) + 1), _DIGITS)
        return min(rank if self.interpolated else math.floor(rank), len(self))

    def score_at(self, rank: float) -> float:
        """Give the score that must be exceeded to have this rank or a lower one."""
        return float(np.interp(rank, np.arange(1, len(self) + 1), self.descending))
