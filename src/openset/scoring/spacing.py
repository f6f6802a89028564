"""Distance to the nearest training samples, over those samples' own spacing."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.scoring.geometry import Nearest, Points
from openset.scoring.scorer import Known

SPACED_BY = 5  # neighbours


@dataclass(frozen=True)
class Spacing:
    """About one inside any class, whether the class is tight or loose."""

    points: Points
    spacing: Floats  # of each point: the mean distance to its neighbours in other groups

    def __post_init__(self) -> None:
        if self.spacing.shape != self.points.labels.shape:
            raise ValueError("its points and their spacing do not agree")

    @classmethod
    def fit(cls, known: Known) -> Self:
        known = known[np.argsort(known.labels, kind="stable")]
        points = Points(known.features, known.labels)
        k = min(SPACED_BY, len(known.labels) - np.bincount(known.groups).max())
        spacing = np.ones(len(known.labels))
        if k:
            for block, squared in points.squared_distances(known.features):
                squared[known.groups[block, None] == known.groups] = np.inf
                spacing[block] = np.sqrt(np.partition(squared, k - 1, axis=1)[:, :k]).mean(axis=1)
        return cls(points, np.maximum(spacing, 1e-6 * spacing.max() or 1.0))

    def ratio(self, features: Floats) -> Floats:
        return self.ratio_of(self.points.nearest(features, SPACED_BY))

    def ratio_of(self, nearest: Nearest) -> Floats:
        ratio: Floats = nearest.distances.mean(axis=1) / self.spacing[nearest.rows].mean(axis=1)
        return ratio
