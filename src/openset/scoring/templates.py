"""Distance to the nearest of a few samples drawn from each class.

Perera and Patel, "Learning Deep Features for One-Class Classification".
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import PositiveInt

from openset.base.arrays import Floats
from openset.scoring.geometry import Points, shares_of
from openset.scoring.scorer import Known, Scorer, Scores, Settings


class TemplatesSettings(Settings):
    templates: PositiveInt = 40  # a class


@dataclass(frozen=True)
class Templates(Scorer):
    settings = TemplatesSettings

    points: Points

    @classmethod
    def fit(cls, known: Known, settings: TemplatesSettings, rng: np.random.Generator) -> Self:
        members = (np.flatnonzero(known.labels == label) for label in range(known.classes))
        drawn = np.concatenate([rng.permutation(rows)[: settings.templates] for rows in members])
        return cls(Points(known.features[drawn], known.labels[drawn]))

    def score(self, features: Floats) -> Scores:
        nearest = self.points.nearest(features)
        return Scores(nearest.distances[:, 0], shares_of(nearest.class_distances))
