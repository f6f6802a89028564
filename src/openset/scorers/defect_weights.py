"""Turning the kinds of evidence of a defect into one novelty.

Each kind is first measured in standard deviations among good pictures that were held out. With
L, W, A and T for a place, the whole look, the amount and a taught fault,

    novelty = 1 + s (log (e^L + e^((L + 0.7 W) / 1.4) + e^(4 (A - 2))) - log 2 + T / 2)

The logarithm is a smooth maximum. So a strong sign of one kind is enough, and the noise of the
other kinds does not hide it. s is the place's own deviation, as a share of its median. A usual
picture then scores about 1, and one with a plain defect scores about the peak of its anomaly map.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.graph_builder import GraphBuilder
from openset.scorers.geometry import robust_spread


class Sign(IntEnum):
    """The kinds of evidence, in the order of their columns."""

    PLACE = 0
    WHOLE = 1
    AMOUNT = 2
    TAUGHT = 3


_WHOLE_WEIGHT = 0.7
_PAIR_DEVIATION = 1.4  # of the weighted sum of a place and the whole look, which are correlated
_AMOUNT_WEIGHT = 4.0
_USUAL_AMOUNT = 2.0  # standard deviations, from which the amount starts to count
_TAUGHT_WEIGHT = 0.5
# With few pictures, their own deviations lean on usual ones, and all but a place counts for less.
_HALF_TRUSTED = 5
_USUAL_SPREADS = np.array([0.08, 0.25, 1.0, 0.05])  # the first two are shares of their medians


@dataclass(frozen=True)
class Weights:
    """Novelty is the smooth maximum of a few weighted sums of the evidence.

    Attributes
    ----------
    usual
        Each kind of evidence in a usual good picture.
    gains, offsets
        A row of weights for each sum, and its value for a usual picture.
    softness
        How far below the largest sum another may lie, and still count.
    """

    usual: Floats
    gains: Floats
    offsets: Floats
    softness: Floats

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

        sums = np.zeros((3, len(Sign)))
        sums[0, Sign.PLACE] = 1
        sums[1, [Sign.PLACE, Sign.WHOLE]] = np.array([1, trust * _WHOLE_WEIGHT]) / _PAIR_DEVIATION
        sums[2, Sign.AMOUNT] = trust * _AMOUNT_WEIGHT
        sums[:, Sign.TAUGHT] = _TAUGHT_WEIGHT
        starts = np.array([0, 0, -_AMOUNT_WEIGHT * _USUAL_AMOUNT]) - np.log(2)
        unit = spreads[Sign.PLACE] / usual[Sign.PLACE]
        return cls(usual, unit * sums / spreads, 1 + unit * starts, np.array(unit))

    def novelty(self, evidence: Floats) -> Floats:
        sums = self._sums(evidence) / self.softness
        novelty: Floats = self.softness * np.logaddexp.reduce(sums, axis=1)
        return novelty

    def shares(self, evidence: Floats) -> Floats:
        """Give what each kind of evidence adds to the largest sum."""
        largest = self._sums(evidence).argmax(axis=1)
        shares: Floats = self.gains[largest] * (evidence - self.usual)
        return shares

    def to_onnx(self, g: GraphBuilder, evidence: str) -> str:
        sums = g.Add(g.MatMul(self.gains, g.Sub(evidence, self.usual)), self.offsets)
        largest = g.max(sums)
        others = g.sum(g.Exp(g.Div(g.Sub(sums, largest), self.softness)))
        return g.Add(largest, g.Mul(g.Log(others), self.softness))

    def _sums(self, evidence: Floats) -> Floats:
        sums: Floats = (evidence - self.usual) @ self.gains.T + self.offsets
        return sums
