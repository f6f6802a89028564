"""The scorer ``knfst``: the kernel null Foley-Sammon transform.

It is due to Bodesheim, Freytag, Rodner, Kemmler and Denzler. Samples are projected into a space
where all the training samples of a class fall on one point, and novelty is the distance to the
nearest class's point. That point also names the class.

With K the Gaussian kernel among the training samples, k(x) the kernel between x and them, and Y the
one-hot labels, x is projected to k(x)' K^-1 Y. For one class the novelty is |1 - k(x)' K^-1 1|. The
origin of the kernel's space counts as a class apart, which is what lets one class be enough.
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

# This is added to the diagonal of K, which near-copies would make singular.
_RIDGE = 1e-6


@dataclass(frozen=True)
class Knfst(Scorer):
    """Novelty is the distance to the nearest class's point in the kernel's null space.

    Attributes
    ----------
    points : Points
        The training samples, or a draw of them if they are many.
    projection : ndarray of shape (n_points, n_classes)
        K^-1 Y, which takes a sample's kernel values into the null space.
    bandwidth : ndarray of shape ()
        The h of the kernel exp(-distance^2 / h).
    """

    points: Points
    projection: Floats
    bandwidth: Floats

    @classmethod
    def fit(cls, samples: Samples, settings: Settings, rng: np.random.Generator) -> Self:
        subset = kernel_rows(samples, rng)
        points = Points.of(subset.embeddings, subset.labels)
        bandwidth = bandwidth_of(subset.embeddings)
        gram = np.exp(log_kernel(points.index, points.rows, bandwidth))
        targets = np.eye(samples.class_count)[points.labels]
        return cls(points, np.linalg.solve(gram + _RIDGE * np.eye(len(gram)), targets), bandwidth)

    def score(self, features: Floats) -> Scores:
        projected = (
            np.exp(log_kernel(self.points.index, features, self.bandwidth)) @ self.projection
        )
        # A class's point is 1 on that class's axis, and 0 on the others.
        squares = (projected**2).sum(axis=1, keepdims=True)
        distances = np.sqrt(np.maximum(squares - projected**2, 0) + (1 - projected) ** 2)
        return Scores(distances.min(axis=1), probabilities_of(distances))
