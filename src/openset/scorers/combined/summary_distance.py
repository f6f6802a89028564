"""Adding to novelty how far a picture's summaries lie from those of the nearest class.

Summaries are statistics of a picture's patches at earlier layers of the backbone, which show
texture and shape.

The embedding and the summaries are joined, each scaled to the same total variance. The distance d
to a class mean is a Mahalanobis distance under the classes' shared, shrunk covariance. As in linear
discriminant analysis, the directions in which the class means differ are then stretched. Novelty
gains

    weight x log d^2,   weight = 4 c^2

where c is the mean cosine between the training embeddings. Pictures that the backbone tells apart
have a low c, and are judged mostly by their embeddings. Pictures that all look alike to it have a
high c, and are judged mostly by their summaries. The same distances help to name the class.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.graph_builder import GraphBuilder
from openset.samples.outputs import EMBEDDING, SUMMARIES, Output
from openset.samples.splits import subsample
from openset.samples.table import Samples
from openset.scorers.adjustments.wrappers import Blended, Evidence
from openset.scorers.general.mahalanobis import Whitening
from openset.scorers.numerics.geometry import unit_length
from openset.scorers.numerics.neighbours import squared_lengths
from openset.scorers.scorer import Scorer

# The next four values were chosen on splits of the training folders of fifteen sets.
# The weight of the distance where all pictures have the same embedding.
_FULL_WEIGHT = 4
# The shrinkage of the classes' shared covariance.
_SHRINKAGE = 0.5
# Squared distances along the directions between the class means are added so many more times.
_STRETCH = 20
# A distance counts so many times more in the class logits than in the novelty.
_NAMING_WEIGHT = 1.5

# The most rows that the means are taken from, and the most that the covariance is taken from.
_MOST_ROWS = 10_000
_MOST_RESIDUALS = 1000
# The most axes that are kept of the covariance, and again of the directions between the classes.
_MOST_AXES = 256
# A picture that equals a class mean counts as this far from it, where the total variance is one.
_LEAST_SQUARED = 1e-6
# Pictures whose summaries vary by less than this differ only by rounding.
_LEAST_DEVIATION = 1e-3


@dataclass(frozen=True)
class ClassDistances:
    """The class means of the joined embedding and summaries, and the metric to measure to them by.

    The squared distance of x from a class mean m is (x - m)' (I + A diag(gains) A') (x - m). Here x
    is a joined row less ``centre``, times ``scales``, and A is ``axes``.

    Attributes
    ----------
    centre : ndarray of shape (width,)
        The mean of the joined training rows.
    scales : ndarray of shape (width,)
        The factors that give the embedding and each summary an equal share of a total variance of
        1.
    means : ndarray of shape (n_classes, width)
        The class means, centred and scaled.
    axes : ndarray of shape (width, n_axes)
        The axes of most variance within the classes, and then the directions between the classes.
    gains : ndarray of shape (n_axes,)
        The extra weight along each axis, which is mostly negative for the first kind, and positive
        for the second.
    """

    centre: Floats
    scales: Floats
    means: Floats
    axes: Floats
    gains: Floats

    @classmethod
    def fit(cls, samples: Samples, rng: np.random.Generator) -> Self:
        """Learn the class means and the metric.

        Parameters
        ----------
        samples : Samples
            The training rows, with their embeddings and summaries.
        rng : numpy.random.Generator
            The source of the draws that bound the work.

        Returns
        -------
        ClassDistances
            The fitted means and metric.
        """
        samples = samples[subsample(samples.labels, rng, _MOST_ROWS)]
        vectors = _join_vectors(samples.outputs)
        centre = vectors.mean(axis=0)
        vectors -= centre
        count, parts, width = vectors.shape
        deviations = np.sqrt(np.einsum("npw,npw->p", vectors, vectors) / max(count - 1, 1))
        scales = (1 / np.sqrt(parts) / deviations.clip(_LEAST_DEVIATION)).repeat(width)
        rows = vectors.reshape(count, -1) * scales.astype(np.float32)
        means = samples.with_embeddings(rows).centroids().astype(np.float32)

        drawn = rng.permutation(count)[:_MOST_RESIDUALS]
        residuals = rows[drawn] - means[samples.labels[drawn]]
        whitening = Whitening.fit(residuals, count - len(means), _SHRINKAGE).leading(_MOST_AXES)
        whitened_means = whitening(means - means.mean(axis=0))
        # The directions in which the whitened class means differ number one less than the classes.
        directions = np.linalg.svd(whitened_means, full_matrices=False).Vh
        between = directions[: min(len(means) - 1, _MOST_AXES)]
        axes = np.hstack([whitening.axes, whitening(between).T])
        # The whitening scales a length by 1 + gain, and so a squared length by the square of that.
        gains = np.append((1 + whitening.gains) ** 2 - 1, np.full(len(between), _STRETCH))
        return cls(centre.ravel(), scales, means, axes.astype(np.float32), gains)

    def squared(self, outputs: Mapping[str, Output]) -> Floats:
        """Measure the squared distance from each sample to each class mean.

        Parameters
        ----------
        outputs : mapping of str to Output
            The samples' outputs by name, which include their embeddings and summaries.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The squared distances, which are all positive so that their logarithms are finite.
        """
        vectors = _join_vectors(outputs)
        rows = (vectors.reshape(len(vectors), -1).astype(np.float64) - self.centre) * self.scales
        # With M the metric, (x - m)' M (x - m) is x' M x - 2 x' M m + m' M m.
        norms = squared_lengths(rows) + (rows @ self._axes) ** 2 @ self.gains
        squared: Floats = norms[:, None] - 2 * rows @ self._mapped_means.T + self._mean_norms
        return squared.clip(_LEAST_SQUARED)

    def squared_in_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> str:
        """Write ``squared`` for one sample in an ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The graph to add the nodes to.
        outputs : mapping of str to str
            For each of the encoder's outputs, the name of its tensor.

        Returns
        -------
        str
            The name of the squared distances, a float64 vector of shape (n_classes,).
        """
        summaries = g.cast(g.Reshape(outputs[SUMMARIES], [-1]), np.float64)
        row = g.Sub(g.Concat(outputs[EMBEDDING], summaries, axis=0), g.double(self.centre))
        row = g.Mul(row, g.double(self.scales))
        along = g.MatMul(row, g.double(self.axes))
        norms = g.Add(g.sum(g.Mul(row, row)), g.sum(g.Mul(g.Mul(along, along), self.gains)))
        squared = g.Add(g.Sub(norms, g.MatMul(2 * self._mapped_means, row)), self._mean_norms)
        return g.Max(squared, np.float64(_LEAST_SQUARED))

    @cached_property
    def _axes(self) -> Floats:
        return self.axes.astype(np.float64)

    @cached_property
    def _mapped_means(self) -> Floats:
        """(I + A diag(gains) A') m, for each class mean m."""
        mapped: Floats = self.means + (self.means @ self._axes * self.gains) @ self._axes.T
        return mapped

    @cached_property
    def _mean_norms(self) -> Floats:
        """Each class mean's squared distance from the centre."""
        squared: Floats = (self._mapped_means * self.means).sum(axis=1)
        return squared


@dataclass(frozen=True)
class SummaryDistance(Blended):
    """A wrapper that adds the logarithm of the squared distance to the nearest class's summaries.

    Attributes
    ----------
    distances : ClassDistances
        The class means and the metric.
    weight : ndarray of shape ()
        The factor of that logarithm in the novelty, from 0 to 4.
    """

    distances: ClassDistances
    weight: Floats

    @classmethod
    def around(cls, inner: Scorer, samples: Samples, rng: np.random.Generator) -> Self:
        """Wrap a fitted scorer, so that it also judges by the summaries.

        Parameters
        ----------
        inner : Scorer
            The scorer of the embeddings.
        samples : Samples
            The rows that it was fitted on, with their summaries.
        rng : numpy.random.Generator
            The source of the draws that bound the work.

        Returns
        -------
        SummaryDistance
            The wrapped scorer.
        """
        weight = _FULL_WEIGHT * mean_cosine(samples.embeddings) ** 2
        return cls(inner, ClassDistances.fit(samples, rng), np.array(weight))

    def blend(self, inner: Evidence[Floats], outputs: Mapping[str, Output]) -> Evidence[Floats]:
        by_class = self.weight * np.log(self.distances.squared(outputs))
        novelty = inner.novelty + by_class.min(axis=1)
        return Evidence(novelty, inner.logits - _NAMING_WEIGHT * by_class)

    def blend_in_onnx(
        self, g: GraphBuilder, inner: Evidence[str], outputs: Mapping[str, str]
    ) -> Evidence[str]:
        by_class = g.Mul(g.Log(self.distances.squared_in_onnx(g, outputs)), self.weight)
        novelty = g.Add(inner.novelty, g.ReduceMin(by_class, keepdims=0))
        return Evidence(novelty, g.Sub(inner.logits, g.Mul(by_class, np.float64(_NAMING_WEIGHT))))


def mean_cosine(embeddings: Floats) -> float:
    """Measure how alike some embeddings are, as the mean cosine over all pairs of different rows.

    Parameters
    ----------
    embeddings : ndarray of shape (n_samples, n_features)
        The rows to compare, of any length.

    Returns
    -------
    float
        The mean, from 0 to 1. A negative mean counts as 0.
    """
    count = len(embeddings)
    total = unit_length(embeddings).sum(axis=0, dtype=np.float64)
    # The square of the sum adds up the cosines of all pairs, and a 1 for each row with itself.
    pair_count = max(count * (count - 1), 1)
    return float(np.clip((total @ total - count) / pair_count, 0, 1))


def _join_vectors(outputs: Mapping[str, Output]) -> Floats:
    """Put each sample's embedding above its summaries, which gives (samples, vectors, width)."""
    parts = outputs[EMBEDDING].array[:, None], outputs[SUMMARIES].array
    return np.concatenate(parts, axis=1, dtype=np.float32)
