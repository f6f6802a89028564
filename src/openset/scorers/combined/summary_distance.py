"""Adding to novelty how far a picture's summaries lie from those of the nearest class.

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

# These were chosen on splits of the training folders of fifteen sets.
_FULL_WEIGHT = 4
_SHRINKAGE = 0.5
_STRETCH = 20  # of squared distances between the classes
_NAMING_WEIGHT = 1.5  # of a distance in the class logits, against its weight in novelty

# Bounds on the work: the rows behind the means and the covariance, and the axes of each kind.
_MOST_ROWS = 10_000
_MOST_RESIDUALS = 1000
_MOST_AXES = 256
# A picture that equals a class mean counts as this far from it, where the total variance is one.
_LEAST_SQUARED = 1e-6
# Pictures whose summaries vary by less than this differ only by rounding.
_LEAST_DEVIATION = 1e-3


@dataclass(frozen=True)
class ClassDistances:
    """The squared distance of x from a class mean m is (x - m)' (I + A diag(gains) A') (x - m).

    Here x is a joined row less ``centre``, times ``scales``, and A is ``axes``.
    """

    centre: Floats
    scales: Floats
    means: Floats  # (classes, width)
    axes: Floats  # (width, count)
    gains: Floats  # (count,)

    @classmethod
    def fit(cls, samples: Samples, rng: np.random.Generator) -> Self:
        samples = samples[subsample(samples.labels, rng, _MOST_ROWS)]
        vectors = _joined(samples.outputs)
        centre = vectors.mean(axis=0)
        vectors -= centre
        count, parts, width = vectors.shape
        deviations = np.sqrt(np.einsum("npw,npw->p", vectors, vectors) / max(count - 1, 1))
        scales = (1 / np.sqrt(parts) / deviations.clip(_LEAST_DEVIATION)).repeat(width)
        rows = vectors.reshape(count, -1) * scales.astype(np.float32)
        means = samples.with_embeddings(rows).centroids().astype(np.float32)

        some = rng.permutation(count)[:_MOST_RESIDUALS]
        residuals = rows[some] - means[samples.labels[some]]
        whitening = Whitening.fit(residuals, count - len(means), _SHRINKAGE).leading(_MOST_AXES)
        whitened_means = whitening(means - means.mean(axis=0))
        between = np.linalg.svd(whitened_means, full_matrices=False)[2]
        between = between[: min(len(means) - 1, _MOST_AXES)]
        axes = np.hstack([whitening.axes, whitening(between).T])
        gains = np.append((1 + whitening.gains) ** 2 - 1, np.full(len(between), _STRETCH))
        return cls(centre.ravel(), scales, means, axes.astype(np.float32), gains)

    def squared(self, outputs: Mapping[str, Output]) -> Floats:
        """Measure from each sample to each class mean, which gives (samples, classes)."""
        vectors = _joined(outputs)
        rows = (vectors.reshape(len(vectors), -1).astype(np.float64) - self.centre) * self.scales
        own = squared_lengths(rows) + (rows @ self._axes) ** 2 @ self.gains
        squared: Floats = own[:, None] - 2 * rows @ self._mapped_means.T + self._of_means
        return squared.clip(_LEAST_SQUARED)

    def squared_in_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> str:
        summaries = g.cast(g.Reshape(outputs[SUMMARIES], [-1]), np.float64)
        row = g.Sub(g.Concat(outputs[EMBEDDING], summaries, axis=0), g.double(self.centre))
        row = g.Mul(row, g.double(self.scales))
        along = g.MatMul(row, g.double(self.axes))
        own = g.Add(g.sum(g.Mul(row, row)), g.sum(g.Mul(g.Mul(along, along), self.gains)))
        squared = g.Add(g.Sub(own, g.MatMul(2 * self._mapped_means, row)), self._of_means)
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
    def _of_means(self) -> Floats:
        """Each class mean's squared distance from the centre."""
        squared: Floats = (self._mapped_means * self.means).sum(axis=1)
        return squared


@dataclass(frozen=True)
class SummaryDistance(Blended):
    distances: ClassDistances
    weight: Floats

    @classmethod
    def around(cls, inner: Scorer, samples: Samples, rng: np.random.Generator) -> Self:
        """Wrap a scorer that was fitted on these samples."""
        weight = _FULL_WEIGHT * mean_cosine(samples.embeddings) ** 2
        return cls(inner, ClassDistances.fit(samples, rng), np.array(weight))

    def blended(self, inner: Evidence[Floats], outputs: Mapping[str, Output]) -> Evidence[Floats]:
        by_class = self.weight * np.log(self.distances.squared(outputs))
        novelty = inner.novelty + by_class.min(axis=1)
        return Evidence(novelty, inner.logits - _NAMING_WEIGHT * by_class)

    def blended_in_onnx(
        self, g: GraphBuilder, inner: Evidence[str], outputs: Mapping[str, str]
    ) -> Evidence[str]:
        by_class = g.Mul(g.Log(self.distances.squared_in_onnx(g, outputs)), self.weight)
        novelty = g.Add(inner.novelty, g.ReduceMin(by_class, keepdims=0))
        return Evidence(novelty, g.Sub(inner.logits, g.Mul(by_class, np.float64(_NAMING_WEIGHT))))


def mean_cosine(embeddings: Floats) -> float:
    """Average the cosine over all pairs of different rows. A negative mean counts as zero."""
    count = len(embeddings)
    total = unit_length(embeddings).sum(axis=0, dtype=np.float64)
    return float(np.clip((total @ total - count) / max(count * (count - 1), 1), 0, 1))


def _joined(outputs: Mapping[str, Output]) -> Floats:
    """Put each sample's embedding above its summaries, which gives (samples, vectors, width)."""
    parts = outputs[EMBEDDING].array[:, None], outputs[SUMMARIES].array
    return np.concatenate(parts, axis=1, dtype=np.float32)
