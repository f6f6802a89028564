"""Turning the kinds of evidence of a defect into one novelty.

Each kind is first measured in standard deviations among good pictures that were held out. With
L, W, A and T for a place, the whole look, the amount and a taught fault,

    novelty = 1 + s (max(L + 0.7 W, 4 (A - 2)) + T / 2)

A real defect seldom shows in one place alone, so a place and the whole look add up. The amount
stands by itself, since a part too few need not look strange anywhere. s is the place's own
deviation, as a share of its median. A usual picture then scores 1, in the unit of its anomaly map.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.graph_builder import GraphBuilder
from openset.scorers.numerics.geometry import robust_spread


class Sign(IntEnum):
    """The kinds of evidence, in the order of their columns."""

    PLACE = 0
    WHOLE = 1
    AMOUNT = 2
    TAUGHT = 3


WHOLE_WEIGHT = 0.7
_AMOUNT_WEIGHT = 4.0
_USUAL_AMOUNT = 2.0  # standard deviations, from which the amount starts to count
_TAUGHT_WEIGHT = 0.5
# With few pictures, their own deviations lean on usual ones, and all but a place counts for less.
_HALF_TRUSTED = 5
_USUAL_SPREADS = np.array([0.08, 0.25, 1.0, 0.05])  # the first two are shares of their medians


@dataclass(frozen=True)
class Weights:
    """Novelty is the largest of two weighted sums of the evidence.

    Attributes
    ----------
    usual
        Each kind of evidence in a usual good picture.
    gains, offsets
        A row of weights for each sum, and its value for a usual picture.
    """

    usual: Floats
    gains: Floats
    offsets: Floats

    @classmethod
    def fit(cls, evidence: Floats, usual_place: float) -> Self:
        """Fit on the evidence of held-out pictures, or on ``usual_place`` if there are none."""
        count = len(evidence)
        usual = np.array([usual_place, 1.0, 0.0, 0.0])
        own_spreads = np.zeros(len(Sign))
        if count:
            medians = np.median(evidence, axis=0)
            usual[: Sign.AMOUNT] = np.where(medians > 0, medians, 1)[: Sign.AMOUNT]
            usual[Sign.TAUGHT] = medians[Sign.TAUGHT]
            own_spreads = np.array([robust_spread(column) for column in evidence.T])
            # The amount is the size of a normal deviate, whose mean is the root of 2 / pi.
            own_spreads[Sign.AMOUNT] = evidence[:, Sign.AMOUNT].mean() * np.sqrt(np.pi / 2)
        trust = count**2 / (count**2 + _HALF_TRUSTED**2)
        sizes = np.array([usual[Sign.PLACE], usual[Sign.WHOLE], 1, 1])
        spreads = trust * own_spreads + (1 - trust) * _USUAL_SPREADS * sizes

        sums = np.zeros((2, len(Sign)))
        sums[0, Sign.PLACE] = 1
        sums[0, Sign.WHOLE] = trust * WHOLE_WEIGHT
        sums[1, Sign.AMOUNT] = trust * _AMOUNT_WEIGHT
        sums[:, Sign.TAUGHT] = _TAUGHT_WEIGHT
        starts = np.array([0, -_AMOUNT_WEIGHT * _USUAL_AMOUNT])
        unit = spreads[Sign.PLACE] / usual[Sign.PLACE]
        return cls(usual, unit * sums / spreads, 1 + unit * starts)

    def novelty(self, evidence: Floats) -> Floats:
        novelty: Floats = self._sums(evidence).max(axis=1)
        return novelty

    def shares(self, evidence: Floats) -> Floats:
        """Give what each kind of evidence adds to the largest sum."""
        largest = self._sums(evidence).argmax(axis=1)
        shares: Floats = self.gains[largest] * (evidence - self.usual)
        return shares

    def to_onnx(self, g: GraphBuilder, evidence: str) -> str:
        return g.max(g.Add(g.MatMul(self.gains, g.Sub(evidence, self.usual)), self.offsets))

    def _sums(self, evidence: Floats) -> Floats:
        sums: Floats = (evidence - self.usual) @ self.gains.T + self.offsets
        return sums
