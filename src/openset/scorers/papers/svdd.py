"""Distance to the centre of each class's smallest enclosing sphere, with slack.

Tax and Duin, "Support Vector Data Description", without a kernel: with a Gaussian one it is the
one-class SVM. The centre is sum_i a_i x_i, for the a that maximises

    sum_i a_i |x_i|^2 - |sum_i a_i x_i|^2,    0 <= a_i <= 1 / (nu n),    sum_i a_i = 1
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.samples.table import Samples
from openset.scorers.general.centroid import Centroid
from openset.scorers.numerics.geometry import Points
from openset.scorers.numerics.kernel import kernel_rows
from openset.scorers.scorer import Scorer, Scores, SlackSettings

_TOLERANCE = 1e-6  # of the largest squared distance
_MOST_MOVES_A_ROW = 50


@dataclass(frozen=True)
class Svdd(Scorer):
    settings = SlackSettings

    centres: Centroid

    @classmethod
    def fit(cls, samples: Samples, settings: SlackSettings, rng: np.random.Generator) -> Self:
        some, labels = kernel_rows(samples, rng), np.arange(samples.class_count)
        centres = [_centre(some.embeddings[some.labels == label], settings.nu) for label in labels]
        return cls(Centroid(Points(np.array(centres), labels)))

    def score(self, features: Floats) -> Scores:
        return self.centres.score(features)


def _centre(rows: Floats, nu: float) -> Floats:
    """Move weight from the nearest row that has some to the farthest that has room for more."""
    mean = rows.mean(axis=0, dtype=np.float64)
    moved = rows - mean
    gram, most = moved @ moved.T, 1 / (nu * len(rows))
    weights = np.full(len(rows), 1 / len(rows))
    distances = gram.diagonal().copy()  # squared, from the centre, up to a constant
    for _ in range(_MOST_MOVES_A_ROW * len(rows)):
        far = np.where(weights < most, distances, -np.inf).argmax()
        near = np.where(weights > 0, distances, np.inf).argmin()
        if (gap := distances[far] - distances[near]) <= _TOLERANCE * gram.diagonal().max():
            break
        apart = gram[far, far] + gram[near, near] - 2 * gram[far, near]
        step = min(gap / (2 * apart), weights[near], most - weights[far])
        weights[[far, near]] += step, -step
        distances -= 2 * step * (gram[far] - gram[near])
    centre: Floats = mean + weights @ moved
    return centre
