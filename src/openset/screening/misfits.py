"""Listing the outliers and the wrong labels of a sample table together, the clearest first."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.samples.table import Samples
from openset.screening.labels import find_wrong_labels
from openset.screening.outliers import LEAST_JUDGED, find_outliers


@dataclass(frozen=True)
class Misfit:
    """A sample that is an outlier, or that seems to have the wrong label.

    Attributes
    ----------
    row : int
        The sample's place in the table.
    issue : {"outlier", "label"}
        Which of the two faults it has.
    score : float
        How clear the fault is, as a multiple of the limit. It is over 1.
    related : int
        For an outlier, the nearest row in another group. For a wrong label, the likelier class.
    """

    row: int
    issue: Literal["outlier", "label"]
    score: float
    related: int


def can_judge(samples: Samples) -> bool:
    """Tell whether there are enough independent samples to say what is usual.

    Parameters
    ----------
    samples : Samples
        Samples whose groups have been numbered.

    Returns
    -------
    bool
        True if they have at least ``LEAST_JUDGED`` groups.
    """
    return len(np.unique(samples.groups)) >= LEAST_JUDGED


def find_misfits(samples: Samples) -> list[Misfit]:
    """List the outliers and the wrong labels. An outlier's label is never doubted as well.

    Parameters
    ----------
    samples : Samples
        Encoded samples with their classes and groups.

    Returns
    -------
    list of Misfit
        The outliers and then the wrong labels, the clearest of each first. The list is empty if
        there are too few samples to judge.
    """
    if not can_judge(samples):
        return []
    rng = np.random.default_rng(0)
    outliers = find_outliers(samples, rng)
    labels = find_wrong_labels(samples, rng)
    label_scores = np.where(outliers.scores > 1, 0, labels.scores)  # an outlier has no right class
    return [
        *_over_limit("outlier", outliers.scores, outliers.nearest),
        *_over_limit("label", label_scores, labels.likelier),
    ]


def _over_limit(issue: Literal["outlier", "label"], scores: Floats, related: Ints) -> list[Misfit]:
    """Make a ``Misfit`` of each row whose score is over 1, the highest first."""
    rows = np.argsort(-scores, kind="stable")[: (scores > 1).sum()].tolist()
    return [Misfit(row, issue, float(scores[row]), int(related[row])) for row in rows]
