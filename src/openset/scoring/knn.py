"""Mean distance to the nearest training samples."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import PositiveInt

from openset.base.arrays import Floats, Ints
from openset.scoring.geometry import Points, shares_of
from openset.scoring.scorer import Known, Scorer, Scores, Settings


class KnnSettings(Settings):
    neighbours: PositiveInt = 2


@dataclass(frozen=True)
class Knn(Scorer):
    """The class is that of the nearest sample."""

    settings = KnnSettings

    points: Points
    neighbours: Ints

    @classmethod
    def fit(cls, known: Known, settings: KnnSettings, rng: np.random.Generator) -> Self:
        return cls(Points.of(known.features, known.labels), np.array(settings.neighbours))

    def score(self, features: Floats) -> Scores:
        nearest = self.points.nearest(features, int(self.neighbours))
        return Scores(nearest.distances.mean(axis=1), shares_of(nearest.class_distances))
