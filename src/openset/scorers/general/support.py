"""The scorer ``support``: how far a sample lies outside the region that the training samples fill.

That region is the support of their distribution. With the kernel k(x) = exp(-|x - x_i|^2 / h) from
x to each training sample x_i, a kernel ridge regression k(x)' (K + r I)^-1 y is near its target y
among the training samples, and falls to zero away from them. Novelty is

    (1 - joint) + 2.5 (1 - own) + 0.5 nearness + 1.5 spacing

joint
    The largest output of one regression on the one-hot labels, so it is low between classes. It
    names the class. h is the mean squared distance between samples. The output of a class that is
    far smaller than the others is lifted, or they would take its samples.
own
    The largest output of each class's own regression, whose targets are all 1. h is 0.7 of the mean
    squared distance within that class, so a tight class accepts less than a loose one.
nearness
    The mean squared distance to the two nearest samples, after a mild whitening. If the embeddings
    have unit length, so do the whitened ones. Otherwise the result is divided by the joint h.
spacing
    The distance to the nearest samples, divided by how far apart those samples lie themselves.

No term has a unit, so the weights are fixed and the scores of cross-fitting folds compare.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Settings
from openset.samples.outputs import EMBEDDING
from openset.samples.splits import subsample
from openset.samples.table import Samples
from openset.scorers.general.mahalanobis import Whitening
from openset.scorers.numerics.geometry import Points, has_unit_length, unit_length
from openset.scorers.numerics.kernel import MOST_ROWS, log_kernel
from openset.scorers.numerics.logistic import softmax
from openset.scorers.numerics.neighbours import squared_lengths
from openset.scorers.numerics.spacing import SPACED_BY, Spacing
from openset.scorers.scorer import Scorer, Scores, Written

# With very many classes, more than ``MOST_ROWS`` points are kept: so many a class, up to a limit.
_POINTS_A_CLASS = 32
_MOST_POINTS = 32_000
# The r of the regressions.
_RIDGE = 0.05
# The h of a class's own regression, as a share of the mean squared distance within the class.
_OWN_BANDWIDTH = 0.7
# The shrinkage of the whitening, and the number of neighbours, in the term for nearness.
_SHRINKAGE = 0.9
_NEIGHBOURS = 2
# The weights of the four terms, in the order of the formula.
_WEIGHTS = (1, 2.5, 0.5, 1.5)
# With so many samples, a class's joint output is about half of what plenty would give.
_HALF_LEARNED = 8
# A class is lifted as if it had at least so many samples.
_LEAST_LIFTED_SIZE = 3
# What is added to the joint output of the nearest sample's class, to break a tie among zeros.
_NUDGE = 1e-10
# The joint outputs times this are the class logits.
_SHARPNESS = 6
# The h where all samples are one point, so that they support nothing else.
_NO_SPREAD = 1e-12
# The share by which a diagonal is raised, since near-copies would make the matrix singular.
_JITTER = 1e-10


@dataclass(frozen=True)
class Support(Scorer):
    """Novelty is a weighted sum of two kernel regressions' shortfalls and two neighbour distances.

    Attributes
    ----------
    spacing : Spacing
        The training samples that are kept as points, and their spacing.
    centres : ndarray of shape (n_centres,)
        The row numbers of the points that the joint regression rests on.
    joint : ndarray of shape (n_centres, n_classes)
        The joint regression's weights.
    joint_bandwidth : ndarray of shape ()
        The joint regression's h.
    own : ndarray of shape (n_points,)
        Each point's weight in the regression of its own class.
    own_bandwidths : ndarray of shape (n_classes,)
        The h of each class's own regression.
    whitening : Whitening
        The map after which nearness is measured.
    on_sphere : ndarray of shape ()
        1 if the training embeddings have unit length, and otherwise 0.
    """

    spacing: Spacing
    centres: Ints
    joint: Floats
    joint_bandwidth: Floats
    own: Floats
    own_bandwidths: Floats
    whitening: Whitening
    on_sphere: Floats

    @classmethod
    def fit(cls, samples: Samples, settings: Settings, rng: np.random.Generator) -> Self:
        most_points = max(MOST_ROWS, min(_POINTS_A_CLASS * samples.class_count, _MOST_POINTS))
        subset = samples[subsample(samples.labels, rng, most_points)]
        spacing = Spacing.fit(subset)
        points = spacing.points
        centres: Ints = np.arange(len(points.labels))
        if len(centres) > MOST_ROWS:
            centres = subsample(points.labels, rng, MOST_ROWS)

        counts = np.bincount(samples.labels)
        centroids = samples.centroids()
        residuals = samples.embeddings - centroids[samples.labels]
        freedom = int(counts.sum()) - samples.class_count
        bandwidths = _choose_bandwidths(samples.labels, centroids, residuals)
        own = _own_regressions(points, samples, bandwidths.own)
        joint_centres = Points(points.rows[centres], points.labels[centres])
        joint = _regression(joint_centres, samples, bandwidths.joint) * _lifts(counts)
        return cls(
            spacing=spacing,
            centres=centres,
            joint=joint,
            joint_bandwidth=np.array(bandwidths.joint),
            own=own,
            own_bandwidths=bandwidths.own,
            whitening=Whitening.fit(residuals, freedom, _SHRINKAGE),
            on_sphere=np.array(has_unit_length(subset.embeddings), float),
        )

    def score(self, features: Floats) -> Scores:
        points = self.points
        joint = np.empty((len(features), len(self.own_bandwidths)))
        own = np.empty_like(joint)
        ratios = np.empty(len(features))
        for block, squared in points.index.squared_distances(features):
            distances, rows = points.index.nearest_given(features[block], squared, SPACED_BY)
            ratios[block] = self.spacing.ratio_of(distances, rows)
            joint[block] = np.exp(-squared[:, self.centres] / self.joint_bandwidth) @ self.joint
            by_point = np.exp(-squared / self.own_bandwidths[points.labels]) * self.own
            own[block] = np.add.reduceat(by_point, points.starts, axis=1)
        distances, rows = self._whitened_points.index.nearest(self._whiten(features), _NEIGHBOURS)
        nearness = (distances**2).mean(axis=1)
        terms = np.column_stack([1 - joint.max(axis=1), 1 - own.max(axis=1), nearness, ratios])
        # Far from everything the outputs are all zero, and the nearest class is still the best.
        nearest_class = points.labels[rows[:, 0]]
        joint[np.arange(len(joint)), nearest_class] += _NUDGE
        return Scores(terms @ _WEIGHTS, softmax(_SHARPNESS * joint))

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        x = outputs[EMBEDDING]
        points = self.points
        classes = len(self.own_bandwidths)
        squared = points.squared_in_onnx(g, x)
        to_centres = g.Gather(squared, self.centres)
        joint = g.MatMul(g.Exp(g.Div(to_centres, -self.joint_bandwidth)), self.joint)
        by_point = g.Mul(g.Exp(g.Div(squared, -self.own_bandwidths[points.labels])), self.own)
        own = g.ScatterElements(np.zeros(classes), points.labels, by_point, reduction="add")

        whitened = self.whitening.to_onnx(g, x)
        if self.on_sphere:
            whitened = g.unit_length(whitened)
        else:
            whitened = g.Div(whitened, np.sqrt(self.joint_bandwidth))
        whitened_squared = self._whitened_points.squared_in_onnx(g, whitened)
        nearest = self._whitened_points.nearest_in_onnx(g, whitened_squared, _NEIGHBOURS)

        terms = g.vector(
            g.Sub(np.float64(1), g.max(joint)),
            g.Sub(np.float64(1), g.max(own)),
            g.mean(g.Mul(nearest.distances, nearest.distances)),
            self.spacing.to_onnx(g, squared),
        )
        is_nearest_class = g.cast(g.Equal(np.arange(classes), nearest.label), np.float64)
        nudge = g.Mul(is_nearest_class, np.float64(_NUDGE))
        logits = g.Mul(g.Add(joint, nudge), np.float64(_SHARPNESS))
        return Written(g.sum(g.Mul(terms, np.array(_WEIGHTS))), g.argmax(logits), logits=logits)

    def _whiten(self, features: Floats) -> Floats:
        """Map features into the space where nearness is measured, in which there is no unit."""
        whitened = self.whitening(features)
        return unit_length(whitened) if self.on_sphere else whitened / np.sqrt(self.joint_bandwidth)

    @property
    def points(self) -> Points:
        """The training samples that the scorer keeps, sorted by class."""
        return self.spacing.points

    @cached_property
    def _whitened_points(self) -> Points:
        return Points(self._whiten(self.points.rows), self.points.labels)


class _Bandwidths(NamedTuple):
    """The h of the joint regression, and of each class's own."""

    joint: float
    own: Floats


