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
_RIDGE = 2
_ROUNDS = 3
# W for a batch that is all unknowns is about this, in standard deviations of novelty.
_STRENGTH = 14
# W is half of that for a batch with no unknowns, and rises with their share on this scale.
_FEW_UNKNOWNS = 0.1
# The p-values above this one count the known samples of a batch, as in Storey's estimate.
_ORDINARY = 0.3
# A class's r leans on the overall one, as if it had so many more samples in that proportion.
_PRIOR_SAMPLES = 10


@dataclass(frozen=True)
class Unlabelled:
    """The batch. Its copies of training samples are not among the ``fresh`` rows that teach."""

    embeddings: Floats
    novelty: Floats
    closest: Ints
    fresh: Ints


@dataclass(frozen=True)
class Adapted:
    """The new novelty of the calibration samples, and of the batch.

    ``like_batch`` marks a draw of the calibration samples with about the batch's proportions of
    the classes. The regression is noisier in a class that the batch has more of, so it is among
    these that the batch should be ranked.
    """

    known: Floats
    batch: Floats
    like_batch: Mask


def adapted(known: Samples, known_novelty: Floats, batch: Unlabelled, radius: float) -> Adapted:
    """Score the calibration samples and the batch anew, by what tells the two apart.

    Samples within ``radius`` of one another count once, so that a burst is no kind of its own.
    """
    spread = known_novelty.std()
    if not (spread and len(batch.fresh)):
        return Adapted(known_novelty, batch.novelty, np.ones(len(known), bool))
    rng = np.random.default_rng(0)
    known_rows = representatives(known, rng, _MOST_KNOWN)
    batch_rows = _spaced(batch.embeddings, rng.permutation(batch.fresh)[:_MOST_NEW], radius)
    batch_groups = -1 - np.arange(len(batch.novelty))  # these differ from every known group
    points = np.concatenate([known.embeddings[known_rows], batch.embeddings[batch_rows]])
    groups = np.append(known.groups[known_rows], batch_groups[batch_rows])
    classes = np.append(known.labels[known_rows], batch.closest[batch_rows])
    plain = np.append(known_novelty[known_rows], batch.novelty[batch_rows]) / spread

    regression = KernelRidge(points, groups, _RIDGE, CONTRAST_WIDTH)
    trust = trust_in_contrast(known.labels, HALF_TRUSTED)
    scores = plain
    for _ in range(_ROUNDS):
        pool = _Pool.of(scores, classes, len(known_rows), known.class_count)
        targets = trust * pool.targets()[:, None]
        scores = plain + regression.at_points(targets)[:, 0]

    def added(embeddings: Floats, own_groups: Ints) -> Floats:
        outputs = regression.held_out(targets, embeddings, own_groups, radius, rough=True)
        return float(spread) * outputs[:, 0]

    shortfall = trust * (1 - pool.class_ratios / pool.overall_ratio).clip(0)
    return Adapted(
        known_novelty + added(known.embeddings, known.groups),
        batch.novelty + added(batch.embeddings, batch_groups),
        rng.random(len(known)) >= shortfall[known.labels],
    )


@dataclass(frozen=True)
class _Pool:
    """The calibration samples and the batch together, with the estimates of the formula."""

    in_batch: Mask
    classes: Ints
    p_values: Floats
    unknown_share: float
    overall_ratio: float
    class_ratios: Floats  # r

    @classmethod
    def of(cls, scores: Floats, classes: Ints, known: int, class_count: int) -> Self:
        """Estimate from the rows' scores. The first ``known`` rows are calibration samples."""
        in_batch = np.arange(len(scores)) >= known
        at_least = known - np.searchsorted(np.sort(scores[:known]), scores)
        p_values = (in_batch + at_least) / (known + in_batch)
        ordinary = (p_values[in_batch] > _ORDINARY).sum() + 1
        known_share = min(1, ordinary / ((1 - _ORDINARY) * in_batch.sum()))
        overall_ratio = known_share * in_batch.sum() / known
        weights = (2 * p_values).clip(max=1)  # the stranger half counts for less
        of_batch = np.bincount(classes, weights * in_batch, class_count)
        of_known = np.bincount(classes, weights * ~in_batch, class_count)
        ratios = (of_batch + _PRIOR_SAMPLES * overall_ratio) / (of_known + _PRIOR_SAMPLES)
        return cls(in_batch, classes, p_values, 1 - known_share, overall_ratio, ratios)

    def targets(self) -> Floats:
        """Give W y for each row."""
        share = self.unknown_share
        strength = _STRENGTH * (share + _FEW_UNKNOWNS) / (share + 2 * _FEW_UNKNOWNS)
        ratios = self.class_ratios[self.classes]
        targets: Floats = strength * (1 - self.p_values) * (self.in_batch - ratios / (1 + ratios))
        return targets


def _spaced(embeddings: Floats, rows: Ints, radius: float) -> Ints:
    """Take the rows in order, passing over each that lies within the radius of one taken."""
    some = embeddings[rows]
    blocks = Neighbours(some, np.float32).squared_distances(some)
    near = np.concatenate([squared <= radius**2 for _, squared in blocks])
    taken = np.zeros(len(rows), bool)
    for place in range(len(rows)):
        taken[place] = not (near[place] & taken).any()
    return rows[taken]
