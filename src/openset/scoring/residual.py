"""The mean square of the features: an autoencoder's reconstruction error.

That encoder's features are what its decoder got wrong. The class is that of the nearest mean.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.scoring.centroid import Centroid
from openset.scoring.scorer import Known, Scorer, Scores, Settings


@dataclass(frozen=True)
class Residual(Scorer):
    centroid: Centroid

    @classmethod
    def fit(cls, known: Known, settings: Settings, rng: np.random.Generator) -> Self:
        return cls(Centroid.fit(known, settings, rng))

    def score(self, features: Floats) -> Scores:
        error = np.square(features, dtype=np.float64).mean(axis=1)
        return Scores(error, self.centroid.score(features).shares)
