"""The scorer ``svdd``: the distance to the nearest centre of a sphere that encloses a class.

This is Tax and Duin, "Support Vector Data Description", without a kernel, since with a Gaussian one
it is the one-class SVM. Each class gets the smallest sphere that leaves out at most a share nu of
its n samples x_i. The centre is sum_i a_i x_i, for the weights a that maximise

    sum_i a_i |x_i|^2 - |sum_i a_i x_i|^2,    0 <= a_i <= 1 / (nu n),    sum_i a_i = 1

The nearest centre names the class. The radius is not used, since calibration sets the threshold.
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

# The search ends once the squared distances of the two rows that would trade weight differ by no
# more than this share of the largest squared distance from the mean.
_TOLERANCE = 1e-6
# It ends anyway after so many moves for each row.
_MOST_MOVES_A_ROW = 50


@dataclass(frozen=True)
class Svdd(Scorer):
    """Novelty is the distance to the nearest centre of a class's smallest enclosing sphere.

    Attributes
    ----------
    centres : Centroid
        The centre of each class's sphere, in the place of its mean.
    """

    settings = SlackSettings

    centres: Centroid

    @classmethod
    def fit(cls, samples: Samples, settings: SlackSettings, rng: np.random.Generator) -> Self:
        subset = kernel_rows(samples, rng)
        labels = np.arange(samples.class_count)
        centres = [
            _find_centre(subset.embeddings[subset.labels == label], settings.nu) for label in labels
        ]
        return cls(Centroid(Points(np.array(centres), labels)))

    def score(self, features: Floats) -> Scores:
        return self.centres.score(features)


def _find_centre(rows: Floats, nu: float) -> Floats:
    """Find the centre of one class's sphere, by sequential minimal optimisation.

    Each step moves weight from the nearest row that has some to the farthest row that has room for
    more.
    """
    mean = rows.mean(axis=0, dtype=np.float64)
    centred = rows - mean
    gram = centred @ centred.T
    most_weight = 1 / (nu * len(rows))
    weights = np.full(len(rows), 1 / len(rows))
    # Each row's squared distance from the centre, up to a constant that all rows share.
    distances = gram.diagonal().copy()
    for _ in range(_MOST_MOVES_A_ROW * len(rows)):
        far = np.where(weights < most_weight, distances, -np.inf).argmax()
        near = np.where(weights > 0, distances, np.inf).argmin()
        gap = distances[far] - distances[near]
        if gap <= _TOLERANCE * gram.diagonal().max():
            break
        squared_between = gram[far, far] + gram[near, near] - 2 * gram[far, near]
        step = min(gap / (2 * squared_between), weights[near], most_weight - weights[far])
        weights[far] += step
        weights[near] -= step
        distances -= 2 * step * (gram[far] - gram[near])
    centre: Floats = mean + weights @ centred
    return centre
