"""Mahalanobis distance to the nearest class mean, under one covariance shared by the classes.

With S the pooled covariance on m = samples - classes degrees of freedom, scaled to a mean
variance of one, the distance is under (1 - r) S + r I. In d dimensions r is the oracle
approximating shrinkage of Chen, Wiesel, Eldar and Hero, less its terms in 2 / d:

    r = min(1, (tr(S^2) + d^2) / ((m + 1) (tr(S^2) - d)))

The scaling keeps distances in the features' own units, so that they compare between
cross-fitting folds however few the samples. With no spread to learn from it is Euclidean.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Settings
from openset.samples.table import Samples
from openset.scorers.general.centroid import Centroid
from openset.scorers.numerics.geometry import Points
from openset.scorers.scorer import Scorer, Scores


@dataclass(frozen=True)
class Whitening:
    """It maps x to base x + axes diag(gains) axes' x, with no more axes than there were samples."""

    axes: Floats
    gains: Floats
    base: Floats

    @classmethod
    def fit(cls, residuals: Floats, freedom: int, shrinkage: float | None = None) -> Self:
        count, width = residuals.shape
        if freedom == 0 or not residuals.any():
            return cls(np.zeros((width, 0)), np.zeros(0), np.array(1.0))
        residuals = residuals / np.abs(residuals).max()
        wide = count < width  # then the smaller matrix has the same spectrum
        spread, axes = np.linalg.eigh(residuals @ residuals.T if wide else residuals.T @ residuals)
        kept = spread > 1e-10 * spread[-1]
        spread, axes = spread[kept], axes[:, kept]
        if wide:
            axes = residuals.T @ axes / np.sqrt(spread)
        variances = spread * width / spread.sum()
        if shrinkage is None:
            square = float((variances**2).sum())
            shrinkage = 1 / max((freedom + 1) * (square - width) / (square + width**2), 1)
        base = shrinkage**-0.5
        return cls(axes, ((1 - shrinkage) * variances + shrinkage) ** -0.5 - base, np.array(base))

    def leading(self, count: int) -> "Whitening":
        """Keep the ``count`` axes of most variance, and leave all other directions unscaled."""
        return Whitening(self.axes[:, -count:], self.gains[-count:] / self.base, np.array(1.0))

    def __call__(self, features: Floats) -> Floats:
        features = features.astype(np.float64)
        return self.base * features + (features @ self.axes * self.gains) @ self.axes.T

    def to_onnx(self, g: GraphBuilder, x: str) -> str:
        plain = g.Mul(x, self.base)
        if not len(self.gains):
            return plain
        axes = g.double(self.axes)
        return g.Add(plain, g.MatMul(axes, g.Mul(g.MatMul(x, axes), g.double(self.gains))))


@dataclass(frozen=True)
class Mahalanobis(Scorer):
    whitening: Whitening
    whitened: Centroid

    @classmethod
    def fit(cls, samples: Samples, settings: Settings, rng: np.random.Generator) -> Self:
        means = samples.centroids()
        residuals = samples.embeddings - means[samples.labels]
        whitening = Whitening.fit(residuals, len(residuals) - samples.class_count)
        return cls(whitening, Centroid(Points(whitening(means), np.arange(samples.class_count))))

    def score(self, features: Floats) -> Scores:
        return self.whitened.score(self.whitening(features))

    def to_onnx(self, g: GraphBuilder, x: str) -> tuple[str, str]:
        return self.whitened.to_onnx(g, self.whitening.to_onnx(g, x))
