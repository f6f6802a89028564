"""The mean square of the features: an autoencoder's reconstruction error.

That encoder's features are what its decoder got wrong. The class is that of the nearest mean.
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
    centroid: Centroid

    @classmethod
    def fit(cls, samples: Samples, settings: Settings, rng: np.random.Generator) -> Self:
        return cls(Centroid.fit(samples, settings, rng))

    def score(self, features: Floats) -> Scores:
        error = np.square(features, dtype=np.float64).mean(axis=1)
        return Scores(error, self.centroid.score(features).probabilities)

    def to_onnx(self, g: GraphBuilder, x: str) -> tuple[str, str]:
        return g.mean(g.Mul(x, x)), self.centroid.to_onnx(g, x)[1]
