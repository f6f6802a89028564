"""Distance to the nearest class mean."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.scoring.geometry import Points, shares_of
from openset.scoring.scorer import Known, Scorer, Scores, Settings


@dataclass(frozen=True)
class Centroid(Scorer):
    points: Points

    @classmethod
    def fit(cls, known: Known, settings: Settings, rng: np.random.Generator) -> Self:
        return cls(Points(known.centroids(), np.arange(known.classes)))

    def score(self, features: Floats) -> Scores:
        nearest = self.points.nearest(features)
        return Scores(nearest.distances[:, 0], shares_of(nearest.class_distances))
