"""The scorer ``cosine``: the distance from a sample's direction to that of the nearest class mean.

Both are scaled to unit length, so the novelty is sqrt(2 - 2 cos), where cos is their cosine.

This suits a handful of examples. The mean of fewer samples is longer, so a plain distance to it
grows when a cross-fitting fold lacks one of them, and the threshold can come out above even an
unrelated picture. Directions have no such bias.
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

# In DINOv2's embeddings, 99 in 100 unrelated photographs have a cosine under this with a class
# mean.
_UNRELATED_COSINE = 0.25


@dataclass(frozen=True)
class Cosine(Scorer):
    """Novelty is the distance to the nearest class mean, with both at unit length.

    Attributes
    ----------
    directions : Points
        For each class, the mean of its unit-length embeddings, itself at unit length.
    """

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
