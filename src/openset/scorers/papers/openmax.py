"""The scorer ``openmax``, of Bendale and Boult, "Towards Open Set Deep Networks".

For each class, a Weibull distribution is fitted to the largest distances of its correctly named
samples from their mean logits. A new sample's i-th highest logit, for i up to alpha, is scaled by

    1 - CDF(distance from that class's mean logits) (alpha + 1 - i) / alpha

All that is removed in this way becomes the logit of one more class, the unknown. Novelty is the
log-odds of that class. The logits are those of the encoder's own classifier, if it was trained with
one, or else of a logistic regression.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveInt

from openset.base.arrays import Floats, Ints
from openset.base.errors import OpensetError
from openset.base.settings import Settings
from openset.samples.table import Samples
from openset.scorers.numerics.logistic import Head, softmax
from openset.scorers.scorer import Scorer, Scores

# The range of a Weibull shape. A tail of equal distances would ask for an infinite one.
_LEAST_SHAPE = 0.1
_MOST_SHAPE = 200.0
# No distance counts as less than this share of the largest, so that its logarithm is finite.
_LEAST_DISTANCE = 1e-12
# This keeps a weight or a ratio from being zero.
_TINY = 1e-300
# The Weibull CDF is 1 long before its inner exponent reaches this, and a larger one could overflow.
_MOST_EXPONENT = 50


class OpenMaxSettings(Settings):
    """The settings of the scorer ``openmax``.

    Attributes
    ----------
    tail : int, default=20
        How many of each class's largest distances its Weibull distribution is fitted to.
    alpha : int, default=3
        How many of a sample's highest logits give a share to the unknown.
    """

    tail: int = Field(20, ge=2)
    alpha: PositiveInt = 3


class _Weibull(NamedTuple):
    """The distribution whose CDF is 1 - exp(-(distance / scale)^shape)."""

    shape: float
    scale: float


def _fit_weibull(distances: Floats) -> _Weibull:
    """Fit a Weibull distribution by maximum likelihood."""
    from scipy.optimize import brentq

    largest = distances.max() or 1.0
    logs = np.log(np.maximum(distances / largest, _LEAST_DISTANCE))

    def slope(shape: float) -> float:
        """Evaluate the likelihood equation, which rises through zero at the likeliest shape."""
        weighted_mean = np.average(logs, weights=np.exp(shape * logs) + _TINY)
        return float(weighted_mean - 1 / shape - logs.mean())

    if slope(_MOST_SHAPE) <= 0:
        shape = _MOST_SHAPE
    elif slope(_LEAST_SHAPE) >= 0:
        shape = _LEAST_SHAPE
    else:
        shape = brentq(slope, _LEAST_SHAPE, _MOST_SHAPE)
    scale = float(largest * np.exp(shape * logs).mean() ** (1 / shape))
    return _Weibull(shape, scale or 1.0)


@dataclass(frozen=True)
class OpenMax(Scorer):
    """Novelty is the log-odds of an unknown class, made from what is taken off the known logits.

    Attributes
    ----------
    head : Head
        The classifier that gives the logits.
    means : ndarray of shape (n_classes, n_classes)
        A row for each class: the mean logits of its correctly named training samples.
    shapes : ndarray of shape (n_classes,)
        The shape of each class's Weibull distribution. A higher one makes the CDF rise more
        steeply.
    scales : ndarray of shape (n_classes,)
        The scale of each distribution, which is a distance between logits.
    alpha : ndarray of shape ()
        How many of a sample's highest logits give a share to the unknown.
    """

    settings = OpenMaxSettings

    head: Head
    means: Floats
    shapes: Floats
    scales: Floats
    alpha: Ints

    @classmethod
    def fit(cls, samples: Samples, settings: OpenMaxSettings, rng: np.random.Generator) -> Self:
        """Fit a Weibull distribution for each class.

        Raises
        ------
        OpensetError
            If there is only one class, whose logit would tell nothing.
        """
        if samples.class_count == 1:
            raise OpensetError("openmax needs two classes or more; choose another --scorer")
        head = Head(*samples.head) if samples.head else Head.fit(samples)
        logits = head.logits(samples.embeddings)
        means = []
        weibulls = []
        for label in range(samples.class_count):
            class_logits = logits[samples.labels == label]
            correct = class_logits.argmax(axis=1) == label
            if correct.any():
                class_logits = class_logits[correct]
            mean = class_logits.mean(axis=0)
            distances = np.sort(np.linalg.norm(class_logits - mean, axis=1))
            means.append(mean)
            weibulls.append(_fit_weibull(distances[-settings.tail :]))
        shapes, scales = np.array(weibulls).T
        return cls(head, np.array(means), shapes, scales, np.array(settings.alpha))

    def score(self, features: Floats) -> Scores:
        logits = self.head.logits(features.astype(np.float64))
        alpha = min(int(self.alpha), logits.shape[1])
        top = np.argsort(-logits, axis=1, kind="stable")[:, :alpha]
        distances = np.linalg.norm(logits[:, None] - self.means[top], axis=2)
        exponents = self.shapes[top] * np.log(np.maximum(distances / self.scales[top], _TINY))
        cdf = -np.expm1(-np.exp(np.minimum(exponents, _MOST_EXPONENT)))
        shares = cdf * (1 - np.arange(alpha) / alpha)
        removed = np.zeros_like(logits)
        np.put_along_axis(removed, top, np.take_along_axis(logits, top, 1) * shares, 1)
        kept = logits - removed
        unknown_logit = removed.sum(axis=1)
        return Scores(unknown_logit - np.logaddexp.reduce(kept, axis=1), softmax(kept))
