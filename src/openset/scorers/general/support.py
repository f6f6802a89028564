"""How far a sample falls short of the support that the training samples have.

With k(x) = exp(-|x - x_i|^2 / h), a kernel ridge regression k(x)' (K + r I)^-1 y is near y among
the training samples and falls to zero away from them. Novelty is

    (1 - joint) + 2.5 (1 - own) + 0.5 nearness + 1.5 spacing

joint: the largest output of one regression on the one-hot labels, so it is low between classes. It
    names the class. h is the mean squared distance between samples. The output of a class that is
    far smaller than the others is lifted, or they would take its samples.
own: the largest output of each class's own regression on ones. h is 0.7 of the mean squared
    distance within that class, so a tight class accepts less than a loose one.
nearness: the mean squared distance to the two nearest samples, after a mild whitening. Features of
    unit length are brought back to it; others are measured against the joint h.
spacing: the distance to the nearest samples, over those samples' own spacing.

No term has a unit, so the weights are fixed and the scores of cross-fitting folds compare.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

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

_POINTS_A_CLASS, _MOST_POINTS = 32, 32_000
_RIDGE = 0.05
_OWN_BANDWIDTH = 0.7
_SHRINKAGE = 0.9
_NEIGHBOURS = 2
_WEIGHTS = (1, 2.5, 0.5, 1.5)
_HALF_LEARNED = 8  # samples, from which a class's output is about half of what plenty would give
_NUDGE = 1e-10
_SHARPNESS = 6  # of the class probabilities
_NO_SPREAD = 1e-12  # h where all samples are one point, so that they support nothing else


@dataclass(frozen=True)
class Support(Scorer):
    spacing: Spacing
    centres: Ints  # the points that the joint regression rests on
    joint: Floats  # (centres, classes)
    joint_bandwidth: Floats
    own: Floats  # (points,)
    own_bandwidths: Floats  # (classes,)
    whitening: Whitening
    on_sphere: Floats

    @classmethod
    def fit(cls, samples: Samples, settings: Settings, rng: np.random.Generator) -> Self:
        most = max(MOST_ROWS, min(_POINTS_A_CLASS * samples.class_count, _MOST_POINTS))
        some, counts = samples[subsample(samples.labels, rng, most)], np.bincount(samples.labels)
        points, centroids = (spacing := Spacing.fit(some)).points, samples.centroids()
        chosen: Ints = np.arange(len(points.labels))
        if len(chosen) > MOST_ROWS:
            chosen = subsample(points.labels, rng, MOST_ROWS)
        residuals = samples.embeddings - centroids[samples.labels]
        squares = 2 * np.bincount(samples.labels, squared_lengths(residuals))
        between = 2 * counts @ ((centroids - counts @ centroids / counts.sum()) ** 2).sum(axis=1)
        whole = (squares.sum() + between) / max(counts.sum() - 1, 1) or _NO_SPREAD
        freedom = int(counts.sum()) - samples.class_count
        pooled = squares.sum() / max(freedom, 1) or whole
        bandwidths = _OWN_BANDWIDTH * (squares + pooled) / counts  # as if it were one more sample
        own = []
        for label, bandwidth in enumerate(bandwidths):
            rows = points.rows[points.labels == label]
            centres = Points(rows, np.zeros(len(rows), int))
            own.append(_regression(centres, samples[samples.labels == label], bandwidth)[:, 0])
        return cls(
            spacing,
            chosen,
            _regression(Points(points.rows[chosen], points.labels[chosen]), samples, whole)
            * _lifts(counts),
            np.array(whole),
            np.concatenate(own),
            bandwidths,
            Whitening.fit(residuals, freedom, _SHRINKAGE),
            np.array(has_unit_length(some.embeddings), float),
        )

    def score(self, features: Floats) -> Scores:
        joint, own = (np.empty((len(features), len(self.own_bandwidths))) for _ in range(2))
        points, ratios = self.points, np.empty(len(features))
        for block, squared in points.index.squared_distances(features):
            nearest = points.index.among(features[block], squared, SPACED_BY)
            ratios[block] = self.spacing.ratio_of(*nearest)
            joint[block] = np.exp(-squared[:, self.centres] / self.joint_bandwidth) @ self.joint
            parts = np.exp(-squared / self.own_bandwidths[points.labels]) * self.own
            own[block] = np.add.reduceat(parts, points.starts, axis=1)
        distances, rows = self._whitened_points.index.nearest(self._whitened(features), _NEIGHBOURS)
        terms = [1 - joint.max(axis=1), 1 - own.max(axis=1), (distances**2).mean(axis=1), ratios]
        # Far from everything the outputs are all zero, and the nearest class is still the best.
        joint[np.arange(len(joint)), points.labels[rows[:, 0]]] += _NUDGE
        return Scores(np.column_stack(terms) @ _WEIGHTS, softmax(_SHARPNESS * joint))

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        x = outputs[EMBEDDING]
        points, classes, one = self.points, len(self.own_bandwidths), np.float64(1)
        squared = points.squared_in_onnx(g, x)
        of_centres = g.Gather(squared, self.centres)
        joint = g.MatMul(g.Exp(g.Div(of_centres, -self.joint_bandwidth)), self.joint)
        parts = g.Mul(g.Exp(g.Div(squared, -self.own_bandwidths[points.labels])), self.own)
        own = g.ScatterElements(np.zeros(classes), points.labels, parts, reduction="add")
        whitened, root = self.whitening.to_onnx(g, x), np.sqrt(self.joint_bandwidth)
        whitened = g.unit_length(whitened) if self.on_sphere else g.Div(whitened, root)
        others = self._whitened_points
        near, _, label = others.nearest_in_onnx(g, others.squared_in_onnx(g, whitened), _NEIGHBOURS)
        shortfalls = (g.Sub(one, g.max(each)) for each in (joint, own))
        terms = g.vector(*shortfalls, g.mean(g.Mul(near, near)), self.spacing.to_onnx(g, squared))
        nudge = g.Mul(g.cast(g.Equal(np.arange(classes), label), np.float64), _NUDGE * one)
        logits = g.Mul(g.Add(joint, nudge), _SHARPNESS * one)
        return Written(g.sum(g.Mul(terms, np.array(_WEIGHTS))), g.argmax(logits), logits=logits)

    def _whitened(self, features: Floats) -> Floats:
        whitened = self.whitening(features)
        return unit_length(whitened) if self.on_sphere else whitened / np.sqrt(self.joint_bandwidth)

    @property
    def points(self) -> Points:
        return self.spacing.points

    @cached_property
    def _whitened_points(self) -> Points:
        return Points(self._whitened(self.points.rows), self.points.labels)


def _lifts(counts: Ints) -> Floats:
    """Make up for the low outputs of the classes under half the size of the largest."""
    lifts: Floats = (1 + _HALF_LEARNED / counts.clip(3)) / (1 + 2 * _HALF_LEARNED / counts.max())
    return np.where(2 * counts < counts.max(), lifts.clip(1), 1)


def _regression(centres: Points, samples: Samples, bandwidth: float) -> Floats:
    """Solve for the centres' weights, a column a class. Other rows still count as data."""
    h, classes = np.array(bandwidth), np.unique(centres.labels)
    gram = np.exp(log_kernel(centres.index, centres.rows, h))
    if len(samples.labels) == len(gram):
        gram.flat[:: len(gram) + 1] += _RIDGE
        return np.linalg.solve(gram, (centres.labels[:, None] == classes).astype(float))
    gram *= _RIDGE
    sums, labels = np.zeros((len(gram), len(classes))), samples.labels - samples.labels.min()
    for block, squared in centres.index.squared_distances(samples.embeddings):
        kernel = np.exp(-squared / h)
        gram += kernel.T @ kernel
        sums += kernel.T @ (labels[block, None] == classes)
    gram.flat[:: len(gram) + 1] *= 1 + 1e-10  # near-copies make it singular
    return np.linalg.solve(gram, sums)
