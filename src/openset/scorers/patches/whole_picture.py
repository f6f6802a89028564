"""What a picture shows as a whole: how near it is to known ones, and how much it has of what.

Its embedding is the whole-picture feature followed by the mean patch.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.samples.splits import subsample
from openset.samples.table import Samples
from openset.scorers.general.mahalanobis import Whitening
from openset.scorers.numerics.geometry import Points, probabilities_of, unit_length
from openset.scorers.numerics.kernel import MOST_ROWS
from openset.scorers.numerics.neighbours import squared_lengths
from openset.scorers.patches.patch_bank import mean_patches

_SHRINKAGE = 0.3
_NEIGHBOURS = 2
_RIDGE = 0.1  # of the whole variance


@dataclass(frozen=True)
class WholePicture:
    whitening: Whitening
    points: Points

    @classmethod
    def fit(cls, samples: Samples, rng: np.random.Generator) -> Self:
        some = samples[subsample(samples.labels, rng, MOST_ROWS)]
        some = some.with_embeddings(rows := _whole(some.embeddings))
        residuals = rows - some.centroids()[some.labels]
        whitening = Whitening.fit(residuals, len(some) - some.class_count, _SHRINKAGE)
        return cls(whitening, Points.of(whitening(rows).astype(np.float32), some.labels))

    def score(self, embeddings: Floats) -> tuple[Floats, Floats]:
        """Give the mean distance to the nearest pictures, and the class probabilities."""
        nearest = self.points.nearest(self.whitening(_whole(embeddings)), _NEIGHBOURS)
        return nearest.distances.mean(axis=1), probabilities_of(nearest.class_distances)

    def to_onnx(self, g: GraphBuilder, whole: str) -> tuple[str, str]:
        return self.points.to_onnx(g, self.whitening.to_onnx(g, whole), _NEIGHBOURS)


@dataclass(frozen=True)
class Amount:
    """It measures how much of a picture the uncommon kinds of patch take, such as parts on a tray.

    The patches' third moment a = E[|x|^2 x] points from the common kinds to those. The mean patch
    is read along (S + r I)^-1 a, where S is its covariance among good pictures.
    """

    axis: Floats
    centres: Floats  # of each class
    spreads: Floats

    @classmethod
    def fit(cls, samples: Samples, patches: Floats) -> Self:
        """Fit on the pictures, and on a draw of their centred ``patches``."""
        from scipy.special import ndtr, stdtrit

        means = samples.with_embeddings(mean_patches(samples.embeddings).astype(np.float64))
        centroids, counts = means.centroids(), np.bincount(samples.labels)
        residuals = means.embeddings - centroids[samples.labels]
        scatter = residuals.T @ residuals
        scatter.flat[:: len(scatter) + 1] += _RIDGE * scatter.trace() or 1
        inverse = np.linalg.inv(scatter)
        axis = unit_length((inverse @ (squared_lengths(patches) @ patches))[None])[0]
        # The axis was chosen to make these residuals small, so each is taken as if left out.
        growth = (counts / (counts - 1).clip(1))[samples.labels]
        leverage = growth * (residuals @ inverse * residuals).sum(axis=1)
        squares = np.bincount(samples.labels, (growth * (residuals @ axis) / (1 - leverage)) ** 2)
        freedom = len(samples) - len(counts)
        variances = (squares + squares.sum() / len(samples)) / (counts + 1)
        spreads = np.sqrt(variances) * stdtrit(max(1, freedom), ndtr(3)) / 3  # Student's t
        return cls(axis, centroids @ axis, np.where(spreads > 1e-10, spreads, 1))

    def score(self, embeddings: Floats, labels: Ints) -> Floats:
        """Give the distance from each picture's class, in standard deviations."""
        gaps = mean_patches(embeddings) @ self.axis - self.centres[labels]
        return np.abs(gaps / self.spreads[labels])

    def to_onnx(self, g: GraphBuilder, mean: str, label: str) -> str:
        gap = g.Sub(g.sum(g.Mul(mean, self.axis)), g.Gather(self.centres, label))
        return g.Abs(g.Div(gap, g.Gather(self.spreads, label)))


def _whole(embeddings: Floats) -> Floats:
    return embeddings[:, : embeddings.shape[1] // 2]
