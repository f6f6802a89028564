"""Choosing a threshold by the share of unknowns that it misses.

A new unknown scores under the k-th lowest of m other unknowns with probability k / (m + 1). So a
threshold just under that score misses at most that share, on average, of unknowns of the same
kinds.
"""

from dataclasses import dataclass

from openset.base.arrays import Floats
from openset.base.errors import OpensetError, counted
from openset.conformal.calibration import RANGE_QUANTILES, Calibration, samples_needed
from openset.conformal.ranks import Ranking

# The false-alarm rates that the trade-off is always shown for.
_USUAL_RATES = (0.01, 0.02, 0.05, 0.1, 0.2)


@dataclass(frozen=True)
class OperatingPoint:
    """The two kinds of error at one threshold.

    Attributes
    ----------
    false_alarm : float
        The share of known samples that is expected to be flagged.
    false_alarm_range : tuple of (float, float)
        The range that holds the true share of false alarms nine times in ten.
    missed : float
        The share of the given unknowns that pass as known.
    missed_range : tuple of (float, float)
        The Clopper-Pearson range that holds the true share of misses nine times in ten.
    chosen : bool
        Whether this is the threshold in use.
    """

    false_alarm: float
    false_alarm_range: tuple[float, float]
    missed: float
    missed_range: tuple[float, float]
    chosen: bool


def rate_for_misses(calibration: Calibration, unknown: Floats, miss_rate: float) -> float:
    """Find the lowest false-alarm rate that misses at most a given share of unknowns.

    Parameters
    ----------
    calibration : Calibration
        The known samples' scores.
    unknown : ndarray of shape (n_unknown,)
        The novelty of unknown samples that the model has not learned from.
    miss_rate : float
        The share of unknowns that may pass as known, above 0 and under 1.

    Returns
    -------
    float
        The false-alarm rate to ask for.

    Raises
    ------
    OpensetError
        If the unknowns are too few to measure so low a miss rate, or if every known sample would
        have to be flagged to keep it.
    """
    needed = samples_needed(miss_rate)
    if len(unknown) < needed:
        raise OpensetError(
            f"a miss rate of {miss_rate:g} takes {counted(needed, 'unknown')} "
            f"to measure, and there are {len(unknown):,}; give more, or allow more misses"
        )
    # A miss is an unknown with a low score, so the scores are negated to rank those first.
    least_strange_first = Ranking.of(-unknown, interpolated=False)
    lowest_to_catch = -least_strange_first.score_at(least_strange_first.allowed_rank(miss_rate))
    # That unknown's whole rank among the known samples is the last that must be flagged.
    rank = int((calibration.scores >= lowest_to_catch).sum()) + 1
    if rank > len(calibration.scores):
        raise OpensetError(
            f"to miss only {miss_rate:g} of these unknowns, all known samples would be flagged "
            "too; allow more misses, or teach the model some of them with 'add --unknown'"
        )
    return rank / (len(calibration.scores) + 1) + calibration.removal_risk


def trade_off(calibration: Calibration, unknown: Floats, chosen: float) -> list[OperatingPoint]:
    """Measure how many unknowns are missed at each of several false-alarm rates.

    Parameters
    ----------
    calibration : Calibration
        The known samples' scores, which turn each rate into a threshold for all classes.
    unknown : ndarray of shape (n_unknown,)
        The novelty of at least one unknown sample that the model has not learned from.
    chosen : float
        The false-alarm rate in use, which is measured beside 1%, 2%, 5%, 10% and 20%.

    Returns
    -------
    list of OperatingPoint
        One for each rate, from the lowest up. Rates that the calibration samples are too few to
        tell apart share one point.
    """
    rates = {calibration.expected_rate(rate) for rate in (*_USUAL_RATES, chosen)}
    points = []
    for rate in sorted(rates):
        missed = int((unknown <= calibration.threshold(rate)).sum())
        points.append(
            OperatingPoint(
                false_alarm=rate,
                false_alarm_range=calibration.rate_range(rate),
                missed=missed / len(unknown),
                missed_range=_clopper_pearson_range(missed, len(unknown)),
                chosen=rate == calibration.expected_rate(chosen),
            )
        )
    return points


def _clopper_pearson_range(missed: int, count: int) -> tuple[float, float]:
    """Find the exact 90% confidence interval of a share, from ``missed`` cases in ``count``."""
    from scipy.special import betaincinv

    low_quantile, high_quantile = RANGE_QUANTILES
    low = betaincinv(missed, count - missed + 1, low_quantile) if missed else 0
    high = betaincinv(missed + 1, count - missed, high_quantile) if missed < count else 1
    return float(low), float(high)
