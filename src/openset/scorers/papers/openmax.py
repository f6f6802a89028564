"""OpenMax: Bendale and Boult, "Towards Open Set Deep Networks".

For each class, a Weibull distribution is fitted to the largest distances of its correctly named
samples from their mean logits. The logit of rank i, up to alpha, is scaled by

    1 - CDF(distance from its class's mean logits) (alpha + 1 - i) / alpha

and what is removed from them all is the logit of the unknown. Novelty is the unknown's log-odds.
The logits are those of the encoder's own head, or else of a logistic regression.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field, PositiveInt

from openset.base.arrays import Floats, Ints
from openset.base.errors import OpensetError
from openset.base.settings import Settings
from openset.samples.table import Samples
from openset.scorers.numerics.logistic import Head, softmax
from openset.scorers.scorer import Scorer, Scores

_SHAPES = (0.1, 200.0)  # a tail of equal distances would ask for an endless one


class OpenMaxSettings(Settings):
    tail: int = Field(20, ge=2)
    alpha: PositiveInt = 3


def weibull_of(distances: Floats) -> tuple[float, float]:
    """Fit the most likely Weibull shape and scale."""
    from scipy.optimize import brentq

    largest = distances.max() or 1.0
    logs = np.log(np.maximum(distances / largest, 1e-12))

    def slope(shape: float) -> float:
        return float(
            np.average(logs, weights=np.exp(shape * logs) + 1e-300) - 1 / shape - logs.mean()
        )

    low, high = _SHAPES
    shape = high if slope(high) <= 0 else low if slope(low) >= 0 else brentq(slope, low, high)
    return shape, float(largest * np.exp(shape * logs).mean() ** (1 / shape)) or 1.0


@dataclass(frozen=True)
class OpenMax(Scorer):
    settings = OpenMaxSettings

    head: Head
    means: Floats  # (classes, classes)
    shapes: Floats
    scales: Floats
    alpha: Ints

    @classmethod
    def fit(cls, samples: Samples, settings: OpenMaxSettings, rng: np.random.Generator) -> Self:
        if samples.class_count == 1:
            raise OpensetError("openmax needs two classes or more; choose another --scorer")
        head = Head(*samples.head) if samples.head else Head.fit(samples)
        logits, means, weibulls = head.logits(samples.embeddings), [], []
        for label in range(samples.class_count):
            own = logits[samples.labels == label]
            correct = own.argmax(axis=1) == label
            own = own[correct] if correct.any() else own
            means.append(own.mean(axis=0))
            distances = np.sort(np.linalg.norm(own - means[-1], axis=1))
            weibulls.append(weibull_of(distances[-settings.tail :]))
        shapes, scales = np.array(weibulls).T
        return cls(head, np.array(means), shapes, scales, np.array(settings.alpha))

    def score(self, features: Floats) -> Scores:
        logits = self.head.logits(features.astype(np.float64))
        alpha = min(int(self.alpha), logits.shape[1])
        top = np.argsort(-logits, axis=1, kind="stable")[:, :alpha]
        distances = np.linalg.norm(logits[:, None] - self.means[top], axis=2)
        exponents = self.shapes[top] * np.log(np.maximum(distances / self.scales[top], 1e-300))
        shares = -np.expm1(-np.exp(np.minimum(exponents, 50))) * (1 - np.arange(alpha) / alpha)
        removed = np.zeros_like(logits)
        np.put_along_axis(removed, top, np.take_along_axis(logits, top, 1) * shares, 1)
        kept = logits - removed
        return Scores(removed.sum(axis=1) - np.logaddexp.reduce(kept, axis=1), softmax(kept))
