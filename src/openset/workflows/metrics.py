"""Measures of how well scores and verdicts match the truth. Unknown samples are the positives."""

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.samples.table import Samples
from openset.scorers.numerics.neighbours import Neighbours


class Roc:
    """The ROC curve: the share of unknown samples caught, against that of known samples flagged.

    Samples with equal scores cross the threshold together.

    Parameters
    ----------
    known : ndarray of shape (n_known,)
        The novelty scores of the known samples.
    unknown : ndarray of shape (n_unknown,)
        The novelty scores of the unknown samples.
    weights : ndarray of shape (n_known + n_unknown,), optional
        The weight of each sample, with the known ones first. By default all count alike.

    Attributes
    ----------
    false_positives : ndarray of shape (n_thresholds,)
        The share of known samples flagged at each threshold, rising from 0 to 1.
    recall : ndarray of shape (n_thresholds,)
        The share of unknown samples caught at each threshold.

    Examples
    --------
    >>> Roc(known=np.array([1.0, 3.0]), unknown=np.array([2.0, 4.0])).area()
    0.75
    """

    def __init__(self, known: Floats, unknown: Floats, weights: Floats | None = None) -> None:
        from sklearn.metrics import roc_curve

        truth = np.repeat([0, 1], [len(known), len(unknown)])
        scores = np.append(known, unknown)
        self.false_positives, self.recall, _ = roc_curve(
            truth, scores, sample_weight=weights, drop_intermediate=False
        )

    def area(self, up_to: float = 1.0) -> float:
        """Measure the area under the curve, which is the AUROC, or under its first part.

        Parameters
        ----------
        up_to : float, default=1.0
            The false-positive rate at which the area ends.

        Returns
        -------
        float
            The area. It is not rescaled, so it is at most ``up_to``.
        """
        x = self.false_positives
        y = self.recall
        end = int(np.searchsorted(x, up_to))
        recall_at_end = np.interp(up_to, x[end - 1 : end + 1], y[end - 1 : end + 1])
        return float(np.trapezoid(np.append(y[:end], recall_at_end), np.append(x[:end], up_to)))

    def false_positives_at(self, recall: float) -> float:
        """Find how many false alarms it takes to catch a share of the unknown samples.

        Parameters
        ----------
        recall : float
            The share of unknown samples to catch.

        Returns
        -------
        float
            The lowest share of known samples flagged by a threshold that catches so many.
        """
        return float(self.false_positives[np.searchsorted(self.recall, recall)])

    def equal_error_rate(self) -> float:
        """Find the point on the curve at which false alarms and misses are equally common.

        Returns
        -------
        float
            The share of known samples flagged there, which is also that of unknown samples missed.
        """
        # The misses are 1 - recall, so the two are equal where this sum is 1.
        return float(np.interp(1, self.false_positives + self.recall, self.false_positives))


def oscr(known: Floats, correct: Mask, unknown: Floats) -> float:
    """Measure the open-set classification rate (OSCR).

    It is the area under the curve of known samples that are accepted and rightly named, against
    unknown samples that are accepted.

    Parameters
    ----------
    known : ndarray of shape (n_known,)
        The novelty scores of the known samples.
    correct : ndarray of bool of shape (n_known,)
        Whether each known sample's closest class is the right one.
    unknown : ndarray of shape (n_unknown,)
        The novelty scores of the unknown samples.

    Returns
    -------
    float
        The area, from 0 up to the closed-set accuracy.
    """
    if not correct.any():
        return 0.0
    return Roc(known[correct], unknown).area() * float(correct.mean())


def f1_by_label(truth: Ints, predicted: Ints) -> dict[int, float]:
    """Measure the F1 score of each label that occurs in the truth.

    Parameters
    ----------
    truth : ndarray of shape (n_samples,)
        Each sample's true label, as a number.
    predicted : ndarray of shape (n_samples,)
        The label that it was given.

    Returns
    -------
    dict of int to float
        The harmonic mean of precision and recall, by label.
    """
    from sklearn.metrics import f1_score

    labels = np.unique(truth).tolist()
    scores = f1_score(truth, predicted, labels=labels, average=None)
    return dict(zip(labels, scores.tolist(), strict=True))


def intra_inter_ratio(features: Floats, labels: Ints) -> float | None:
    """Measure how tight the classes are, compared with the distances between them (IIR).

    For each class, the mean distance from its samples to its centroid is divided by the distance
    from that centroid to the nearest other one. See Jia and Chan, "Feature Decoupling in
    Self-supervised Representation Learning for Open Set Recognition".

    Parameters
    ----------
    features : ndarray of shape (n_samples, n_features)
        The samples' embeddings.
    labels : ndarray of shape (n_samples,)
        The number of each sample's class.

    Returns
    -------
    float or None
        The mean of that ratio over the classes, where lower is tighter. It is None if there is only
        one class, or if two centroids coincide.
    """
    samples = Samples.of(features, labels.tolist())
    labels = samples.labels  # numbered from 0 with no gaps
    centroids = samples.centroids()
    if len(centroids) < 2:
        return None
    distances, _ = Neighbours(centroids).nearest(centroids, 2)
    inter = distances[:, 1]  # a centroid's nearest neighbour is itself
    spread = np.linalg.norm(features - centroids[labels], axis=1)
    intra = np.bincount(labels, spread) / np.bincount(labels)
    return float((intra / inter).mean()) if inter.all() else None
