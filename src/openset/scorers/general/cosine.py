"""The distance from a sample's direction to that of the nearest class mean.

Both are at unit length, so the distance is the root of 2 - 2 cos. It suits a handful of examples.
The mean of fewer samples is longer, so a plain distance to it grows when a fold lacks one of them,
and the threshold can come out above even an unrelated picture. Directions have no such bias.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Settings
from openset.samples.table import Samples
from openset.scorers.numerics.geometry import Points, probabilities_of, unit_length
from openset.scorers.scorer import Scorer, Scores

# To DINOv2, 99 in 100 unrelated photographs have a lower cosine than this with a class's mean.
_UNRELATED_COSINE = 0.25


@dataclass(frozen=True)
class Cosine(Scorer):
    unrelated_novelty = float(np.sqrt(2 - 2 * _UNRELATED_COSINE))

    directions: Points

    @classmethod
    def fit(cls, samples: Samples, settings: Settings, rng: np.random.Generator) -> Self:
        means = samples.with_embeddings(unit_length(samples.embeddings)).centroids()
        return cls(Points(unit_length(means), np.arange(samples.class_count)))

    def score(self, features: Floats) -> Scores:
        nearest = self.directions.nearest(unit_length(features))
        return Scores(nearest.distances[:, 0], probabilities_of(nearest.class_distances))

    def to_onnx(self, g: GraphBuilder, x: str) -> tuple[str, str]:
        return self.directions.to_onnx(g, g.unit_length(x))
