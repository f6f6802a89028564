"""The scorer ``centroid``: novelty is the Euclidean distance to the nearest class mean.

That mean also names the class. Several other scorers hold one of these just to name the class.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.graph_builder import GraphBuilder
from openset.samples.table import Samples
from openset.scorers.numerics.geometry import Points, probabilities_of
from openset.scorers.scorer import Scorer, Scores


@dataclass(frozen=True)
class Centroid(Scorer):
    """Novelty is the distance to the nearest class mean.

    Attributes
    ----------
    points : Points
        The mean embedding of each class. Other scorers put points of their own choosing here.
    """

    points: Points

    @classmethod
    def fit(cls, samples: Samples, settings: Any, rng: np.random.Generator) -> Self:
        return cls(Points(samples.centroids(), np.arange(samples.class_count)))

    def score(self, features: Floats) -> Scores:
        nearest = self.points.nearest(features)
        return Scores(nearest.distances[:, 0], probabilities_of(nearest.class_distances))

    def to_onnx(self, g: GraphBuilder, x: str) -> tuple[str, str]:
        return self.points.to_onnx(g, x)
