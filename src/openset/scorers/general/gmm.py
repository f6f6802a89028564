"""The scorer ``gmm``: the negative log-likelihood under a mixture of Gaussians.

Each class is fitted with a few Gaussians of diagonal covariance, and all classes weigh the same.
Novelty is minus the logarithm of the mixture's density at the sample. A class's probability is its
share of that density.
"""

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

# A class gets fewer components if it has under so many rows for each.
_LEAST_ROWS_A_COMPONENT = 10
# This share of the mean variance is added to each variance, since few rows leave some near zero.
_VARIANCE_FLOOR = 0.1


class MixtureSettings(Settings):
    """The settings of the scorer ``gmm``.

    Attributes
    ----------
    components : int, default=3
        The number of Gaussians for each class. A class gets fewer if it has under ten rows for
        each.
    """

    components: PositiveInt = 3


@dataclass(frozen=True)
class Mixture(Scorer):
    """Novelty is the negative log-likelihood under a mixture of diagonal Gaussians.

    Attributes
    ----------
    means : ndarray of shape (n_components, n_features)
        The centre of each Gaussian, in order of class.
    variances : ndarray of shape (n_components, n_features)
        The diagonal of each one's covariance.
    log_weights : ndarray of shape (n_components,)
        The logarithm of each one's weight. The weights of a class sum to 1 / n_classes.
    labels : ndarray of shape (n_components,)
        The number of each one's class.
    """

    settings = MixtureSettings

    means: Floats
    variances: Floats
    log_weights: Floats
    labels: Ints

    @classmethod
    def fit(cls, samples: Samples, settings: MixtureSettings, rng: np.random.Generator) -> Self:
        from sklearn.mixture import GaussianMixture

        centroids = samples.centroids()
        residuals = samples.embeddings - centroids[samples.labels]
        # The unit is the spread within the classes, or failing that the spread of all the values.
        scale = np.sqrt((residuals**2).mean()) or samples.embeddings.std(dtype=np.float64) or 1.0
        means = []
        variances = []
        log_weights = []
        labels = []
        for label, centroid in enumerate(centroids):
            rows = residuals[samples.labels == label] / scale
            count = max(1, min(settings.components, len(rows) // _LEAST_ROWS_A_COMPONENT))
            if len(rows) == 1:  # scikit-learn needs two
                rows = rows.repeat(2, axis=0)
            mixture = GaussianMixture(
                count,
                covariance_type="diag",
                reg_covar=_VARIANCE_FLOOR,
                random_state=rng.integers(2**31),
            )
            # A fit that stops before it converges is nothing that a user could act on.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                mixture.fit(rows)
            means.append(centroid + scale * mixture.means_)
            variances.append(scale**2 * mixture.covariances_)
            log_weights.append(np.log(mixture.weights_ / samples.class_count))
            labels.append(np.full(count, label))
        return cls(
            means=np.concatenate(means),
            variances=np.concatenate(variances),
            log_weights=np.concatenate(log_weights),
            labels=np.concatenate(labels),
        )

    def score(self, features: Floats) -> Scores:
        components = zip(self.means, self.variances, strict=True)
        squares = np.column_stack(
            [((features - mean) ** 2 / variance).sum(axis=1) for mean, variance in components]
        )
        log_determinants = np.log(2 * np.pi * self.variances).sum(axis=1)
        log_densities = self.log_weights - (squares + log_determinants) / 2
        class_starts = np.flatnonzero(np.diff(self.labels, prepend=-1))
        by_class = np.logaddexp.reduceat(log_densities, class_starts, axis=1)
        return Scores(-log_sum_exp(by_class), softmax(by_class))
