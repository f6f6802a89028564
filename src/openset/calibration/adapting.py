"""Learning from an unlabelled batch what its unknowns look like.

Unknowns come in kinds, so they crowd where the calibration samples do not. After AdaDetect
(Marandon, Lei, Mary and Roquain), a kernel ridge regression on the two pooled tells them apart:

    y = (1 - p) (in batch - r / (1 + r))
    novelty = z + W f(x)

z is the model's novelty in standard deviations, and p its conformal p-value, so only strange
samples teach. r counts the batch's known samples for each calibration sample of that class, so y
has mean zero among the known even where the batch has other proportions. Each row of either side
gets f without itself, which keeps a known sample and a calibration sample alike. p is then taken
from the new novelty, and the regression repeated. W shrinks where few unknowns show, and where the
classes are too small to say what is usual.
"""

from dataclasses import dataclass, replace

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.conformal.calibration import Calibration
from openset.samples.splits import representatives
from openset.samples.table import Samples
from openset.scorers.neighbours import Neighbours
from openset.scorers.ridge import KernelRidge

_MOST_KNOWN, _MOST_NEW = 1000, 1500
_RIDGE, _WIDTH, _ROUNDS = 2, 0.5, 3
_STRENGTH = 14
_ORDINARY = 0.3  # p-values above it count the known samples of a batch
_PRIOR = 10  # samples in the batch's overall proportion, on which each class's own lean
HALF_TRUSTED = 20  # calibration samples a class


@dataclass(frozen=True)
class Unlabelled:
    """The batch. Its copies of training samples are not ``fresh``, and teach nothing."""

    embeddings: Floats
    novelty: Floats
    closest: Ints
    fresh: Ints


def class_size(calibration: Calibration) -> float:
    """Count the calibration samples in a usual class."""
    return float(np.median(np.unique(calibration.labels, return_counts=True)[1]))


def adapted(
    calibration: Calibration, known: Samples, batch: Unlabelled, radius: float
) -> tuple[Calibration, Floats]:
    """Give the calibration and the batch's novelty anew. ``known`` has a row for each score.

    Samples within ``radius`` of one another count once, so that a burst is no kind of its own.
    """
    rng, spread = np.random.default_rng(0), calibration.scores.std()
    if not (spread and len(batch.fresh)):
        return calibration, batch.novelty
    ours = representatives(known, rng, _MOST_KNOWN)
    theirs = _spaced(batch.embeddings, rng.permutation(batch.fresh)[:_MOST_NEW], radius)
    points = np.concatenate([known.embeddings[ours], batch.embeddings[theirs]])
    groups = np.append(known.groups[ours], -1 - theirs)
    ridge = KernelRidge(points, groups, _RIDGE, _WIDTH)
    plain = np.append(calibration.scores[ours], batch.novelty[theirs]) / spread
    classes, scores = np.append(known.labels[ours], batch.closest[theirs]), plain
    trust = 1 / (1 + (HALF_TRUSTED / class_size(calibration)) ** 2)
    for _ in range(_ROUNDS):
        targets = trust * _targets(scores, classes, len(ours))[:, None]
        scores = plain + ridge.at_points(targets)[:, 0]
    of_known, of_batch = (
        spread * ridge.held_out(targets, rows, own, radius, rough=True)[:, 0]
        for rows, own in (
            (known.embeddings, known.groups),
            (batch.embeddings, -1 - np.arange(len(batch.novelty))),
        )
    )
    return replace(calibration, scores=calibration.scores + of_known), batch.novelty + of_batch


def _targets(scores: Floats, classes: Ints, known: int) -> Floats:
    """Give W y for the pool, whose first rows are the ``known`` ones."""
    new, at_least = np.arange(len(scores)) >= known, np.sort(scores[:known])
    p = (new + known - np.searchsorted(at_least, scores)) / (known + new)
    usual = min(1, ((p[new] > _ORDINARY).sum() + 1) / ((1 - _ORDINARY) * new.sum()))
    ordinary, overall = (2 * p).clip(max=1), usual * new.sum() / known
    ratios = np.bincount(classes, ordinary * new) + _PRIOR * overall
    ratios = (ratios / (np.bincount(classes, ordinary * ~new) + _PRIOR))[classes]
    strength = _STRENGTH * (1.1 - usual) / (1.2 - usual)
    targets: Floats = strength * (1 - p) * (new - ratios / (1 + ratios))
    return targets


def _spaced(embeddings: Floats, rows: Ints, radius: float) -> Ints:
    """Pass over each row that lies within the radius of one that was taken."""
    some, taken = embeddings[rows], np.zeros(len(rows), bool)
    blocks = Neighbours(some, np.float32).squared_distances(some)
    near = np.concatenate([squared <= radius**2 for _, squared in blocks])
    for place in range(len(rows)):
        taken[place] = not (near[place] & taken).any()
    return rows[taken]
