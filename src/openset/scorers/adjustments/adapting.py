"""Learning from an unlabelled batch what its unknowns look like.

Unknowns come in kinds, so they crowd where the calibration samples do not. After AdaDetect
(Marandon, Lei, Mary and Roquain), the batch and the calibration samples are pooled, and a kernel
ridge regression f learns to tell the two apart. Its target y and the new novelty are

    y = (1 - p) (in batch - r / (1 + r))
    novelty = z + W f(x)

- "in batch" is 1 for a sample of the batch, and 0 for a calibration sample.
- z is the model's novelty in standard deviations, and p is its conformal p-value. So only strange
  samples have much effect on the regression.
- r is the number of known samples in the batch for each calibration sample of the same class. So y
  has mean zero among known samples, even if the batch has other proportions of the classes.
- W is the regression's weight. It shrinks where the batch shows few unknowns, and where the classes
  are too small to say what is usual.

Each sample of either side is scored by a regression that leaves it out, so a known sample in the
batch is treated as a calibration sample is. p is then taken from the new novelty, and the
regression is repeated.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.samples.splits import representatives
from openset.samples.table import Samples
from openset.scorers.numerics.neighbours import Neighbours
from openset.scorers.numerics.ridge import CONTRAST_WIDTH, KernelRidge, trust_in_contrast

# With so many calibration samples in a class, the regression gets half of its full weight.
HALF_TRUSTED = 20

# The regression rests on at most so many rows of each side, and then scores them all.
_MOST_KNOWN = 1000
_MOST_NEW = 1500
# The regression's penalty, and the number of times that it is solved with new p-values.
_RIDGE = 2
_ROUNDS = 3
# W for a batch that is all unknowns is about this, in standard deviations of novelty.
_STRENGTH = 14
# W is half of that for a batch with no unknowns, and rises with their share on this scale.
_FEW_UNKNOWNS = 0.1
# The p-values above this one count the known samples of a batch, as in Storey's estimate.
_ORDINARY = 0.3
# A class's r is shrunk towards the overall one, as if it had so many more samples in that
# proportion.
_PRIOR_SAMPLES = 10


@dataclass(frozen=True)
class Unlabelled:
    """A batch of new samples that the model has scored, and whose true classes are not known.

    Attributes
    ----------
    embeddings : ndarray of shape (n_samples, n_features)
        The batch's embeddings, in the same space as the calibration samples'.
    novelty : ndarray of shape (n_samples,)
        The model's score for each sample.
    closest : ndarray of shape (n_samples,)
        The number of the class that each sample is closest to.
    fresh : ndarray of shape (n_fresh,)
        The row numbers of the samples that are not copies of training samples. Only these are
        learned from.
    """

    embeddings: Floats
    novelty: Floats
    closest: Ints
    fresh: Ints


@dataclass(frozen=True)
class Adapted:
    """The new novelty of the calibration samples and of the batch, on one scale.

    Attributes
    ----------
    known : ndarray of shape (n_known,)
        The new score of each calibration sample.
    batch : ndarray of shape (n_samples,)
        The new score of each sample of the batch.
    like_batch : ndarray of bool of shape (n_known,)
        A draw of the calibration samples with about the batch's proportions of the classes. The
        regression is noisier in a class that the batch has more of, so the batch should be ranked
        among these.
    """

    known: Floats
    batch: Floats
    like_batch: Mask


def adapt_to_batch(
    known: Samples, known_novelty: Floats, batch: Unlabelled, radius: float
) -> Adapted:
    """Score the calibration samples and a batch anew, by what tells the two apart.

    Parameters
    ----------
    known : Samples
        The calibration samples, with their embeddings.
    known_novelty : ndarray of shape (n_known,)
        Their calibration scores, in the same order.
    batch : Unlabelled
        The new samples and their scores.
    radius : float
        The distance within which samples of the batch count as one, so that a burst of near-copies
        is not taken for a kind of unknown.

    Returns
    -------
    Adapted
        The new scores. They are the old ones if the calibration scores are all equal, or if the
        batch has no fresh sample.
    """
    spread = known_novelty.std()
    if not (spread and len(batch.fresh)):
        return Adapted(known_novelty, batch.novelty, np.ones(len(known), bool))
    rng = np.random.default_rng(0)
    known_rows = representatives(known, rng, _MOST_KNOWN)
    drawn = rng.permutation(batch.fresh)[:_MOST_NEW]
    batch_rows = _drop_near_copies(batch.embeddings, drawn, radius)
    batch_groups = -1 - np.arange(len(batch.novelty))  # these differ from every known group
    points = np.concatenate([known.embeddings[known_rows], batch.embeddings[batch_rows]])
    groups = np.append(known.groups[known_rows], batch_groups[batch_rows])
    classes = np.append(known.labels[known_rows], batch.closest[batch_rows])
    # This is z in the formula.
    plain = np.append(known_novelty[known_rows], batch.novelty[batch_rows]) / spread

    regression = KernelRidge(points, groups, _RIDGE, CONTRAST_WIDTH)
    trust = trust_in_contrast(known.labels, HALF_TRUSTED)
    scores = plain
    for _ in range(_ROUNDS):
        pool = _Pool.of(scores, classes, len(known_rows), known.class_count)
        targets = trust * pool.targets()[:, None]
        scores = plain + regression.leave_one_out(targets)[:, 0]

    def adjustment(embeddings: Floats, own_groups: Ints) -> Floats:
        """Compute the last round's W f(x) for some rows, in the unit of the novelty.

        Each row is scored by the regression without that row's group, or without its near-copy.
        """
        outputs = regression.held_out(targets, embeddings, own_groups, radius, rough=True)
        return float(spread) * outputs[:, 0]

    # Where the batch has less of a class than the calibration has, some of that class is dropped.
    share_to_drop = trust * (1 - pool.class_ratios / pool.overall_ratio).clip(0)
    return Adapted(
        known=known_novelty + adjustment(known.embeddings, known.groups),
        batch=batch.novelty + adjustment(batch.embeddings, batch_groups),
        like_batch=rng.random(len(known)) >= share_to_drop[known.labels],
    )


@dataclass(frozen=True)
class _Pool:
    """The calibration samples and the batch together, with the estimates of the formula."""

    in_batch: Mask
    classes: Ints
    p_values: Floats
    unknown_share: float
    overall_ratio: float  # the batch's known samples for each calibration sample
    class_ratios: Floats  # the same within each class, which is r in the formula

    @classmethod
    def of(cls, scores: Floats, classes: Ints, known: int, class_count: int) -> Self:
        """Estimate from the rows' scores. The first ``known`` rows are calibration samples."""
        in_batch = np.arange(len(scores)) >= known
        at_least = known - np.searchsorted(np.sort(scores[:known]), scores)
        # Each row counts itself. A calibration sample is among those counted already.
        p_values = np.where(in_batch, (at_least + 1) / (known + 1), at_least / known)
        ordinary = (p_values[in_batch] > _ORDINARY).sum() + 1
        # Known samples have uniform p-values and unknowns have low ones, so the number above
        # ``_ORDINARY`` shows how many of the batch are known.
        known_share = min(1, ordinary / ((1 - _ORDINARY) * in_batch.sum()))
        overall_ratio = known_share * in_batch.sum() / known
        weights = (2 * p_values).clip(max=1)  # the stranger half counts for less
        batch_sizes = np.bincount(classes, np.where(in_batch, weights, 0), class_count)
        known_sizes = np.bincount(classes, np.where(in_batch, 0, weights), class_count)
        ratios = (batch_sizes + _PRIOR_SAMPLES * overall_ratio) / (known_sizes + _PRIOR_SAMPLES)
        return cls(in_batch, classes, p_values, 1 - known_share, overall_ratio, ratios)

    def targets(self) -> Floats:
        """Compute W y for each row, before W is lowered for small classes."""
        share = self.unknown_share
        strength = _STRENGTH * (share + _FEW_UNKNOWNS) / (share + 2 * _FEW_UNKNOWNS)
        ratios = self.class_ratios[self.classes]
        targets: Floats = strength * (1 - self.p_values) * (self.in_batch - ratios / (1 + ratios))
        return targets


def _drop_near_copies(embeddings: Floats, rows: Ints, radius: float) -> Ints:
    """Take the rows in order, passing over each that lies within the radius of one taken."""
    candidates = embeddings[rows]
    blocks = Neighbours(candidates, np.float32).squared_distances(candidates)
    near = np.concatenate([squared <= radius**2 for _, squared in blocks])
    taken = np.zeros(len(rows), bool)
    for place in range(len(rows)):
        taken[place] = not (near[place] & taken).any()
    return rows[taken]
