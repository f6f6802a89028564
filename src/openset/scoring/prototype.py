"""Feature Decoupling's own decision: squared distance to the nearest class centroid.

Jia and Chan, "Feature Decoupling in Self-supervised Representation Learning for Open Set
Recognition". The class probabilities are those of the encoder's own head, or else the softmax of
the squared distances, negated.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.scoring.centroid import Centroid
from openset.scoring.head import Head, softmax
from openset.scoring.scorer import Known, Scorer, Scores, Settings


@dataclass(frozen=True)
class Prototype(Scorer):
    centroid: Centroid
    head: Head

    @classmethod
    def fit(cls, known: Known, settings: Settings, rng: np.random.Generator) -> Self:
        centroid = Centroid.fit(known, settings, rng)
        means = centroid.points.rows  # -|x - m|^2 is linear in x, but for a term common to all
        return cls(centroid, known.head or Head(2 * means.T, -(means**2).sum(axis=1)))

    def score(self, features: Floats) -> Scores:
        return Scores(
            self.centroid.score(features).novelty ** 2, softmax(self.head.logits(features))
        )
