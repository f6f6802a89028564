"""What a fit found out about how well its model will do."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.conformal.calibration import Calibration

# Two classes are called confused if so many of their samples, and this share, swap between them.
_LEAST_CONFUSED = 3
_LEAST_CONFUSED_SHARE = 0.05


class Confusion(NamedTuple):
    """Two classes by their numbers, and the share of their samples taken for the other one."""

    labels: list[int]
    share: float


@dataclass(frozen=True)
class Rehearsal:
    """The novelty of held-out known samples, and of samples whose classes were hidden."""

    known: Floats = field(default_factory=lambda: np.zeros(0))
    hidden: Floats = field(default_factory=lambda: np.zeros(0))

    def caught(self, false_alarm: float) -> float | None:
        """Give the share of hidden samples that this rate catches, or None if none were hidden."""
        if not (len(self.known) and len(self.hidden)):
            return None
        count = len(self.known)
        pooled = Calibration(self.known, labels=np.zeros(count, int), groups=np.arange(count))
        return float(np.mean(self.hidden > pooled.threshold(false_alarm)))


@dataclass(frozen=True)
class Outlook:
    """The field names are part of the model file's format. An older model's outlook is empty.

    Attributes
    ----------
    rehearsal
        How samples of hidden classes were scored.
    answers
        A row for each calibration sample: its own class, and the class that it was taken for.
    own_backdrops
        The classes that the backdrop of their pictures alone tells from the others.
    """

    rehearsal: Rehearsal = field(default_factory=Rehearsal)
    answers: Ints = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    own_backdrops: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    def confusions(self) -> list[Confusion]:
        """List the pairs of classes that are often taken for each other, the worst first."""
        labels, taken_for = self.answers.T
        sizes = np.bincount(labels, minlength=self.answers.max(initial=0) + 1)
        wrong = np.sort(self.answers[labels != taken_for], axis=1)
        pairs, counts = np.unique(wrong, axis=0, return_counts=True)
        shares = counts / sizes[pairs].sum(axis=1)
        often = np.flatnonzero((counts >= _LEAST_CONFUSED) & (shares >= _LEAST_CONFUSED_SHARE))
        found = (Confusion(pairs[row].tolist(), float(shares[row])) for row in often)
        return sorted(found, key=lambda each: -each.share)
