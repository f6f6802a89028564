"""Sharing the false alarms fairly among the classes.

A class of few samples covers less of its kind, so its new samples look stranger. By default most of
that excess is taken off. For a rate within each class (Mondrian conformal prediction), each class's
own threshold is mapped to the common one instead.
"""

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.conformal.calibration import Calibration, samples_needed
from openset.samples.splits import rows_by_class
from openset.samples.table import Samples
from openset.scorers.adjustments import ByClass
from openset.scorers.scorer import Scorer

_PLENTY = 100  # samples
_PRIOR = 2  # samples with no excess, on which a class's own few lean
_ROUNDS = 3


def evened(
    scorer: Scorer, training: Samples, calibration: Calibration, closest: Ints, per_class: float
) -> tuple[Scorer, Floats]:
    """Give the scorer and the calibration scores, adjusted by each row's ``closest`` class.

    ``per_class`` is the false-alarm rate to hold within each class, or else 0.
    """
    scores, offsets = calibration.scores, -_excess(scorer, training, calibration)
    if per_class:
        return within_classes(scorer, calibration, closest, per_class, offsets)
    scorer = ByClass(scorer, np.ones_like(offsets), offsets) if offsets.any() else scorer
    return scorer, scores + offsets[closest]


def within_classes(
    scorer: Scorer, calibration: Calibration, closest: Ints, per_class: float, offsets: Floats
) -> tuple[Scorer, Floats]:
    """Hold the rate within each class that has enough scores. The others keep their ``offsets``."""
    scores, gains, offsets = calibration.scores, np.ones_like(offsets), offsets.copy()
    if len(offsets) == 1:
        return scorer, scores
    pooled = _of(scores + offsets[closest])
    middle, common = np.median(pooled.scores), pooled.threshold(per_class)
    classes = [each for each in rows_by_class(calibration.labels) if len(each)]
    for rows in [each for each in classes if len(each) >= samples_needed(per_class)] * _ROUNDS:
        label = calibration.labels[rows[0]]
        if not (named := closest[rows] == label).any():
            continue
        # A sample that is taken for another class is judged there, and may use up the allowance.
        flagged = gains[closest[rows]] * scores[rows] + offsets[closest[rows]] > common
        own = np.where(named, scores[rows], np.where(flagged, np.inf, -np.inf))
        limit = np.clip(_of(own).threshold(per_class), own[named].min(), own[named].max())
        width = limit - np.median(own[named])
        gains[label] = (common - middle) / width if width > 0 and common > middle else 1
        offsets[label] = common - gains[label] * limit
    scores = gains[closest] * scores + offsets[closest]
    # The classes' whole counts can add up to less than the pooled one, which would then slip.
    highest = np.argsort(-scores)[: pooled.rank(per_class)]
    scores[highest] = np.maximum(scores[highest], common + 1e-9 * (common - middle))
    return ByClass(scorer, gains, offsets), scores


def not_held(calibration: Calibration, false_alarm: float, classes: int) -> tuple[Ints, Ints]:
    """List the classes with too few samples for their own rate, and the others that exceed it."""
    flagged, sizes = calibration.flagged_by_class(false_alarm, classes)
    few = sizes < samples_needed(false_alarm)
    return np.flatnonzero(few), np.flatnonzero(~few & (flagged > false_alarm * (sizes + 1)))


def _excess(scorer: Scorer, training: Samples, calibration: Calibration) -> Floats:
    """Estimate how much stranger each small class's samples look than the larger classes'."""
    sizes, excess = np.bincount(training.labels), np.zeros(training.class_count)
    small = (sizes < min(sizes.max() / 2, _PLENTY)) | (sizes == 1)
    if not (large := calibration.scores[~small[calibration.labels]]).size:
        return excess
    for label in np.flatnonzero(small):
        own = calibration.scores[calibration.labels == label]
        trust = len(own) / (len(own) + _PRIOR)
        if not own.size:  # its own training rows, at least, must pass as ordinary
            rows = training[training.labels == label]
            own, trust = scorer.score_outputs(rows.outputs).novelty, 1
        excess[label] = trust * max(0, np.median(own) - np.median(large))
    return excess


def _of(scores: Floats) -> Calibration:
    return Calibration(scores, np.zeros(len(scores), np.int64), np.arange(len(scores)))
