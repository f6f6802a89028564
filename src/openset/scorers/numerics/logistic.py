"""A logistic regression on the known classes."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.graph_builder import GraphBuilder
from openset.base.streams import one_blas_thread
from openset.samples.table import Samples

# scikit-learn's C, for features that are scaled to a mean squared distance of 1 from their centre.
_INVERSE_PENALTY = 20.0


@dataclass(frozen=True)
class Head:
    """A linear classifier, which turns features into a logit for each class.

    Attributes
    ----------
    weights : ndarray of shape (n_features, n_classes)
        What each feature adds to each class's logit.
    biases : ndarray of shape (n_classes,)
        The logits of a row of zeros.
    """

    weights: Floats
    biases: Floats

    @classmethod
    def fit(cls, samples: Samples) -> Self:
        """Fit a logistic regression in which every class weighs the same.

        Parameters
        ----------
        samples : Samples
            The training rows, with their embeddings and labels.

        Returns
        -------
        Head
            A classifier of unscaled embeddings. With one class, its only logit is always 0.
        """
        from sklearn.linear_model import LogisticRegression

        if samples.class_count == 1:
            return cls(np.zeros((samples.embeddings.shape[1], 1)), np.zeros(1))
        centre = samples.embeddings.mean(axis=0, dtype=np.float64)
        varied = np.ptp(samples.embeddings, axis=0) > 0  # half of a call matrix is always empty
        varied[0] = True  # the regression needs at least one column
        centred = samples.embeddings[:, varied] - centre[varied]
        scale = np.sqrt((centred**2).sum(axis=1).mean()) or 1.0
        # An early stop, or many classes of few samples, is nothing that a user could act on.
        with warnings.catch_warnings(action="ignore", category=UserWarning), one_blas_thread():
            model = LogisticRegression(C=_INVERSE_PENALTY, max_iter=300, class_weight="balanced")
            model.fit(centred / scale, samples.labels)
        weights = np.zeros((len(centre), len(model.coef_)))
        weights[varied] = model.coef_.T / scale
        biases = model.intercept_
        if samples.class_count == 2:  # scikit-learn keeps only the difference of the two logits
            weights = weights * [-0.5, 0.5]
            biases = biases * [-0.5, 0.5]
        return cls(weights, biases - centre @ weights)

    def logits(self, features: Floats) -> Floats:
        """Compute the logits, which ``softmax`` turns into class probabilities.

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The logits, of which the highest in a row names the class.
        """
        return features @ self.weights + self.biases

    def to_onnx(self, g: GraphBuilder, x: str) -> str:
        """Write ``logits`` for one sample in an ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The graph to add the nodes to.
        x : str
            The name of the sample's features, a float64 vector.

        Returns
        -------
        str
            The name of the logits, of shape (n_classes,).
        """
        return g.Add(g.MatMul(x, g.double(self.weights)), g.double(self.biases))


def softmax(logits: Floats) -> Floats:
    """Turn logits into probabilities that are proportional to exp(logit).

    Parameters
    ----------
    logits : ndarray of shape (n_samples, n_classes)
        Any real numbers. Adding a constant to a row changes nothing.

    Returns
    -------
    ndarray of shape (n_samples, n_classes)
        Probabilities that sum to one in each row.
    """
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities: Floats = weights / weights.sum(axis=1, keepdims=True)
    return probabilities
