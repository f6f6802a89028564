"""A sample's distance to the nearest training samples, divided by how far apart those lie.

This spacing ratio is about one inside any class, whether the class is tight or loose. So it shows a
stranger beside a tight class, which a plain distance would take for an ordinary sample.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.samples.table import Samples
from openset.scorers.numerics.geometry import Points

# The number of nearest neighbours that a distance or a spacing is the mean over.
SPACED_BY = 5
# A row is a repeat of another if their squared distance is under this share of that to the
# farthest row.
_REPEAT = 1e-12
# No spacing is less than this share of the largest, since distances are divided by it.
_LEAST_SPACING = 1e-6


@dataclass(frozen=True)
class Spacing:
    """The training samples, and how far each lies from its neighbours.

    Attributes
    ----------
    points : Points
        The training samples' embeddings.
    spacing : ndarray of shape (n_points,)
        Each point's mean distance to its five nearest neighbours in other groups. It is never zero.

    Raises
    ------
    ValueError
        If there is not one spacing for each point, as in a damaged model file.
    """

    points: Points
    spacing: Floats

    def __post_init__(self) -> None:
        if self.spacing.shape != self.points.labels.shape:
            raise ValueError("its points and their spacing do not agree")

    @classmethod
    def fit(cls, samples: Samples) -> Self:
        """Measure the spacing around each training sample.

        Parameters
        ----------
        samples : Samples
            The training rows, with their embeddings, labels and groups.

        Returns
        -------
        Spacing
            The rows as points, sorted by class. If they are all one group, every spacing is 1.
        """
        samples = samples[np.argsort(samples.labels, kind="stable")]
        points = Points(samples.embeddings, samples.labels)
        outside_largest_group = len(samples.labels) - np.bincount(samples.groups).max()
        k = min(SPACED_BY, outside_largest_group)
        spacing = np.ones(len(samples.labels))
        if k:
            for block, squared in points.index.squared_distances(samples.embeddings):
                farthest = squared.max(axis=1, keepdims=True)
                in_other_group = samples.groups[block, None] != samples.groups
                # Repeats of one row would leave it no spacing, and make all near it strange.
                apart = in_other_group & (squared > _REPEAT * farthest)
                nearest = np.partition(np.where(apart, squared, farthest), k - 1, axis=1)[:, :k]
                spacing[block] = np.sqrt(nearest).mean(axis=1)
        least = _LEAST_SPACING * spacing.max() or 1.0
        return cls(points, np.maximum(spacing, least))

    def ratio(self, features: Floats) -> Floats:
        """Compute the spacing ratio of new samples.

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_features)
            The new samples' embeddings.

        Returns
        -------
        ndarray of shape (n_samples,)
            The mean distance to the five nearest points, divided by those points' mean spacing.
        """
        distances, rows = self.points.index.nearest(features, SPACED_BY)
        return self.ratio_of(distances, rows)

    def ratio_of(self, distances: Floats, rows: Ints) -> Floats:
        """Compute the spacing ratio of samples whose nearest points have been found already.

        Parameters
        ----------
        distances : ndarray of shape (n_samples, n_neighbours)
            The distances to each sample's nearest points.
        rows : ndarray of shape (n_samples, n_neighbours)
            The row numbers of those points.

        Returns
        -------
        ndarray of shape (n_samples,)
            The mean distance, divided by those points' mean spacing.
        """
        ratio: Floats = distances.mean(axis=1) / self.spacing[rows].mean(axis=1)
        return ratio

    def to_onnx(self, g: GraphBuilder, squared: str) -> str:
        """Write ``ratio`` for one sample in an ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The graph to add the nodes to.
        squared : str
            The name of the sample's squared distances to all the points, from
            ``Points.squared_in_onnx``.

        Returns
        -------
        str
            The name of the ratio, a float64 scalar.
        """
        nearest = self.points.nearest_in_onnx(g, squared, SPACED_BY)
        return g.Div(g.mean(nearest.distances), g.mean(g.Gather(self.spacing, nearest.rows)))
