"""Weighing a stream's novelty over time, for a rate of false alarms an hour.

This is a conformal test martingale (Vovk's power martingale) in Page's cumulative sum. A frame with
the p-value p that lasts t seconds changes the evidence to

    S = max(0, S + t log(k p^(k - 1))),   and the alarm is raised at   S >= log(3600 k / R)

with k = 0.2. That gives at most R false alarms an hour if the p-values of different seconds are
independent and uniform.

Ranks cannot tell a stranger from a pose that is only a little odd, since both outrank every
calibration score. So p comes from an exponential tail, fitted to the m scores above their median.
With T their summed excess, a new excess of y has the p-value (1 + y / T)^-m / 2. That is the exact
chance for such a tail, and it allows for how little a few scores say about its scale.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.conformal.calibration import Calibration, samples_needed

# The rate of false alarms that is aimed for by default.
ALARMS_AN_HOUR = 10.0
# From so many independent calibration samples, the tail is fitted to them alone.
ENOUGH = samples_needed(0.05)

_POWER = 0.2
# Each sample short of enough is replaced by one whose excess is this share of the median score,
# as is usual for pictures. The scores of changed views vary less than those of plain pictures.
_USUAL_EXCESS = 0.16
_USUAL_EXCESS_OF_VIEWS = 0.08
# However many false alarms are allowed, an alarm takes at least this much evidence.
_LEAST_NEEDED = math.log(2)
_NO_SPREAD = 1e-12


@dataclass(frozen=True)
class Evidence:
    """It says what a second of some novelty is worth, and how much raises an alarm.

    Attributes
    ----------
    median, tail_samples, total_excess
        The fitted tail: where it starts, and m and T of the formula.
    needed
        The evidence that raises an alarm.
    """

    median: float
    tail_samples: float
    total_excess: float
    needed: float

    @classmethod
    def of(
        cls, calibration: Calibration, alarms_an_hour: float, *, augmented: bool = False
    ) -> Self:
        """Fit the tail to a calibration, in which each group counts as one sample."""
        median = float(np.median(calibration.scores))
        count = calibration.independent
        measured_excess = count * float((calibration.scores - median).clip(0).mean())
        lacking = max(0, ENOUGH - count)
        usual_excess = abs(median) * (_USUAL_EXCESS_OF_VIEWS if augmented else _USUAL_EXCESS)
        return cls(
            median=median,
            tail_samples=(count - 1) / 2 + lacking,
            total_excess=measured_excess + lacking * usual_excess or _NO_SPREAD,
            needed=max(_LEAST_NEEDED, math.log(3600 * _POWER / alarms_an_hour)),
        )

    def surprise(self, novelty: float) -> float:
        """Give -log p for a frame. At or under the median, p is taken to be 1."""
        if novelty <= self.median:
            return 0.0
        excess = (novelty - self.median) / self.total_excess
        return math.log(2) + self.tail_samples * math.log1p(excess)

    def gained(self, novelty: float, seconds: float) -> float:
        """Give the evidence that a frame adds. However long it lasted, it is only one look."""
        return min(seconds, 1) * (math.log(_POWER) + (1 - _POWER) * self.surprise(novelty))


def confirmable_rate(calibration: Calibration) -> float:
    """Give the fewest false alarms an hour that the samples vouch for without the fitted tail.

    That is how often a new picture each second is stranger than all of them.
    """
    return 3600 / (calibration.independent + 1)
