"""Making samples stranger where they resemble the user's examples of the unknown.

A kernel ridge regression tells the examples from the known samples by their embeddings, and its
output is added to the novelty. Faulty parts differ too little from good ones for that, so
``patches/taught_faults.py`` learns from their patches instead.

The novelty is also raised in a narrow peak around each example, so that the example itself is
called unknown wherever it lies.
"""

import numpy as np

from openset.base.arrays import Floats
from openset.samples.splits import representatives, subsample
from openset.samples.table import Samples
from openset.scorers.adjustments.wrappers import Counterexamples
from openset.scorers.numerics.neighbours import Neighbours
from openset.scorers.numerics.ridge import (
    CONTRAST_WIDTH,
    MOST_POINTS,
    KernelRidge,
    trust_in_contrast,
)
from openset.scorers.scorer import Scorer

# The regression's target at an example, in standard deviations of the known samples' novelty.
_STRENGTH = 12
# The regression's penalty.
_RIDGE = 0.1
# This quantile of the known samples' novelty stands in for the threshold.
_THRESHOLD_QUANTILE = 0.95
# The regression may raise that threshold by as much as it raises an example that it has not seen,
# plus this many standard deviations.
_FREE_RISE = 0.1
# These shares of the full strength are tried in turn, until one keeps to that limit.
_SHARES_TRIED = 0.7 ** np.arange(12)
# With so many samples in a class, the examples get half of their full weight.
_HALF_TRUSTED = 10
# The radius of the peaks, as a share of the least distance between an example and a known sample.
_PEAK_RADIUS = 0.25
# With very few features the radius is smaller still, so that a peak fills at most this share of the
# ball that reaches the nearest known sample.
_PEAK_VOLUME = 0.01
# A peak ends where it has fallen to this share of its height.
_PEAK_FOOT = 1e-3
# An example this near to a known sample, as a share of its length, is the same to the scorer.
_ROUNDING = 1e-6
# This keeps a peak's bandwidth from being zero.
_TINY = 1e-30
# At most this many of the regression's points are examples, and the rest are known samples.
_MOST_EXAMPLES = MOST_POINTS // 4


def with_examples(
    scorer: Scorer,
    known: Samples,
    unknown: Samples,
    known_novelty: Floats,
    rng: np.random.Generator,
) -> Scorer:
    """Wrap a scorer so that it finds samples stranger if they resemble examples of the unknown.

    Parameters
    ----------
    scorer : Scorer
        The fitted scorer to wrap.
    known : Samples
        The rows that it was fitted on.
    unknown : Samples
        At least one example of the unknown.
    known_novelty : ndarray of shape (n_known,)
        Each known row's novelty when it is held out, which sets the scale of what is added.
    rng : numpy.random.Generator
        The source of the draws, if there are more rows than the regression can take.

    Returns
    -------
    Scorer
        The wrapped scorer, or the same one if even a weak regression would raise the threshold by
        more than it helps.
    """
    trust = trust_in_contrast(known.labels, _HALF_TRUSTED)
    return _with_regression(scorer, known, unknown, known_novelty, _STRENGTH * trust, rng)


def with_peaks(scorer: Scorer, known: Samples, unknown: Samples, scores: Floats) -> Scorer:
    """Wrap a scorer so that each example of the unknown scores above every calibration sample.

    Each example gets a peak of novelty that is too narrow to reach any known row. The peaks change
    no calibration score, so they may be added after calibrating. They hardly add false alarms
    either: a new known sample comes nearer to an example than all n others did only once in n + 1,
    and the peaks fill a small part of that room.

    Parameters
    ----------
    scorer : Scorer
        The fitted scorer to wrap.
    known : Samples
        The known rows, both those that trained and those that calibrated.
    unknown : Samples
        The examples of the unknown. The table may be empty.
    scores : ndarray of shape (n_calibration,)
        The calibration scores, which the peaks must rise above.

    Returns
    -------
    Scorer
        The wrapped scorer, or the same one if no example differs from every known row.
    """
    if not len(unknown):
        return scorer
    examples = _draw_at_most(MOST_POINTS, unknown, np.random.default_rng(0))
    to_nearest_known, _ = Neighbours(known.embeddings).nearest(examples.embeddings)
    distances = to_nearest_known[:, 0]
    distinct = distances > _ROUNDING * np.linalg.norm(examples.embeddings, axis=1)
    if not distinct.any():  # to the scorer they are known samples
        return scorer
    examples = examples[distinct]
    peaks = examples.embeddings
    radius_share = min(_PEAK_RADIUS, _PEAK_VOLUME ** (1 / peaks.shape[1]))
    radius = distances[distinct].min() * radius_share
    lowest = min(0, scores.min(), scorer.score_outputs(examples.outputs).novelty.min())
    # A peak must lift even the lowest-scoring example well above every calibration score.
    height = 2 * (scores.max() - lowest) or 1.0
    # One more Gaussian, flat and negative, cuts off the peaks' tails. They would otherwise add a
    # little to every score, and so break ties with the calibration scores.
    return Counterexamples(
        scorer,
        points=np.concatenate([peaks, peaks[:1]]),
        weights=np.append(np.full(len(peaks), height), -_PEAK_FOOT * height),
        bandwidths=np.append(np.full(len(peaks), radius**2 + _TINY), np.finfo(float).max),
    )


def _with_regression(
    scorer: Scorer,
    known: Samples,
    unknown: Samples,
    known_novelty: Floats,
    most_strength: float,
    rng: np.random.Generator,
) -> Scorer:
    """Add the regression, as strongly as it can be added without letting other unknowns pass.

    An example that lies among the known samples raises their novelty too, and the threshold with
    it. That is allowed only as far as the regression also raises an example that it has left out.
    """
    examples = _draw_at_most(_MOST_EXAMPLES, unknown, rng).embeddings
    rows = representatives(known, rng, MOST_POINTS - len(examples))
    points = np.concatenate([known.embeddings[rows], examples])
    is_example = np.arange(len(points)) >= len(rows)
    targets = most_strength * known_novelty.std() * is_example[:, None]
    regression = KernelRidge(points, known.groups[rows], _RIDGE, CONTRAST_WIDTH)
    lifts = regression.leave_one_out(targets)[:, 0].clip(0)
    threshold = np.quantile(known_novelty[rows], _THRESHOLD_QUANTILE)
    benefit = np.median(lifts[is_example])
    for share in _SHARES_TRIED:
        lifted = np.quantile(known_novelty[rows] + share * lifts[~is_example], _THRESHOLD_QUANTILE)
        if lifted - threshold <= _FREE_RISE * known_novelty.std() + share * benefit:
            weights = share * regression.weights(targets)[:, 0]
            bandwidths = np.full(len(points), regression.bandwidth)
            return Counterexamples(scorer, points, weights, bandwidths)
    return scorer


def _draw_at_most(count: int, examples: Samples, rng: np.random.Generator) -> Samples:
    """Draw up to ``count`` rows at random, whatever their labels."""
    return examples[subsample(np.zeros(len(examples), int), rng, count)]
