"""Turning the four kinds of evidence of a defect into one novelty score.

``defects.py`` describes the kinds. Each is first measured in standard deviations among good
pictures that were held out. With L for the strangest place, W for the whole look, A for the amount
and T for a taught fault,

    novelty = 1 + s (max(L + 0.7 W, 4 (A - 2)) + T / 2)

A real defect seldom shows in one place alone, so the place and the whole look add up. The amount
stands by itself, since a picture with one part too few need not look strange anywhere. s is the
standard deviation of the place, as a share of its median. A usual picture then scores 1, in the
same unit as its anomaly map.

Few pictures measure W and A poorly. So with n held-out pictures, those two are first multiplied by
the trust n^2 / (n^2 + 25), and must be that much larger before they count.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.graph_builder import GraphBuilder
from openset.scorers.numerics.geometry import robust_spread


class Sign(IntEnum):
    """The kinds of evidence of a defect, numbered as the columns of an array of evidence.

    Attributes
    ----------
    PLACE
        How strange the picture's strangest patches are.
    WHOLE
        How far the picture as a whole lies from the nearest good ones.
    AMOUNT
        How far the share of uncommon patches is from its class's mean.
    TAUGHT
        How much the strangest patches look like the user's examples of faults.
    """

    PLACE = 0
    WHOLE = 1
    AMOUNT = 2
    TAUGHT = 3


# The weights of W, A and T in the formula.
WHOLE_WEIGHT = 0.7
_AMOUNT_WEIGHT = 4.0
_TAUGHT_WEIGHT = 0.5
# The amount starts to count from so many standard deviations.
_USUAL_AMOUNT = 2.0
# With this many pictures the trust is a half. Their measured deviations and the usual ones then
# count alike.
_HALF_TRUSTED = 5
# The usual standard deviation of each sign. The first two are shares of the sign's median.
_USUAL_SPREADS = np.array([0.08, 0.25, 1.0, 0.05])


@dataclass(frozen=True)
class Weights:
    """The module's formula, as the larger of two weighted sums of the evidence.

    Attributes
    ----------
    usual : ndarray of shape (4,)
        The value of each ``Sign`` in a usual good picture, which is subtracted first.
    gains : ndarray of shape (2, 4)
        The weight of each sign in each of the two sums.
    offsets : ndarray of shape (2,)
        The value of each sum for a usual picture.
    """

    usual: Floats
    gains: Floats
    offsets: Floats

    @classmethod
    def fit(cls, evidence: Floats, usual_place: float) -> Self:
        """Set the weights by how each kind of evidence varies among good pictures.

        Parameters
        ----------
        evidence : ndarray of shape (n_pictures, 4)
            The evidence of good pictures that were held out, a column for each ``Sign``. There may
            be no rows.
        usual_place : float
            A guess at the strangest place of a usual picture, which is used only if there are no
            rows.

        Returns
        -------
        Weights
            Weights under which a usual good picture scores 1.
        """
        count = len(evidence)
        usual = np.array([usual_place, 1.0, 0.0, 0.0])
        measured_spreads = np.zeros(len(Sign))
        if count:
            medians = np.median(evidence, axis=0)
            for sign in (Sign.PLACE, Sign.WHOLE):  # these must be positive, to serve as units
                usual[sign] = medians[sign] if medians[sign] > 0 else 1
            usual[Sign.TAUGHT] = medians[Sign.TAUGHT]
            measured_spreads = np.array([robust_spread(column) for column in evidence.T])
            # The amount is an absolute value, |z|. For a normal z, its mean is sd * sqrt(2 / pi).
            measured_spreads[Sign.AMOUNT] = evidence[:, Sign.AMOUNT].mean() * np.sqrt(np.pi / 2)
        trust = count**2 / (count**2 + _HALF_TRUSTED**2)
        sizes = np.array([usual[Sign.PLACE], usual[Sign.WHOLE], 1, 1])
        spreads = trust * measured_spreads + (1 - trust) * _USUAL_SPREADS * sizes

        # One row of weights for each side of the formula's max().
        sums = np.zeros((2, len(Sign)))
        sums[0, Sign.PLACE] = 1
        sums[0, Sign.WHOLE] = trust * WHOLE_WEIGHT
        sums[1, Sign.AMOUNT] = trust * _AMOUNT_WEIGHT
        sums[:, Sign.TAUGHT] = _TAUGHT_WEIGHT
        starts = np.array([0, -_AMOUNT_WEIGHT * _USUAL_AMOUNT])
        unit = spreads[Sign.PLACE] / usual[Sign.PLACE]
        return cls(usual, gains=unit * sums / spreads, offsets=1 + unit * starts)

    def novelty(self, evidence: Floats) -> Floats:
        """Combine each picture's evidence into its novelty.

        Parameters
        ----------
        evidence : ndarray of shape (n_pictures, 4)
            The pictures' evidence, a column for each ``Sign``.

        Returns
        -------
        ndarray of shape (n_pictures,)
            The larger of the two sums.
        """
        novelty: Floats = self._sums(evidence).max(axis=1)
        return novelty

    def shares(self, evidence: Floats) -> Floats:
        """Find what each kind of evidence adds to each picture's novelty, to explain a verdict.

        Parameters
        ----------
        evidence : ndarray of shape (n_pictures, 4)
            The pictures' evidence, a column for each ``Sign``.

        Returns
        -------
        ndarray of shape (n_pictures, 4)
            The terms of the larger sum, in the unit of the novelty. A term is negative where that
            evidence is weaker than usual.
        """
        largest = self._sums(evidence).argmax(axis=1)
        shares: Floats = self.gains[largest] * (evidence - self.usual)
        return shares

    def to_onnx(self, g: GraphBuilder, evidence: str) -> str:
        """Write ``novelty`` for one picture in an ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The graph to add the nodes to.
        evidence : str
            The name of the picture's evidence, a float64 vector of shape (4,).

        Returns
        -------
        str
            The name of the novelty, a float64 scalar.
        """
        return g.max(g.Add(g.MatMul(self.gains, g.Sub(evidence, self.usual)), self.offsets))

    def _sums(self, evidence: Floats) -> Floats:
        sums: Floats = (evidence - self.usual) @ self.gains.T + self.offsets
        return sums
