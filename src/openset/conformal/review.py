"""Choosing the doubtful verdicts, which a person should look at.

A verdict is doubtful if its p-value lies near the false-alarm rate, or if a second class fits the
sample nearly as well as the best one. The review rate is shared out among these cases, and each
share is ranked among the calibration samples as a p-value is. So about that share of the known
samples is marked. By the union bound, the known samples that are flagged or marked are on average
no more than the false-alarm rate and the review rate together.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.conformal.calibration import Calibration

_SHARE_FOR_FLAGGED = 0.25  # of the review rate, for the samples just beyond the threshold
_MOST_OF_FLAGGED = 0.5  # of the false alarms, so that a clear unknown needs no review
_LEAST_RIVALRY = 0.25  # a second class that is less probable than this, beside the best, is none


@dataclass(frozen=True)
class ReviewBand:
    """The limits within which a verdict needs review.

    Attributes
    ----------
    low, high
        The p-values above ``low`` and up to ``high`` are near the threshold.
    strangest
        The highest novelty of any calibration sample. A sample beyond it is not doubtful.
    rivalry
        A known sample fits two classes if its rivalry exceeds this.
    """

    low: float
    high: float
    strangest: float
    rivalry: float

    @classmethod
    def of(cls, calibration: Calibration, false_alarm: float, review: float, classes: int) -> Self:
        """Share out the ``review`` rate for a model of so many ``classes``."""
        rate = calibration.expected_rate(false_alarm)
        for_flagged = min(_SHARE_FOR_FLAGGED * review, _MOST_OF_FLAGGED * rate)
        for_passed = review - for_flagged
        rivalry = math.inf
        if classes > 1 and calibration.rivalries is not None:
            for_passed /= 2
            highest_first = np.sort(calibration.rivalries)[::-1]
            if rank := math.floor(for_passed * (len(highest_first) + 1)):
                rivalry = max(float(highest_first[rank - 1]), _LEAST_RIVALRY)
        return cls(rate - for_flagged, rate + for_passed, float(calibration.scores.max()), rivalry)

    def holds(self, novelty: float, p_value: float, rivalry: float, *, is_unknown: bool) -> bool:
        """Tell whether a sample with these scores needs review."""
        near_threshold = self.low < p_value <= self.high and novelty <= self.strangest
        return near_threshold or (rivalry > self.rivalry and not is_unknown)
