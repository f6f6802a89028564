"""Weighing a stream's novelty over time, for a rate of false alarms an hour.

Page's cumulative sum. With z the novelty in standard deviations above the calibration's mean, a
frame that lasts t seconds changes the evidence to

    S = max(0, S + t g (z - 1.5)),   and the alarm is raised at   S >= log(3600 / alarms an hour)

The gain g is 3, the log likelihood ratio of a normal score that has moved by three deviations. It
is lowered until the mean of exp(g (z - 1.5)) over the calibration scores is at most one, which
allows for a long tail. False alarms are then at least exp(S) seconds apart on average (Lorden),
if the picture of one second is independent of the last, and like a calibration sample.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.conformal.calibration import Calibration, samples_needed

ALARMS_AN_HOUR = 10.0  # by default
ENOUGH = samples_needed(0.05)  # independent calibration samples, from which their tail is trusted

_BREAK_EVEN, _GAIN = 1.5, 3.0
_NO_SPREAD = 1e-12
# The deviation of fewer scores is mostly chance, so it leans on a usual share of their mean, which
# counts for so many samples. The scores of changed views vary less than those of plain samples.
_USUAL_SHARE, _SHARE_OF_CHANGED, _PRIOR_SAMPLES = 0.18, 0.08, 30


@dataclass(frozen=True)
class Evidence:
    """It says what a second of some novelty is worth, and how much raises an alarm."""

    break_even: float  # the novelty that is worth nothing
    slope: float
    needed: float

    @classmethod
    def of(
        cls,
        calibration: Calibration,
        alarms_an_hour: float,
        false_alarm: float,
        *,
        augmented: bool = False,
    ) -> Self:
        """Where the threshold for ``false_alarm`` can be trusted, nothing under it counts."""
        scores, count = calibration.scores, calibration.independent
        mean, needed = float(scores.mean()), math.log(3600 / alarms_an_hour)
        if count < ENOUGH:
            usual = mean * (_SHARE_OF_CHANGED if augmented else _USUAL_SHARE)
            squares = count * scores.var() + _PRIOR_SAMPLES * usual**2
            deviation = math.sqrt(squares / (count - 1 + _PRIOR_SAMPLES)) or _NO_SPREAD
            return cls(mean + _BREAK_EVEN * deviation, _GAIN / deviation, needed)
        deviation = float(scores.std()) or _NO_SPREAD
        break_even, slope = mean + _BREAK_EVEN * deviation, _GAIN / deviation
        while np.logaddexp.reduce(slope * (scores - break_even)) > math.log(len(scores)) + 1e-9:
            slope *= 0.95
        return cls(max(break_even, calibration.threshold(false_alarm)), slope, needed)

    def worth(self, novelty: float, seconds: float) -> float:
        """Give what a frame adds. However long it lasted, it is one look at the scene."""
        return min(seconds, 1) * self.slope * (novelty - self.break_even)
