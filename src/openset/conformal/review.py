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

# The share of the review rate that goes to the samples just beyond the threshold.
_SHARE_FOR_FLAGGED = 0.25
# At most this share of the false alarms is marked, so that a clear unknown needs no review.
_MOST_OF_FLAGGED = 0.5
# A second class is no rival unless it has more than this share of the best class's probability.
_LEAST_RIVALRY = 0.25


@dataclass(frozen=True)
class ReviewBand:
    """The limits within which a verdict needs review.

    Attributes
    ----------
    low : float
        A flagged sample is near the threshold if its p-value is above this.
    high : float
        A sample that passes is near the threshold if its p-value is at most this.
    strangest : float
        The highest novelty of any calibration sample. A sample beyond it is not near the threshold,
        whatever its p-value.
    rivalry : float
        A known sample fits two classes if its rivalry exceeds this. It is infinite if no sample is
        to be marked for that reason.
    """

    low: float
    high: float
    strangest: float
    rivalry: float

    @classmethod
    def of(cls, calibration: Calibration, false_alarm: float, review: float, classes: int) -> Self:
        """Set the limits so that about a given share of the known samples is marked.

        Parameters
        ----------
        calibration : Calibration
            The known samples' scores and rivalries.
        false_alarm : float
            The false-alarm rate that the verdicts are made at.
        review : float
            The share of known samples that may be marked for review.
        classes : int
            The number of classes that the model has. With one, no sample has a rival class.

        Returns
        -------
        ReviewBand
            The limits around that false-alarm rate.
        """
        rate = calibration.expected_rate(false_alarm)
        for_flagged = min(_SHARE_FOR_FLAGGED * review, _MOST_OF_FLAGGED * rate)
        for_passed = review - for_flagged
        rivalry = math.inf
        if classes > 1 and calibration.rivalries is not None:
            # Half goes to the samples just under the threshold, and half to those with a rival.
            for_passed /= 2
            highest_first = np.sort(calibration.rivalries)[::-1]
            rank = math.floor(for_passed * (len(highest_first) + 1))
            if rank:
                rivalry = max(float(highest_first[rank - 1]), _LEAST_RIVALRY)
        return cls(
            low=rate - for_flagged,
            high=rate + for_passed,
            strangest=float(calibration.scores.max()),
            rivalry=rivalry,
        )

    def is_doubtful(
        self, novelty: float, p_value: float, rivalry: float, *, is_unknown: bool
    ) -> bool:
        """Tell whether one sample's verdict needs review.

        Parameters
        ----------
        novelty : float
            The sample's novelty score.
        p_value : float
            The p-value of that score.
        rivalry : float
            The sample's second highest class probability, as a share of its highest.
        is_unknown : bool
            Whether the sample was flagged, in which case a rival class does not matter.

        Returns
        -------
        bool
            True if the sample is near the threshold, or is known and fits two classes.
        """
        near_threshold = self.low < p_value <= self.high and novelty <= self.strangest
        return near_threshold or (rivalry > self.rivalry and not is_unknown)
