"""Choosing rows of a table so that groups stay whole and no class is lost.

Whatever is held out, every class keeps a row. So a class that lies within one group is never held
out.
"""

import numpy as np

from openset.base.arrays import Ints, Mask
from openset.samples.table import Role, Samples


def held_out_folds(samples: Samples, count: int, rng: np.random.Generator) -> list[Mask]:
    """Deal up to ``count`` disjoint, non-empty folds, each with a like share of every class."""
    places = _shuffled_group_order(samples, rng)
    folds = (keeping_every_class(samples, places % count == number) for number in range(count))
    return [fold for fold in folds if fold.any()]


def calibration_folds(samples: Samples, count: int, rng: np.random.Generator) -> list[Mask]:
    """Deal folds as ``held_out_folds`` does, but as if the user's corrections were not there.

    So a correction changes no other row's fold. It is held out only with a group that it is in.
    """
    drawn = np.flatnonzero(samples.roles != Role.CORRECTION)
    if not drawn.size:
        return []
    folds = held_out_folds(samples[drawn], count, rng)
    folds = [
        keeping_every_class(samples, np.isin(samples.groups, samples.groups[drawn[f]]))
        for f in folds
    ]
    return [fold for fold in folds if fold.any()]


def held_out_share(samples: Samples, share: float, rng: np.random.Generator) -> Mask:
    """Draw that share of the groups, with a like share of every class."""
    places = _shuffled_group_order(samples, rng)
    taken = np.ceil(places * share - 1e-9) < np.ceil((places + 1) * share - 1e-9)
    some = keeping_every_class(samples, taken)
    return some if some.any() else next(iter(held_out_folds(samples, 2, rng)), some)


def keeping_every_class(samples: Samples, fold: Mask) -> Mask:
    """Take one group back out of the fold for each class that it would hold whole."""
    left = np.bincount(samples.labels[~fold], minlength=samples.class_count)
    for label in np.flatnonzero(left == 0):
        members = samples.labels == label
        if members.any() and fold[members].all():
            fold &= samples.groups != samples.groups[members][0]
    return fold


def subsample(labels: Ints, rng: np.random.Generator, most: int) -> Ints:
    """Draw ``most`` rows, or one a class if that is more. The largest classes give way."""
    shuffled = rng.permutation(len(labels))
    order = np.lexsort((labels[shuffled], turns_in_class(labels[shuffled])))
    return np.sort(shuffled[order[: max(most, len(np.unique(labels)))]])


def usual_class_size(labels: Ints) -> float:
    """Count the rows of the median class, among the classes that have any."""
    return float(np.median(np.unique(labels, return_counts=True)[1]))


def representatives(samples: Samples, rng: np.random.Generator, most: int) -> Ints:
    """Draw at most one row of each group, and ``most`` in all. The largest classes give way."""
    firsts = np.sort(np.unique(samples.groups, return_index=True)[1])
    return firsts[subsample(samples.labels[firsts], rng, most)]


def turns_in_class(labels: Ints) -> Ints:
    """Count, for each row, the earlier rows of its class."""
    counts, turns = np.bincount(labels), np.empty(len(labels), np.int64)
    starts = np.repeat(np.cumsum(counts) - counts, counts)
    turns[np.argsort(labels, kind="stable")] = np.arange(len(labels)) - starts
    return turns


def _shuffled_group_order(samples: Samples, rng: np.random.Generator) -> Ints:
    """Number the groups class by class, in random order, so that every k-th one makes a fold."""
    _, firsts, groups = np.unique(samples.groups, return_index=True, return_inverse=True)
    return np.argsort(np.lexsort((rng.permutation(len(firsts)), samples.labels[firsts])))[groups]
