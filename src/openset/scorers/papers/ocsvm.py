"""The one-class support vector machine with a Gaussian kernel, over all classes together.

Schoelkopf, Platt, Shawe-Taylor, Smola and Williamson. Its boundary is sum_i a_i k(x, x_i) = rho.
Novelty is log(rho) less the logarithm of that sum, which keeps growing far from the data, where
the sum itself rounds to zero. The class is that of the nearest mean.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.samples.table import Samples
from openset.scorers.general.centroid import Centroid
from openset.scorers.numerics.geometry import Points
from openset.scorers.numerics.kernel import bandwidth_of, kernel_rows, log_kernel, log_sum_exp
from openset.scorers.numerics.neighbours import Neighbours
from openset.scorers.scorer import Scorer, Scores, SlackSettings


@dataclass(frozen=True)
class OneClassSvm(Scorer):
    settings = SlackSettings

    support: Points
    log_weights: Floats  # log(a_i / rho)
    bandwidth: Floats
    centroid: Centroid

    @classmethod
    def fit(cls, samples: Samples, settings: SlackSettings, rng: np.random.Generator) -> Self:
        from sklearn.svm import OneClassSVM

        some = kernel_rows(samples, rng)
        bandwidth = bandwidth_of(some.embeddings)
        gram = np.exp(log_kernel(Neighbours(some.embeddings), some.embeddings, bandwidth))
        machine = OneClassSVM(kernel="precomputed", nu=settings.nu, tol=1e-5).fit(gram)
        support = Points(
            some.embeddings[machine.support_], np.zeros(len(machine.support_), np.int64)
        )
        log_weights = np.log(machine.dual_coef_[0] / machine.offset_[0])
        return cls(support, log_weights, bandwidth, Centroid.fit(samples, settings, rng))

    def score(self, features: Floats) -> Scores:
        terms = log_kernel(self.support.index, features, self.bandwidth) + self.log_weights
        return Scores(-log_sum_exp(terms), self.centroid.score(features).probabilities)
