"""The scorer ``knn``: novelty is the mean Euclidean distance to the k nearest training samples.

The nearest training sample names the class.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import PositiveInt

from openset.base.arrays import Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Settings
from openset.samples.table import Samples
from openset.scorers.numerics.geometry import Points, probabilities_of
from openset.scorers.scorer import Scorer, Scores


class KnnSettings(Settings):
    """The settings of the scorer ``knn``.

    Attributes
    ----------
    neighbours : int, default=2
        The number of nearest training samples whose distances are averaged.
    """

    neighbours: PositiveInt = 2


@dataclass(frozen=True)
class Knn(Scorer):
    """Novelty is the mean distance to the nearest training samples.

    Attributes
    ----------
    points : Points
        All the training samples' embeddings, with their classes.
    neighbours : ndarray of shape ()
        The number of nearest samples whose distances are averaged.
    """

    settings = KnnSettings

    points: Points
    neighbours: Ints

    @classmethod
    def fit(cls, samples: Samples, settings: KnnSettings, rng: np.random.Generator) -> Self:
        return cls(Points.of(samples.embeddings, samples.labels), np.array(settings.neighbours))

    def score(self, features: Floats) -> Scores:
        nearest = self.points.nearest(features, int(self.neighbours))
        return Scores(nearest.distances.mean(axis=1), probabilities_of(nearest.class_distances))

    def to_onnx(self, g: GraphBuilder, x: str) -> tuple[str, str]:
        return self.points.to_onnx(g, x, int(self.neighbours))
