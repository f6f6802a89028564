"""Making samples stranger where they resemble the user's examples of the unknown.

A kernel ridge regression tells the examples from the known samples, and its output is added to the
novelty. Faulty parts differ too little from good ones for that, so they teach by their patches.

Each example also gets a narrow peak of its own, so that it is unknown wherever it lies.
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
_RIDGE = 0.1
# The regression may lift this quantile of the known samples' novelty, where the threshold usually
# lies, by so many standard deviations more than it lifts an unknown that it has not seen.
_THRESHOLD_QUANTILE = 0.95
_FREE_RISE = 0.1
# These shares of the full strength are tried in turn, until one keeps to that.
_SHARES_TRIED = 0.7 ** np.arange(12)
# With so many samples in a class, the examples get half of their full weight.
_HALF_TRUSTED = 10
# The radius of the peaks, as a share of the least distance between an example and a known sample.
_PEAK_RADIUS = 0.25
# With very few columns it is smaller still, so that its ball has at most this share of the volume.
_PEAK_VOLUME = 0.01
# A peak ends where it has fallen to this share of its height.
_PEAK_FOOT = 1e-3
# An example this near to a known sample, as a share of its length, is the same to the scorer.
_ROUNDING = 1e-6
_TINY = 1e-30


def with_examples(
    scorer: Scorer,
    known: Samples,
    unknown: Samples,
    usual: Floats,
    rng: np.random.Generator,
) -> Scorer:
    """Wrap a scorer so that it finds samples like the ``unknown`` examples stranger.

    ``known`` has the rows that the scorer was fitted on. ``usual`` is the novelty of such rows when
    they are held out, which sets the scale of what is added.
    """
    trust = trust_in_contrast(known.labels, _HALF_TRUSTED)
    return _with_regression(scorer, known, unknown, usual, _STRENGTH * trust, rng)


def with_peaks(scorer: Scorer, known: Samples, unknown: Samples, scores: Floats) -> Scorer:
    """Lift each example above all the calibration ``scores``, by a peak that reaches no known row.

    The peaks change no calibration score, so they may be added after calibrating. A new known
    sample comes nearer to an example than all the others did only once in n + 1, and the peaks
    fill a small part of that room.
    """
    if not len(unknown):
        return scorer
    examples = _at_most(MOST_POINTS, unknown, np.random.default_rng(0))
    distances = Neighbours(known.embeddings).nearest(examples.embeddings)[0][:, 0]
    distinct = distances > _ROUNDING * np.linalg.norm(examples.embeddings, axis=1)
    if not distinct.any():  # to the scorer they are known samples
        return scorer
    examples = examples[distinct]
    peaks = examples.embeddings
    radius = distances[distinct].min() * min(_PEAK_RADIUS, _PEAK_VOLUME ** (1 / peaks.shape[1]))
    lowest = min(0, scores.min(), scorer.score_outputs(examples.outputs).novelty.min())
    height = 2 * (scores.max() - lowest) or 1.0
    # One more Gaussian, flat and negative, cuts off the peaks' tails, which would break ties.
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
    usual: Floats,
    most_strength: float,
    rng: np.random.Generator,
) -> Scorer:
    """Add the regression, as strongly as it can be without letting other unknowns pass.

    An example that lies among the known samples lifts them too, and the threshold with them. That
    is worth it only as far as each example is also lifted by the others.
    """
    examples = _at_most(MOST_POINTS // 4, unknown, rng).embeddings
    rows = representatives(known, rng, MOST_POINTS - len(examples))
    points = np.concatenate([known.embeddings[rows], examples])
    is_example = np.arange(len(points)) >= len(rows)
    targets = most_strength * usual.std() * is_example[:, None]
    regression = KernelRidge(points, known.groups[rows], _RIDGE, CONTRAST_WIDTH)
    lifts = regression.at_points(targets)[:, 0].clip(0)
    threshold = np.quantile(usual[rows], _THRESHOLD_QUANTILE)
    benefit = np.median(lifts[is_example])
    for share in _SHARES_TRIED:
        lifted = np.quantile(usual[rows] + share * lifts[~is_example], _THRESHOLD_QUANTILE)
        if lifted - threshold <= _FREE_RISE * usual.std() + share * benefit:
            weights = share * regression.weights(targets)[:, 0]
            bandwidths = np.full(len(points), regression.bandwidth)
            return Counterexamples(scorer, points, weights, bandwidths)
    return scorer


def _at_most(count: int, examples: Samples, rng: np.random.Generator) -> Samples:
    """Draw up to so many examples."""
    return examples[subsample(np.zeros(len(examples), int), rng, count)]
