"""How well scores and verdicts match the truth. Unknown samples are the positives."""

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.samples.table import Samples
from openset.scorers.numerics.neighbours import Neighbours


class Roc:
    """It is the curve of unknowns caught against known samples flagged. Ties move together."""

    def __init__(self, known: Floats, unknown: Floats, weights: Floats | None = None) -> None:
        from sklearn.metrics import roc_curve

        truth, scores = np.repeat([0, 1], [len(known), len(unknown)]), np.append(known, unknown)
        self.false_positives, self.recall, _ = roc_curve(
            truth, scores, sample_weight=weights, drop_intermediate=False
        )

    def area(self, up_to: float = 1.0) -> float:
        """Give the raw area as far as a false-positive rate, which is at most ``up_to``."""
        x, y = self.false_positives, self.recall
        end = int(np.searchsorted(x, up_to))
        last = np.interp(up_to, x[end - 1 : end + 1], y[end - 1 : end + 1])
        return float(np.trapezoid(np.append(y[:end], last), np.append(x[:end], up_to)))

    def false_positives_at(self, recall: float) -> float:
        return float(self.false_positives[np.searchsorted(self.recall, recall)])

    def equal_error_rate(self) -> float:
        """Find where the curve has as many false positives as misses."""
        return float(np.interp(1, self.false_positives + self.recall, self.false_positives))


def oscr(known: Floats, correct: Mask, unknown: Floats) -> float:
    """Give the area under known samples accepted and rightly named, against unknowns accepted."""
    return Roc(known[correct], unknown).area() * float(correct.mean()) if correct.any() else 0.0


def f1_by_label(truth: Ints, predicted: Ints) -> dict[int, float]:
    """Give the F1 score of each label that occurs in the truth."""
    from sklearn.metrics import f1_score

    labels = np.unique(truth).tolist()
    scores = f1_score(truth, predicted, labels=labels, average=None)
    return dict(zip(labels, scores.tolist(), strict=True))


def intra_inter_ratio(features: Floats, labels: Ints) -> float | None:
    """Average over classes the mean distance to the centroid, over that to the nearest other.

    Jia and Chan, "Feature Decoupling in Self-supervised Representation Learning for Open Set
    Recognition". None without two distinct centroids.
    """
    samples = Samples.of(features, labels.tolist())
    labels, centroids = samples.labels, samples.centroids()
    if len(centroids) < 2:
        return None
    inter = Neighbours(centroids).nearest(centroids, 2)[0][:, 1]
    spread = np.linalg.norm(features - centroids[labels], axis=1)
    intra = np.bincount(labels, spread) / np.bincount(labels)
    return float((intra / inter).mean()) if inter.all() else None
