"""Distance to the nearest training samples, over those samples' own spacing."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.samples.table import Samples
from openset.scorers.numerics.geometry import Points

SPACED_BY = 5  # neighbours


@dataclass(frozen=True)
class Spacing:
    """The ratio is about one inside any class, whether the class is tight or loose."""

    points: Points
    spacing: Floats  # of each point: the mean distance to its neighbours in other groups

    def __post_init__(self) -> None:
        if self.spacing.shape != self.points.labels.shape:
            raise ValueError("its points and their spacing do not agree")

    @classmethod
    def fit(cls, samples: Samples) -> Self:
        samples = samples[np.argsort(samples.labels, kind="stable")]
        points = Points(samples.embeddings, samples.labels)
        k = min(SPACED_BY, len(samples.labels) - np.bincount(samples.groups).max())
        spacing = np.ones(len(samples.labels))
        if k:
            for block, squared in points.index.squared_distances(samples.embeddings):
                farthest = squared.max(axis=1, keepdims=True)
                # Repeats of one row would leave it no spacing, and make all near it strange.
                apart = (samples.groups[block, None] != samples.groups) & (
                    squared > 1e-12 * farthest
                )
                nearest = np.partition(np.where(apart, squared, farthest), k - 1, axis=1)[:, :k]
                spacing[block] = np.sqrt(nearest).mean(axis=1)
        return cls(points, np.maximum(spacing, 1e-6 * spacing.max() or 1.0))

    def ratio(self, features: Floats) -> Floats:
        return self.ratio_of(*self.points.index.nearest(features, SPACED_BY))

    def ratio_of(self, distances: Floats, rows: Ints) -> Floats:
        ratio: Floats = distances.mean(axis=1) / self.spacing[rows].mean(axis=1)
        return ratio

    def to_onnx(self, g: GraphBuilder, squared: str) -> str:
        distances, rows, _ = self.points.nearest_in_onnx(g, squared, SPACED_BY)
        return g.Div(g.mean(distances), g.mean(g.Gather(self.spacing, rows)))
