"""What a fit found out about how well its model will do."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.conformal.calibration import Calibration

# Two classes are called confused if at least so many of their samples, and at least this share of
# them, were taken for the other class.
_LEAST_CONFUSED = 3
_LEAST_CONFUSED_SHARE = 0.05


class Confusion(NamedTuple):
    """A pair of classes that are often taken for each other.

    Attributes
    ----------
    labels : list of int
        The numbers of the two classes, the lower first.
    share : float
        The share of both classes' calibration samples that were taken for the other class.
    """

    labels: list[int]
    share: float


@dataclass(frozen=True)
class Rehearsal:
    """The scores from a trial in which known classes were hidden in turn, to play the unknown.

    Both arrays are empty if no class could be hidden.

    Attributes
    ----------
    known : ndarray of shape (n_known,)
        The novelty of held-out samples of the classes that were learned.
    hidden : ndarray of shape (n_hidden,)
        The novelty of samples of the classes that were hidden.

    Examples
    --------
    >>> Rehearsal(known=np.arange(19.0), hidden=np.array([5.0, 30, 40, 50])).caught(0.05)
    0.75
    """

    known: Floats = field(default_factory=lambda: np.zeros(0))
    hidden: Floats = field(default_factory=lambda: np.zeros(0))

    def caught(self, false_alarm: float) -> float | None:
        """Measure the share of the hidden samples that would have been flagged.

        Parameters
        ----------
        false_alarm : float
            The share of the known samples that may be flagged, which sets the threshold.

        Returns
        -------
        float or None
            The share, or None if the trial has no scores.
        """
        if not (len(self.known) and len(self.hidden)):
            return None
        count = len(self.known)
        pooled = Calibration(self.known, labels=np.zeros(count, int), groups=np.arange(count))
        return float(np.mean(self.hidden > pooled.threshold(false_alarm)))


@dataclass(frozen=True)
class Outlook:
    """What a fit found out about the unknowns that its model will catch, and about its mistakes.

    The field names are part of the model file's format. A model of format 1 or 2 has an empty
    outlook.

    Attributes
    ----------
    rehearsal : Rehearsal
        How the samples of hidden classes were scored.
    answers : ndarray of shape (n_calibration_samples, 2)
        For each sample, the number of its own class and of the class that it was taken for.
    own_backdrops : ndarray of int
        The numbers of the classes that the backdrop of their pictures alone tells from the rest.
    """

    rehearsal: Rehearsal = field(default_factory=Rehearsal)
    answers: Ints = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    own_backdrops: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    def confusions(self) -> list[Confusion]:
        """List the pairs of classes that are often taken for each other.

        Returns
        -------
        list of Confusion
            The pairs, with the most confused first.
        """
        labels, taken_for = self.answers.T
        sizes = np.bincount(labels, minlength=self.answers.max(initial=0) + 1)
        wrong = np.sort(self.answers[labels != taken_for], axis=1)
        pairs, counts = np.unique(wrong, axis=0, return_counts=True)
        shares = counts / sizes[pairs].sum(axis=1)
        often = np.flatnonzero((counts >= _LEAST_CONFUSED) & (shares >= _LEAST_CONFUSED_SHARE))
        confusions = (Confusion(pairs[row].tolist(), float(shares[row])) for row in often)
        return sorted(confusions, key=lambda confusion: -confusion.share)
