"""The scorer ``residual``: novelty is the mean of the squares of the features.

It is meant for an autoencoder, whose features in openset are the differences between a sample and
its reconstruction. The novelty is then the reconstruction error. The nearest class mean names the
class.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Settings
from openset.samples.table import Samples
from openset.scorers.general.centroid import Centroid
from openset.scorers.scorer import Scorer, Scores


@dataclass(frozen=True)
class Residual(Scorer):
    """Novelty is the mean square of the features, which takes nothing to be learned.

    Attributes
    ----------
    centroid : Centroid
        The class means, which name the class.
    """

    centroid: Centroid

    @classmethod
    def fit(cls, samples: Samples, settings: Settings, rng: np.random.Generator) -> Self:
        return cls(Centroid.fit(samples, settings, rng))

    def score(self, features: Floats) -> Scores:
        error = np.square(features, dtype=np.float64).mean(axis=1)
        return Scores(error, self.centroid.score(features).probabilities)

    def to_onnx(self, g: GraphBuilder, x: str) -> tuple[str, str]:
        error = g.mean(g.Mul(x, x))
        _, label = self.centroid.to_onnx(g, x)
        return error, label
