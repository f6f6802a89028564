"""The scorer ``ocsvm``: a one-class support vector machine, over all classes together.

It is due to Schölkopf, Platt, Shawe-Taylor, Smola and Williamson. A weighted sum of Gaussian
kernels around some training samples x_i, the support vectors, is at least rho inside the boundary.
Novelty is

    log(rho) - log(sum_i a_i k(x, x_i))

which is zero on the boundary. The logarithm keeps it growing far from the data, where the sum
itself rounds to zero. The nearest class mean names the class.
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
    """Novelty is how far a sample lies outside a one-class SVM's boundary, on a log scale.

    Attributes
    ----------
    support : Points
        The support vectors, all labelled 0.
    log_weights : ndarray of shape (n_support_vectors,)
        log(a_i / rho) for each support vector.
    bandwidth : ndarray of shape ()
        The h of the kernel exp(-distance^2 / h).
    centroid : Centroid
        The class means, which name the class.
    """

    settings = SlackSettings

    support: Points
    log_weights: Floats
    bandwidth: Floats
    centroid: Centroid

    @classmethod
    def fit(cls, samples: Samples, settings: SlackSettings, rng: np.random.Generator) -> Self:
        from sklearn.svm import OneClassSVM

        subset = kernel_rows(samples, rng)
        bandwidth = bandwidth_of(subset.embeddings)
        gram = np.exp(log_kernel(Neighbours(subset.embeddings), subset.embeddings, bandwidth))
        machine = OneClassSVM(kernel="precomputed", nu=settings.nu, tol=1e-5).fit(gram)
        support_vectors = subset.embeddings[machine.support_]
        support = Points(support_vectors, np.zeros(len(support_vectors), np.int64))
        log_weights = np.log(machine.dual_coef_[0] / machine.offset_[0])
        return cls(support, log_weights, bandwidth, Centroid.fit(samples, settings, rng))

    def score(self, features: Floats) -> Scores:
        terms = log_kernel(self.support.index, features, self.bandwidth) + self.log_weights
        return Scores(-log_sum_exp(terms), self.centroid.score(features).probabilities)