def _choose_bandwidths(labels: Ints, centroids: Floats, residuals: Floats) -> _Bandwidths:
    """Set the bandwidths from the mean squared distances among all samples, and within each class.

    The mean squared distance between two samples is twice their total variance.
    """
    counts = np.bincount(labels)
    within = 2 * np.bincount(labels, squared_lengths(residuals))
    overall_mean = counts @ centroids / counts.sum()
    between = 2 * counts @ ((centroids - overall_mean) ** 2).sum(axis=1)
    joint = (within.sum() + between) / max(counts.sum() - 1, 1) or _NO_SPREAD
    freedom = int(counts.sum()) - len(counts)
    # The value for all classes pooled counts as one more sample, so a class of one has a width too.
    pooled = within.sum() / max(freedom, 1) or joint
    return _Bandwidths(joint, own=_OWN_BANDWIDTH * (within + pooled) / counts)


def _own_regressions(points: Points, samples: Samples, bandwidths: Floats) -> Floats:
    """Fit each class's regression on ones, and give every point's weight in that of its class."""
    weights = []
    for label, bandwidth in enumerate(bandwidths):
        rows = points.rows[points.labels == label]
        centres = Points(rows, np.zeros(len(rows), int))
        weights.append(_regression(centres, samples[samples.labels == label], bandwidth)[:, 0])
    return np.concatenate(weights)


