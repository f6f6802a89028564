"""The outliers and the wrong labels of a table, as ``fit``, ``audit`` and the app all list them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.samples.table import Samples
from openset.screening.labels import find_wrong_labels
from openset.screening.outliers import LEAST_JUDGED, find_outliers


@dataclass(frozen=True)
class Misfit:
    """One row that does not fit, with a score that is over 1.

    ``related`` is the nearest row for an outlier, and the likelier class for a wrong label.
    """

    row: int
    issue: Literal["outlier", "label"]
    score: float
    related: int


def can_judge(samples: Samples) -> bool:
    """Tell whether there are enough independent samples to say what is usual."""
    return len(np.unique(samples.groups)) >= LEAST_JUDGED


def find_misfits(samples: Samples) -> list[Misfit]:
    """List the outliers and then the wrong labels, the clearest of each first."""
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
    rows = np.argsort(-scores, kind="stable")[: (scores > 1).sum()].tolist()
    return [Misfit(row, issue, float(scores[row]), int(related[row])) for row in rows]
