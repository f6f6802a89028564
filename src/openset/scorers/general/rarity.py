"""The scorer ``rarity``: two signs of novelty for sparse counts, such as a graph's call matrix.

    novelty = distance to the nearest sample + (1 - the largest output of a ridge regression)

The distance weighs each cell by its inverse document frequency, log((n + 2) / (samples that fill
it + 1)), to the power 1.5. So what all programs share, such as their libraries, counts for little.

The regression maps a sample's direction from the mean to its one-hot label, with no intercept. Its
outputs are all low for a sample that differs from the mean as no class does. It is left out where
there is only one class. A logistic regression names the class.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.settings import Settings
from openset.samples.table import Samples
from openset.scorers.numerics.geometry import Points, unit_length
from openset.scorers.numerics.kernel import kernel_rows
from openset.scorers.numerics.logistic import Head, softmax
from openset.scorers.numerics.neighbours import squared_lengths
from openset.scorers.scorer import Scorer, Scores

# The power of the inverse document frequency that a cell is weighed by.
_POWER = 1.5
# The regression's penalty on its weights.
_RIDGE = 0.5


@dataclass(frozen=True)
class Rarity(Scorer):
    """Novelty is a distance in which rare cells count most, plus a regression's shortfall from 1.

    Attributes
    ----------
    weights : ndarray of shape (n_features,)
        The weight of each cell, which is higher where fewer training samples fill it.
    unit : ndarray of shape ()
        The training samples' root mean square length, which the distance is divided by.
    points : Points
        The training samples, weighed.
    centre : ndarray of shape (n_features,)
        The mean of the training samples.
    regression : ndarray of shape (n_features, n_classes)
        The ridge regression's weights.
    head : Head
        The logistic regression that names the class.
    """

    weights: Floats
    unit: Floats
    points: Points
    centre: Floats
    regression: Floats
    head: Head

    @classmethod
    def fit(cls, samples: Samples, settings: Settings, rng: np.random.Generator) -> Self:
        rows = samples.embeddings
        subset = kernel_rows(samples, rng)
        weights = np.log((len(rows) + 2) / (np.count_nonzero(rows, axis=0) + 1)) ** _POWER
        centre = rows.mean(axis=0, dtype=np.float64)
        directions = unit_length(subset.embeddings - centre)
        gram = directions @ directions.T + _RIDGE * np.eye(len(directions))
        targets = np.eye(samples.class_count)[subset.labels]
        return cls(
            weights=weights,
            unit=np.array(np.sqrt(squared_lengths(rows).mean()) or 1.0),
            points=Points.of(_weigh_cells(rows, weights), samples.labels),
            centre=centre,
            regression=directions.T @ np.linalg.solve(gram, targets),
            head=Head.fit(samples),
        )

    def score(self, features: Floats) -> Scores:
        nearest = self.points.nearest(_weigh_cells(features, self.weights))
        distance = nearest.distances[:, 0] / self.unit
        outputs = unit_length(features - self.centre) @ self.regression
        shortfall = 1 - outputs.max(axis=1) if outputs.shape[1] > 1 else 0
        return Scores(distance + shortfall, softmax(self.head.logits(features)))


def _weigh_cells(rows: Floats, weights: Floats) -> Floats:
    """Weigh the cells, and bring each row back to the length that it had."""
    lengths = np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True)
    weighed: Floats = (unit_length(rows * weights) * lengths).astype(rows.dtype)
    return weighed
