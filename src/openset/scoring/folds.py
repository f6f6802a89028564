"""Splitting training rows so that groups stay whole and no class is lost."""

import numpy as np

from openset.base.arrays import Mask
from openset.scoring.scorer import Known


def held_out_folds(known: Known, count: int, rng: np.random.Generator) -> list[Mask]:
    """Up to ``count`` disjoint, non-empty sets of rows, each with a like share of every class.

    Whichever one is held out, every class keeps a row. So a class that lies within one group is
    never held out.
    """
    _, firsts, groups = np.unique(known.groups, return_index=True, return_inverse=True)
    dealt = np.lexsort((rng.permutation(len(firsts)), known.labels[firsts]))
    fold_of_row = (np.argsort(dealt) % count)[groups]
    folds = []
    for number in range(count):
        fold = fold_of_row == number
        for label in np.flatnonzero(np.bincount(known.labels[~fold], minlength=known.classes) == 0):
            members = known.labels == label
            if fold[members].all():
                fold &= groups != groups[members][0]
        if fold.any():
            folds.append(fold)
    return folds
