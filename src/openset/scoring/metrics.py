"""How well scores and verdicts match the truth. Unknown samples are the positives."""

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.scoring.geometry import Points
from openset.scoring.scorer import Known


class Roc:
    """The curve of unknowns caught against known samples flagged; tied scores move together."""

    def __init__(self, known: Floats, unknown: Floats) -> None:
        thresholds = np.unique(np.concatenate([known, unknown]))[::-1]
        self.false_positives, self.recall = (
            np.append(0.0, (len(s) - np.searchsorted(np.sort(s), thresholds)) / len(s))
            for s in (known, unknown)
        )

    def area(self, up_to: float = 1.0) -> float:
        """The raw area as far as a false-positive rate, so at most ``up_to``."""
        x, y = self.false_positives, self.recall
        end = int(np.searchsorted(x, up_to))
        last = np.interp(up_to, x[end - 1 : end + 1], y[end - 1 : end + 1])
        return float(np.trapezoid(np.append(y[:end], last), np.append(x[:end], up_to)))

    def false_positives_at(self, recall: float) -> float:
        return float(self.false_positives[np.searchsorted(self.recall, recall)])

    def equal_error_rate(self) -> float:
        """Where the curve has as many false positives as misses."""
        return float(np.interp(1, self.false_positives + self.recall, self.false_positives))


def oscr(known: Floats, correct: Mask, unknown: Floats) -> float:
    """Area under known samples accepted and rightly named, against unknowns accepted."""
    return Roc(known[correct], unknown).area() * float(correct.mean()) if correct.any() else 0.0


def f1_by_label(truth: Ints, predicted: Ints) -> dict[int, float]:
    """For each label that occurs in the truth."""
    scores = {}
    for label in np.unique(truth):
        actual, answered = truth == label, predicted == label
        scores[int(label)] = float(2 * (actual & answered).sum() / (actual.sum() + answered.sum()))
    return scores


def intra_inter_ratio(features: Floats, labels: Ints) -> float | None:
    """Mean over classes of the mean distance to the centroid, over that to the nearest other.

    Jia and Chan, "Feature Decoupling in Self-supervised Representation Learning for Open Set
    Recognition". None without two distinct centroids.
    """
    labels = np.unique(labels, return_inverse=True)[1]
    centroids = Known(features, labels, labels).centroids()
    if len(centroids) < 2:
        return None
    inter = Points(centroids, np.arange(len(centroids))).nearest(centroids, 2).distances[:, 1]
    spread = np.linalg.norm(features - centroids[labels], axis=1)
    intra = np.bincount(labels, spread) / np.bincount(labels)
    return float((intra / inter).mean()) if inter.all() else None
