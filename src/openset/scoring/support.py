"""How far a sample falls short of the support that the training samples have.

With k(x) = exp(-|x - x_i|^2 / h), a kernel ridge regression k(x)' (K + r I)^-1 y is near y among
the training samples and falls to zero away from them. Novelty is

    (1 - joint) + 2.5 (1 - own) + 0.5 nearness + 1.5 spacing

joint: the largest output of one regression on the one-hot labels, so it is low between classes. It
    names the class. h is the mean squared distance between samples.
own: the largest output of each class's own regression on ones. h is 0.7 of the mean squared
    distance within that class, so a tight class accepts less than a loose one.
nearness: the mean squared distance to the two nearest samples, after a mild whitening. Features of
    unit length are brought back to it; others are measured against the joint h.
spacing: the distance to the nearest samples, over those samples' own spacing.

No term has a unit, so the weights are fixed and the scores of cross-fitting folds compare.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.scoring.coreset import squared_lengths
from openset.scoring.geometry import Points, unit_length
from openset.scoring.head import softmax
from openset.scoring.kernel import MOST_ROWS, log_kernel, some_rows
from openset.scoring.mahalanobis import Whitening
from openset.scoring.scorer import Known, Scorer, Scores, Settings
from openset.scoring.spacing import SPACED_BY, Spacing

_POINTS_A_CLASS, _MOST_POINTS = 32, 32_000
_RIDGE = 0.05
_OWN_BANDWIDTH = 0.7
_SHRINKAGE = 0.9
NEIGHBOURS = 2
WEIGHTS = (1, 2.5, 0.5, 1.5)
NUDGE = 1e-10
_SHARPNESS = 6  # of the class shares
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
    def fit(cls, known: Known, settings: Settings, rng: np.random.Generator) -> Self:
        most = max(MOST_ROWS, min(_POINTS_A_CLASS * known.classes, _MOST_POINTS))
        some, counts = known[some_rows(known.labels, rng, most)], np.bincount(known.labels)
        points, centroids = (spacing := Spacing.fit(some)).points, known.centroids()
        chosen: Ints = np.arange(len(points.labels))
        if len(chosen) > MOST_ROWS:
            chosen = some_rows(points.labels, rng, MOST_ROWS)
        residuals = known.features - centroids[known.labels]
        squares = 2 * np.bincount(known.labels, squared_lengths(residuals))
        between = 2 * counts @ ((centroids - counts @ centroids / counts.sum()) ** 2).sum(axis=1)
        whole = (squares.sum() + between) / max(counts.sum() - 1, 1) or _NO_SPREAD
        freedom = int(counts.sum()) - known.classes
        pooled = squares.sum() / max(freedom, 1) or whole
        bandwidths = _OWN_BANDWIDTH * (squares + pooled) / counts  # as if it were one more sample
        own = []
        for label, bandwidth in enumerate(bandwidths):
            rows = points.rows[points.labels == label]
            centres = Points(rows, np.zeros(len(rows), int))
            own.append(_regression(centres, known[known.labels == label], bandwidth)[:, 0])
        return cls(
            spacing,
            chosen,
            _regression(Points(points.rows[chosen], points.labels[chosen]), known, whole),
            np.array(whole),
            np.concatenate(own),
            bandwidths,
            Whitening.fit(residuals, freedom, _SHRINKAGE),
            np.array(np.allclose(np.linalg.norm(some.features, axis=1), 1, atol=1e-3), float),
        )

    def score(self, features: Floats) -> Scores:
        joint, own = (np.empty((len(features), len(self.own_bandwidths))) for _ in range(2))
        starts = np.flatnonzero(np.diff(self.points.labels, prepend=-1))
        ratios = np.empty(len(features))
        for block, squared in self.points.squared_distances(features):
            ratios[block] = self.spacing.ratio_of(
                self.points.among(features[block], squared, SPACED_BY)
            )
            joint[block] = np.exp(-squared[:, self.centres] / self.joint_bandwidth) @ self.joint
            parts = np.exp(-squared / self.own_bandwidths[self.points.labels]) * self.own
            own[block] = np.add.reduceat(parts, starts, axis=1)
        nearest = self.whitened_points.nearest(self._whitened(features), NEIGHBOURS)
        nearness = (nearest.distances**2).mean(axis=1)
        terms = [1 - joint.max(axis=1), 1 - own.max(axis=1), nearness, ratios]
        # Far from everything the outputs are all zero, and the nearest class is still the best.
        joint[np.arange(len(joint)), self.points.labels[nearest.rows[:, 0]]] += NUDGE
        return Scores(np.column_stack(terms) @ WEIGHTS, softmax(_SHARPNESS * joint))

    def _whitened(self, features: Floats) -> Floats:
        whitened = self.whitening(features)
        return unit_length(whitened) if self.on_sphere else whitened / np.sqrt(self.joint_bandwidth)

    @property
    def points(self) -> Points:
        return self.spacing.points

    @cached_property
    def whitened_points(self) -> Points:
        return Points(self._whitened(self.points.rows), self.points.labels)


def _regression(centres: Points, known: Known, bandwidth: float) -> Floats:
    """The centres' weights, a column a class. Rows that are not centres still count as data."""
    h, classes = np.array(bandwidth), np.unique(centres.labels)
    gram = np.exp(log_kernel(centres, centres.rows, h))
    if len(known.labels) == len(gram):
        gram.flat[:: len(gram) + 1] += _RIDGE
        return np.linalg.solve(gram, (centres.labels[:, None] == classes).astype(float))
    gram *= _RIDGE
    sums, labels = np.zeros((len(gram), len(classes))), known.labels - known.labels.min()
    for block, squared in centres.squared_distances(known.features):
        kernel = np.exp(-squared / h)
        gram += kernel.T @ kernel
        sums += kernel.T @ (labels[block, None] == classes)
    gram.flat[:: len(gram) + 1] *= 1 + 1e-10  # near-copies make it singular
    return np.linalg.solve(gram, sums)