def _lifts(counts: Ints) -> Floats:
    """Find the factor that makes up for each class's low joint output, given the classes' sizes.

    It is 1 except for the classes under half the size of the largest.
    """
    # A class of n samples gets about n / (n + _HALF_LEARNED) of its full output. It is lifted to
    # what a class half the size of the largest gets.
    shortfalls = 1 + _HALF_LEARNED / counts.clip(_LEAST_LIFTED_SIZE)
    shortfall_at_half_size = 1 + 2 * _HALF_LEARNED / counts.max()
    lifts: Floats = shortfalls / shortfall_at_half_size
    return np.where(2 * counts < counts.max(), lifts.clip(1), 1)


def _regression(centres: Points, samples: Samples, bandwidth: float) -> Floats:
    """Fit a kernel ridge regression on one-hot labels, giving weights of shape (centres, classes).

    If the centres are only some of the samples, all the samples still count as data, as in
    Nystroem's approximation.
    """
    h = np.array(bandwidth)
    classes = np.unique(centres.labels)
    gram = np.exp(log_kernel(centres.index, centres.rows, h))
    diagonal = slice(None, None, len(gram) + 1)
    if len(samples.labels) == len(gram):  # every sample is a centre
        gram.flat[diagonal] += _RIDGE
        return np.linalg.solve(gram, (centres.labels[:, None] == classes).astype(float))
    # With C the kernel from the samples to the centres, solve (r K + C' C) weights = C' y.
    gram *= _RIDGE
    sums = np.zeros((len(gram), len(classes)))
    # In a class's own regression the centres are all labelled 0, so the samples must be too.
    labels = samples.labels - samples.labels.min()
    for block, squared in centres.index.squared_distances(samples.embeddings):
        kernel = np.exp(-squared / h)
        gram += kernel.T @ kernel
        sums += kernel.T @ (labels[block, None] == classes)
    gram.flat[diagonal] *= 1 + _JITTER
    return np.linalg.solve(gram, sums)
