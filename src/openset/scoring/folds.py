"""Splitting training rows so that groups stay whole and no class is lost.

Whatever is held out, every class keeps a row. So a class that lies within one group is never held
out.
"""

import numpy as np

from openset.base.arrays import Ints, Mask
from openset.scoring.scorer import Known

_FOR_FIVE_PERCENT = 19
_MOST_HELD_OUT = 2000


def held_out_folds(known: Known, count: int, rng: np.random.Generator) -> list[Mask]:
    """Up to ``count`` disjoint, non-empty sets of rows, each with a like share of every class."""
    places = _dealt(known, rng)
    folds = (_sparing(known, places % count == number) for number in range(count))
    return [fold for fold in folds if fold.any()]


def held_out_share(known: Known, share: float, rng: np.random.Generator) -> Mask:
    """That share of the groups, and a like share of every class."""
    places = _dealt(known, rng)
    taken = np.ceil(places * share - 1e-9) < np.ceil((places + 1) * share - 1e-9)
    some = _sparing(known, taken)
    return some if some.any() else next(iter(held_out_folds(known, 2, rng)), some)


def held_out_count(rows: int) -> int:
    """A fifth of them, or enough for a 5% rate if that takes no more than a third."""
    return max(1, min(max(_FOR_FIVE_PERCENT, rows // 5), rows // 3, _MOST_HELD_OUT))


def _dealt(known: Known, rng: np.random.Generator) -> Ints:
    """The place of each row's group, with the groups of each class shuffled and side by side."""
    _, firsts, groups = np.unique(known.groups, return_index=True, return_inverse=True)
    return np.argsort(np.lexsort((rng.permutation(len(firsts)), known.labels[firsts])))[groups]


def _sparing(known: Known, fold: Mask) -> Mask:
    for label in np.flatnonzero(np.bincount(known.labels[~fold], minlength=known.classes) == 0):
        members = known.labels == label
        if fold[members].all():
            fold &= known.groups != known.groups[members][0]
    return fold
