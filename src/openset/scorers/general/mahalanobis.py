"""The scorer ``mahalanobis``: the Mahalanobis distance to the nearest class mean.

All the classes share one covariance, and the nearest mean names the class.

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

# An eigenvalue under this share of the largest is rounding, and its axis is dropped.
_LEAST_EIGENVALUE = 1e-10


@dataclass(frozen=True)
class Whitening:
    """A linear map after which Euclidean distance is Mahalanobis distance.

    Calling it maps each row x to base x + axes diag(gains) axes' x, in double precision. In this
    form it stores no more axes than there were samples, however many features there are.

    Attributes
    ----------
    axes : ndarray of shape (n_features, n_axes)
        The principal axes of the covariance, from the least variance to the most.
    gains : ndarray of shape (n_axes,)
        What is added to ``base`` to give the scale along each axis.
    base : ndarray of shape ()
        The scale in every direction in which the samples did not vary.
    """

    axes: Floats
    gains: Floats
    base: Floats

    @classmethod
    def fit(cls, residuals: Floats, freedom: int, shrinkage: float | None = None) -> Self:
        """Find the map that undoes a shrunk covariance.

        Parameters
        ----------
        residuals : ndarray of shape (n_samples, n_features)
            The training rows, each less the mean of its class.
        freedom : int
            The residuals' degrees of freedom, which is the number of samples less that of classes.
        shrinkage : float or None, default=None
            The weight of the identity in the covariance, above 0 and up to 1. None chooses it from
            the data, by the module's formula.

        Returns
        -------
        Whitening
            The map. It changes nothing if ``freedom`` is 0, or if the residuals are all zero.
        """
        count, width = residuals.shape
        if freedom == 0 or not residuals.any():
            return cls(np.zeros((width, 0)), np.zeros(0), np.array(1.0))
        # Only relative variances are used, so scaling is harmless, and keeps the squares in range.
        residuals = residuals / np.abs(residuals).max()
        # With fewer rows than features, the rows' Gram matrix is smaller than the scatter matrix,
        # and has the same eigenvalues.
        wide = count < width
        matrix = residuals @ residuals.T if wide else residuals.T @ residuals
        eigenvalues, axes = np.linalg.eigh(matrix)
        kept = eigenvalues > _LEAST_EIGENVALUE * eigenvalues[-1]
        eigenvalues = eigenvalues[kept]
        axes = axes[:, kept]
        if wide:
            # Turn the Gram matrix's eigenvectors into those of the scatter matrix.
            axes = residuals.T @ axes / np.sqrt(eigenvalues)
        variances = eigenvalues * width / eigenvalues.sum()
        if shrinkage is None:
            shrinkage = _oracle_shrinkage(variances, freedom, width)
        base = shrinkage**-0.5
        gains = ((1 - shrinkage) * variances + shrinkage) ** -0.5 - base
        return cls(axes, gains, np.array(base))

    def leading(self, count: int) -> "Whitening":
        """Keep only the axes of most variance, to make the map smaller.

        Parameters
        ----------
        count : int
            The most axes to keep.

        Returns
        -------
        Whitening
            A map that shrinks those axes relative to the rest, and leaves all other directions
            unscaled.
        """
        return Whitening(self.axes[:, -count:], self.gains[-count:] / self.base, np.array(1.0))

    def __call__(self, features: Floats) -> Floats:
        features = features.astype(np.float64)
        return self.base * features + (features @ self.axes * self.gains) @ self.axes.T

    def to_onnx(self, g: GraphBuilder, x: str) -> str:
        """Write the map for one sample in an ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The graph to add the nodes to.
        x : str
            The name of the sample's features, a float64 vector.

        Returns
        -------
        str
            The name of the whitened vector.
        """
        plain = g.Mul(x, self.base)
        if not len(self.gains):
            return plain
        axes = g.double(self.axes)
        return g.Add(plain, g.MatMul(axes, g.Mul(g.MatMul(x, axes), g.double(self.gains))))


def _oracle_shrinkage(variances: Floats, freedom: int, width: int) -> float:
    """Compute the r of the module's formula from the eigenvalues of S."""
    trace_of_square = float((variances**2).sum())
    return 1 / max((freedom + 1) * (trace_of_square - width) / (trace_of_square + width**2), 1)


@dataclass(frozen=True)
class Mahalanobis(Scorer):
    """Novelty is the Mahalanobis distance to the nearest class mean.

    Attributes
    ----------
    whitening : Whitening
        The map that undoes the classes' shared covariance.
    whitened : Centroid
        The class means after that map.
    """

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
