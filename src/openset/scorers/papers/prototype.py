"""The scorer ``prototype``: novelty is the squared distance to the nearest class mean.

This is the decision rule of Jia and Chan, "Feature Decoupling in Self-supervised Representation
Learning for Open Set Recognition". The class probabilities are those of the encoder's own
classifier, if it was trained with one, or else the softmax of the negated squared distances.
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
    """Novelty is the squared distance to the nearest class mean.

    Attributes
    ----------
    centroid : Centroid
        The class means, which the paper calls prototypes.
    head : Head
        The classifier that gives the class probabilities.
    """

    centroid: Centroid
    head: Head

    @classmethod
    def fit(cls, samples: Samples, settings: Settings, rng: np.random.Generator) -> Self:
        centroid = Centroid.fit(samples, settings, rng)
        if samples.head:
            return cls(centroid, Head(*samples.head))
        # -|x - m|^2 is 2 m.x - |m|^2, but for a term that is the same for every class mean m.
        means = centroid.points.rows
        return cls(centroid, Head(weights=2 * means.T, biases=-(means**2).sum(axis=1)))

    def score(self, features: Floats) -> Scores:
        distance = self.centroid.score(features).novelty
        return Scores(distance**2, softmax(self.head.logits(features)))

    def to_onnx(self, g: GraphBuilder, x: str) -> tuple[str, str]:
        distance, _ = self.centroid.to_onnx(g, x)
        return g.Mul(distance, distance), g.argmax(self.head.to_onnx(g, x))
