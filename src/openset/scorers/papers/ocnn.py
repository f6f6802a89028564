"""The scorer ``ocnn``: the one-class neural network of Chalapathy, Menon and Chawla.

One network with a single hidden layer learns to give the training samples of all classes a high
output. With outputs y = w' sigmoid(V x), it minimises

    |w|^2 / 2 + |V|^2 / 2 + mean(max(0, r - y)) / nu - r

and r is reset to the nu-quantile of the outputs at each step. Novelty is r - y. It separates the
data from the origin, so a sample far out on the data's own side looks normal. The class is that of
the nearest mean.

In effect this is a linear score, and that comes from the objective itself. Embeddings lie to one
side of the origin, where the sigmoid is concave, so nothing is gained by letting the hidden units
differ. At the minimum they all have the same weights: V has rank one, and y rises with a single
projection of x. That direction is very nearly the linear one-class SVM's, which for rows of unit
length points at the centre of ``svdd``. So for one class the two scorers rank samples almost
identically. More ``units`` do not change that.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from openset.base.arrays import Floats
from openset.samples.table import Samples
from openset.scorers.general.centroid import Centroid
from openset.scorers.numerics.kernel import kernel_rows
from openset.scorers.scorer import Scorer, Scores, SlackSettings

# The number of steps of subgradient descent on all rows, which is enough to reach the minimum.
_STEPS = 200
# The standard deviation of the random weights that the descent starts from.
_INITIAL_DEVIATION = 0.1


class OcnnSettings(SlackSettings):
    """The settings of the scorer ``ocnn``, beside ``nu``.

    Attributes
    ----------
    units : int, default=32
        The number of units in the hidden layer.
    """

    units: int = Field(32, ge=1, le=4096)


@dataclass(frozen=True)
class OneClassNetwork(Scorer):
    """Novelty is how far a small network's output falls short of that of most training samples.

    Attributes
    ----------
    hidden : ndarray of shape (n_features, n_units)
        The weights of the hidden layer, V in the module's formula.
    output : ndarray of shape (n_units,)
        The weights of the output, w.
    level : ndarray of shape ()
        The output r that a share ``nu`` of the training samples lie under.
    centroid : Centroid
        The class means, which name the class.
    """

    settings = OcnnSettings

    hidden: Floats
    output: Floats
    level: Floats
    centroid: Centroid

    @classmethod
    def fit(cls, samples: Samples, settings: OcnnSettings, rng: np.random.Generator) -> Self:
        rows = kernel_rows(samples, rng).embeddings.astype(np.float64)
        # Scaling to a mean square length of 1 lets one schedule of steps serve all features.
        scale = np.sqrt((rows**2).sum(axis=1).mean()) or 1.0
        rows /= scale
        hidden = rng.normal(0, _INITIAL_DEVIATION, (rows.shape[1], settings.units))
        output = rng.normal(0, _INITIAL_DEVIATION, settings.units)
        weights = _hinge_weights(len(rows), settings.nu)
        for step in range(_STEPS):
            activations = _sigmoid(rows @ hidden)
            # Only the rows with the lowest outputs, those up to r, have a gradient in the hinge.
            lowest = np.argsort(activations @ output, kind="stable")[: len(weights)]
            active = activations[lowest]
            slopes = weights[:, None] * active * (1 - active) * output
            learning_rate = 2 / (step + 4)  # it starts at one half, and falls as 1 / step
            hidden -= learning_rate * (hidden - rows[lowest].T @ slopes)
            output -= learning_rate * (output - weights @ active)
        level = np.quantile(_sigmoid(rows @ hidden) @ output, settings.nu)
        return cls(hidden / scale, output, np.array(level), Centroid.fit(samples, settings, rng))

    def score(self, features: Floats) -> Scores:
        novelty = self.level - _sigmoid(features @ self.hidden) @ self.output
        return Scores(novelty, self.centroid.score(features).probabilities)


def _hinge_weights(count: int, nu: float) -> Floats:
    """Give the weights of the lowest outputs in the hinge's gradient, from the very lowest up.

    The nu * count outputs under r weigh alike. The output at r takes what is left of a total of 1.
    """
    weights = np.diff(np.minimum(np.arange(count + 1) / (nu * count), 1))
    positive: Floats = weights[weights > 0]
    return positive


def _sigmoid(values: Floats) -> Floats:
    """Compute 1 / (1 + exp(-values)), in a form that cannot overflow."""
    levels: Floats = (1 + np.tanh(values / 2)) / 2
    return levels
