"""Negative log-likelihood under a mixture of diagonal Gaussians, a few for each class."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import PositiveInt

from openset.base.arrays import Floats, Ints
from openset.base.settings import Settings
from openset.samples.table import Samples
from openset.scorers.numerics.kernel import log_sum_exp
from openset.scorers.numerics.logistic import softmax
from openset.scorers.scorer import Scorer, Scores

_LEAST_ROWS_A_COMPONENT = 10
_FLOOR = 0.1  # added to each variance, as a share of the mean one: few rows leave some near zero


class MixtureSettings(Settings):
    components: PositiveInt = 3  # a class


@dataclass(frozen=True)
class Mixture(Scorer):
    settings = MixtureSettings

    means: Floats  # (components, width), in order of label
    variances: Floats
    log_weights: Floats  # each class weighs the same
    labels: Ints

    @classmethod
    def fit(cls, samples: Samples, settings: MixtureSettings, rng: np.random.Generator) -> Self:
        from sklearn.mixture import GaussianMixture

        centroids = samples.centroids()
        residuals = samples.embeddings - centroids[samples.labels]
        scale = np.sqrt((residuals**2).mean()) or samples.embeddings.std(dtype=np.float64) or 1.0
        parts = []
        for label, centroid in enumerate(centroids):
            rows = residuals[samples.labels == label] / scale
            count = max(1, min(settings.components, len(rows) // _LEAST_ROWS_A_COMPONENT))
            mixture = GaussianMixture(
                count, covariance_type="diag", reg_covar=_FLOOR, random_state=rng.integers(2**31)
            )
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # an early stop
                mixture.fit(rows if len(rows) > 1 else rows.repeat(2, axis=0))
            means, variances = centroid + scale * mixture.means_, scale**2 * mixture.covariances_
            weights = np.log(mixture.weights_ / samples.class_count)
            parts.append((means, variances, weights, np.full(count, label)))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def score(self, features: Floats) -> Scores:
        components = zip(self.means, self.variances, strict=True)
        squares = np.column_stack([((features - m) ** 2 / v).sum(axis=1) for m, v in components])
        terms = self.log_weights - (squares + np.log(2 * np.pi * self.variances).sum(axis=1)) / 2
        starts = np.flatnonzero(np.diff(self.labels, prepend=-1))
        by_class = np.logaddexp.reduceat(terms, starts, axis=1)
        return Scores(-log_sum_exp(by_class), softmax(by_class))
