"""Feature Decoupling's own decision: squared distance to the nearest class centroid.

Jia and Chan, "Feature Decoupling in Self-supervised Representation Learning for Open Set
Recognition". The class probabilities are those of the encoder's own head, or else the softmax of
the squared distances, negated.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Settings
from openset.samples.table import Samples
from openset.scorers.general.centroid import Centroid
from openset.scorers.numerics.logistic import Head, softmax
from openset.scorers.scorer import Scorer, Scores


@dataclass(frozen=True)
class Prototype(Scorer):
    centroid: Centroid
    head: Head

    @classmethod
    def fit(cls, samples: Samples, settings: Settings, rng: np.random.Generator) -> Self:
        centroid = Centroid.fit(samples, settings, rng)
        means = centroid.points.rows  # -|x - m|^2 is linear in x, but for a term common to all
        return cls(centroid, Head(*samples.head or (2 * means.T, -(means**2).sum(axis=1))))

    def score(self, features: Floats) -> Scores:
        return Scores(
            self.centroid.score(features).novelty ** 2, softmax(self.head.logits(features))
        )

    def to_onnx(self, g: GraphBuilder, x: str) -> tuple[str, str]:
        distance = self.centroid.to_onnx(g, x)[0]
        return g.Mul(distance, distance), g.argmax(self.head.to_onnx(g, x))
