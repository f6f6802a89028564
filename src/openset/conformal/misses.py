"""Choosing a threshold by the share of unknowns that it misses.

A new unknown falls under the k-th lowest of m others with probability k / (m + 1). So a threshold
under that one misses at most that share, on average, of unknowns like these.
"""

from dataclasses import dataclass

from openset.base.arrays import Floats
from openset.base.errors import OpensetError, counted
from openset.conformal.calibration import Calibration, samples_needed
from openset.conformal.ranks import Ranking

_SHOWN = (0.01, 0.02, 0.05, 0.1, 0.2)


@dataclass(frozen=True)
class OperatingPoint:
    """Each range holds the true share nine times in ten."""

    false_alarm: float
    false_alarm_range: tuple[float, float]
    missed: float
    missed_range: tuple[float, float]
    chosen: bool


def rate_for_misses(calibration: Calibration, unknown: Floats, miss_rate: float) -> float:
    """Find the lowest false-alarm rate that misses at most that share of unknowns."""
    needed = samples_needed(miss_rate)
    if len(unknown) < needed:
        raise OpensetError(
            f"a miss rate of {miss_rate:g} takes {counted(needed, 'unknown')} "
            f"to measure, and there are {len(unknown):,}; give more, or allow more misses"
        )
    least_strange_first = Ranking.of(-unknown, interpolated=False)
    to_catch = -least_strange_first.score_at(least_strange_first.allowed_rank(miss_rate))
    rank = int((calibration.scores >= to_catch).sum()) + 1
    if rank > len(calibration.scores):
        raise OpensetError(
            f"to miss only {miss_rate:g} of these unknowns, all known samples would be flagged "
            "too; allow more misses, or teach the model some of them with 'add --unknown'"
        )
    return rank / (len(calibration.scores) + 1) + calibration.removal_risk


def trade_off(calibration: Calibration, unknown: Floats, chosen: float) -> list[OperatingPoint]:
    """Measure the usual rates and the ``chosen`` one, with Clopper-Pearson ranges of misses."""
    from scipy.special import betaincinv

    points, count = [], len(unknown)
    for rate in sorted({calibration.expected_rate(each) for each in (*_SHOWN, chosen)}):
        missed = int((unknown <= calibration.threshold(rate)).sum())
        low = betaincinv(missed, count - missed + 1, 0.05) if missed else 0
        high = betaincinv(missed + 1, count - missed, 0.95) if missed < count else 1
        is_chosen = rate == calibration.expected_rate(chosen)
        points.append(
            OperatingPoint(
                rate,
                calibration.rate_range(rate),
                missed / count,
                (float(low), float(high)),
                is_chosen,
            )
        )
    return points
