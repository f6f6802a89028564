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
ENOUGH_FOR_TAIL = samples_needed(0.05)

# The k of the formula.
_POWER = 0.2
_SECONDS_AN_HOUR = 3600
# With fewer than enough samples, each missing one is replaced by a made-up score in the tail. Its
# excess over the median is this share of the median, as is usual for pictures. The scores of
# changed views vary less than those of plain pictures.
_USUAL_EXCESS = 0.16
_USUAL_EXCESS_OF_VIEWS = 0.08
# However many false alarms are allowed, an alarm takes at least this much evidence.
_LEAST_NEEDED = math.log(2)
# The total excess that is used in place of 0, where no score exceeds the median.
_NO_SPREAD = 1e-12


@dataclass(frozen=True)
class Evidence:
    """The rule for how much evidence a frame adds, and how much of it raises an alarm.

    It holds no running sum. Whoever watches the stream keeps that.

    Attributes
    ----------
    median : float
        The median calibration score, where the fitted tail starts.
    tail_samples : float
        The number of scores that the tail rests on, which is m in the module's formula.
    total_excess : float
        The sum of those scores' excess over the median, which is T in the formula.
    needed : float
        The evidence that raises an alarm.

    Examples
    --------
    >>> scores = np.linspace(1, 2, 41)
    >>> calibration = Calibration(scores, labels=np.zeros(41, int), groups=np.arange(41))
    >>> evidence = Evidence.of(calibration, alarms_an_hour=10)
    >>> evidence.gain_from_frame(1.2, seconds=1) < 0  # an ordinary frame lowers the evidence
    True
    >>> evidence.gain_from_frame(6.0, seconds=1) > evidence.needed
    True
    """

    median: float
    tail_samples: float
    total_excess: float
    needed: float

    @classmethod
    def of(
        cls, calibration: Calibration, alarms_an_hour: float, *, augmented: bool = False
    ) -> Self:
        """Fit an exponential tail to a model's calibration scores.

        Parameters
        ----------
        calibration : Calibration
            The known samples' scores, among which each group counts as one sample.
        alarms_an_hour : float
            The number of false alarms an hour that is allowed, above 0.
        augmented : bool, default=False
            Whether the scores are those of changed views of the pictures, which vary less. It
            matters only where the samples are too few to fit the tail by themselves.

        Returns
        -------
        Evidence
            The fitted tail, and the evidence that an alarm takes.
        """
        median = float(np.median(calibration.scores))
        count = calibration.group_count
        measured_excess = count * float((calibration.scores - median).clip(0).mean())
        lacking = max(0, ENOUGH_FOR_TAIL - count)
        usual_excess = abs(median) * (_USUAL_EXCESS_OF_VIEWS if augmented else _USUAL_EXCESS)
        total_excess = measured_excess + lacking * usual_excess
        # The tail holds the half of the samples that lie above the median, and the made-up scores.
        return cls(
            median=median,
            tail_samples=(count - 1) / 2 + lacking,
            total_excess=total_excess or _NO_SPREAD,
            needed=max(_LEAST_NEEDED, math.log(_SECONDS_AN_HOUR * _POWER / alarms_an_hour)),
        )

    def surprise(self, novelty: float) -> float:
        """Measure how unlikely a frame's novelty is for a known sample.

        Parameters
        ----------
        novelty : float
            The frame's score.

        Returns
        -------
        float
            -log p, where p comes from the fitted tail. At or under the median, p is taken to be 1.
        """
        if novelty <= self.median:
            return 0.0
        excess = (novelty - self.median) / self.total_excess
        return math.log(2) + self.tail_samples * math.log1p(excess)

    def gain_from_frame(self, novelty: float, seconds: float) -> float:
        """Compute the evidence that one frame adds.

        Parameters
        ----------
        novelty : float
            The frame's score.
        seconds : float
            How long the frame lasted. At most one second counts, since a frame is only one
            observation.

        Returns
        -------
        float
            The change in the evidence, which is negative for an ordinary frame.
        """
        return min(seconds, 1) * (math.log(_POWER) + (1 - _POWER) * self.surprise(novelty))


def confirmable_rate(calibration: Calibration) -> float:
    """Find the fewest false alarms an hour that can be promised without trusting the fitted tail.

    Parameters
    ----------
    calibration : Calibration
        The known samples' scores, among which each group counts as one sample.

    Returns
    -------
    float
        How often in an hour a known picture would be stranger than all of those samples, if an
        independent one came each second.
    """
    return _SECONDS_AN_HOUR / (calibration.group_count + 1)
