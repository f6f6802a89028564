"""Two signs of novelty for sparse counts, such as a graph's call matrix.

    novelty = distance to the nearest sample + (1 - the largest output of a ridge regression)

The distance weighs each cell by its inverse document frequency, log((n + 2) / (samples that fill
it + 1)), to the power 1.5. So what all programs share, such as their libraries, counts for little.

The regression maps a sample's direction from the mean to its one-hot label, with no intercept. Its
outputs are all low for a sample that differs from the mean as no class does. It is left out where
there is only one class. A logistic head names the class.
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

_POWER = 1.5
_RIDGE = 0.5


@dataclass(frozen=True)
class Rarity(Scorer):
    weights: Floats  # (width,)
    unit: Floats  # of distance: the samples' root mean square length
    points: Points
    centre: Floats
    regression: Floats  # (width, classes)
    head: Head

    @classmethod
    def fit(cls, samples: Samples, settings: Settings, rng: np.random.Generator) -> Self:
        rows, some = samples.embeddings, kernel_rows(samples, rng)
        weights = np.log((len(rows) + 2) / (np.count_nonzero(rows, axis=0) + 1)) ** _POWER
        centre = rows.mean(axis=0, dtype=np.float64)
        directions = unit_length(some.embeddings - centre)
        gram = directions @ directions.T + _RIDGE * np.eye(len(directions))
        targets = np.eye(samples.class_count)[some.labels]
        return cls(
            weights,
            np.array(np.sqrt(squared_lengths(rows).mean()) or 1.0),
            Points.of(_weighed(rows, weights), samples.labels),
            centre,
            directions.T @ np.linalg.solve(gram, targets),
            Head.fit(samples),
        )

    def score(self, features: Floats) -> Scores:
        nearest = self.points.nearest(_weighed(features, self.weights))
        distance = nearest.distances[:, 0] / self.unit
        outputs = unit_length(features - self.centre) @ self.regression
        shortfall = 1 - outputs.max(axis=1) if outputs.shape[1] > 1 else 0
        return Scores(distance + shortfall, softmax(self.head.logits(features)))


def _weighed(rows: Floats, weights: Floats) -> Floats:
    """Weigh the cells, and bring each row back to the length that it had."""
    lengths = np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True)
    weighed: Floats = (unit_length(rows * weights) * lengths).astype(rows.dtype)
    return weighed
