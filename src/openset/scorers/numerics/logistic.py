"""A logistic regression on the known classes."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.graph_builder import GraphBuilder
from openset.base.streams import one_blas_thread
from openset.samples.table import Samples

_INVERSE_PENALTY = 20.0  # scikit-learn's C, for features at a mean square distance of one


@dataclass(frozen=True)
class Head:
    weights: Floats  # (width, classes)
    biases: Floats

    @classmethod
    def fit(cls, samples: Samples) -> Self:
        from sklearn.linear_model import LogisticRegression

        if samples.class_count == 1:
            return cls(np.zeros((samples.embeddings.shape[1], 1)), np.zeros(1))
        centre = samples.embeddings.mean(axis=0, dtype=np.float64)
        varied = np.ptp(samples.embeddings, axis=0) > 0  # half of a call matrix is always empty
        varied[0] = True
        moved = samples.embeddings[:, varied] - centre[varied]
        scale = np.sqrt((moved**2).sum(axis=1).mean()) or 1.0
        # An early stop, or many classes of few samples, is nothing that a user could act on.
        with warnings.catch_warnings(action="ignore", category=UserWarning), one_blas_thread():
            fitted = LogisticRegression(C=_INVERSE_PENALTY, max_iter=300, class_weight="balanced")
            fitted.fit(moved / scale, samples.labels)
        weights, biases = np.zeros((len(centre), len(fitted.coef_))), fitted.intercept_
        weights[varied] = fitted.coef_.T / scale
        if samples.class_count == 2:  # scikit-learn keeps only the difference of the two logits
            weights, biases = weights * [-0.5, 0.5], biases * [-0.5, 0.5]
        return cls(weights, biases - centre @ weights)

    def logits(self, features: Floats) -> Floats:
        return features @ self.weights + self.biases

    def to_onnx(self, g: GraphBuilder, x: str) -> str:
        return g.Add(g.MatMul(x, g.double(self.weights)), g.double(self.biases))


def softmax(logits: Floats) -> Floats:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities: Floats = weights / weights.sum(axis=1, keepdims=True)
    return probabilities
