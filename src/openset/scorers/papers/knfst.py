"""The kernel null Foley-Sammon transform of Bodesheim, Freytag, Rodner, Kemmler and Denzler.

In the kernel's null space every training sample of a class falls on one point. With Y the one-hot
labels, x falls on k(x)' K^-1 Y, and its novelty is the distance to the nearest class's point. For
one class that is |1 - k(x)' K^-1 1|. The origin of the kernel's space counts as a class apart.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.settings import Settings
from openset.samples.table import Samples
from openset.scorers.numerics.geometry import Points, probabilities_of
from openset.scorers.numerics.kernel import bandwidth_of, kernel_rows, log_kernel
from openset.scorers.scorer import Scorer, Scores

_RIDGE = 1e-6  # near-copies make K singular


@dataclass(frozen=True)
class Knfst(Scorer):
    points: Points
    projection: Floats  # K^-1 Y
    bandwidth: Floats

    @classmethod
    def fit(cls, samples: Samples, settings: Settings, rng: np.random.Generator) -> Self:
        some = kernel_rows(samples, rng)
        points, bandwidth = Points.of(some.embeddings, some.labels), bandwidth_of(some.embeddings)
        gram = np.exp(log_kernel(points.index, points.rows, bandwidth))
        targets = np.eye(samples.class_count)[points.labels]
        return cls(points, np.linalg.solve(gram + _RIDGE * np.eye(len(gram)), targets), bandwidth)

    def score(self, features: Floats) -> Scores:
        places = np.exp(log_kernel(self.points.index, features, self.bandwidth)) @ self.projection
        squares = (places**2).sum(axis=1, keepdims=True)
        distances = np.sqrt(np.maximum(squares - places**2, 0) + (1 - places) ** 2)
        return Scores(distances.min(axis=1), probabilities_of(distances))
