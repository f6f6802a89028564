"""Drawing folds and subsamples from a sample table, without splitting groups or losing classes.

Whatever is held out, every class keeps a row to learn from. So a class that lies within one group
is never held out.
"""

import numpy as np

from openset.base.arrays import Ints, Mask
from openset.samples.table import Role, Samples


def held_out_folds(samples: Samples, count: int, rng: np.random.Generator) -> list[Mask]:
    """Divide the groups at random into folds, each with a similar share of every class.

    Parameters
    ----------
    samples : Samples
        The rows to divide, all of known classes.
    count : int
        The number of folds wanted.
    rng : numpy.random.Generator
        Shuffles the groups.

    Returns
    -------
    list of ndarray of bool of shape (n_samples,)
        The rows that each fold holds out. The folds are disjoint. Empty ones are dropped, so there
        may be fewer than ``count``.

    Examples
    --------
    >>> samples = Samples.of(np.eye(6), labels=["a", "a", "a", "b", "b", "b"])
    >>> folds = held_out_folds(samples, 3, np.random.default_rng(0))
    >>> [samples[fold].label_names for fold in folds]
    [['a', 'b'], ['a', 'b'], ['a', 'b']]
    """
    places = _shuffled_group_order(samples, rng)
    folds = (spare_every_class(samples, places % count == number) for number in range(count))
    return [fold for fold in folds if fold.any()]


def calibration_folds(samples: Samples, count: int, rng: np.random.Generator) -> list[Mask]:
    """Make folds as ``held_out_folds`` does, but as if the user's corrections were not there.

    Adding a correction then changes no other row's fold. A correction is itself held out only if it
    shares a group with a row that is.

    Parameters
    ----------
    samples : Samples
        The rows to divide, all of known classes.
    count : int
        The number of folds wanted.
    rng : numpy.random.Generator
        Shuffles the groups.

    Returns
    -------
    list of ndarray of bool of shape (n_samples,)
        The rows that each fold holds out. There are no folds if every row is a correction.
    """
    uncorrected = np.flatnonzero(samples.roles != Role.CORRECTION)
    if not uncorrected.size:
        return []
    folds = held_out_folds(samples[uncorrected], count, rng)
    folds = [
        spare_every_class(samples, np.isin(samples.groups, samples.groups[uncorrected[fold]]))
        for fold in folds
    ]
    return [fold for fold in folds if fold.any()]


def held_out_share(samples: Samples, share: float, rng: np.random.Generator) -> Mask:
    """Draw one set of groups to hold out, with a similar share of every class.

    Parameters
    ----------
    samples : Samples
        The rows to draw from, all of known classes.
    share : float
        The fraction of the groups to hold out, from 0 to 1.
    rng : numpy.random.Generator
        Shuffles the groups.

    Returns
    -------
    ndarray of bool of shape (n_samples,)
        True for the rows that are held out. If the draw is empty, one of two folds is taken
        instead. That too may be empty, as when each class is a single group.
    """
    places = _shuffled_group_order(samples, rng)
    # Take evenly spaced groups: each one at which the number wanted so far, rounded up, grows. The
    # 1e-9 keeps a rounding error from lifting a whole number to the next.
    taken = np.ceil(places * share - 1e-9) < np.ceil((places + 1) * share - 1e-9)
    held_out = spare_every_class(samples, taken)
    if held_out.any():
        return held_out
    halves = held_out_folds(samples, 2, rng)
    return halves[0] if halves else held_out


def spare_every_class(samples: Samples, fold: Mask) -> Mask:
    """Shrink a fold, so that every class has a row outside it to learn from.

    Parameters
    ----------
    samples : Samples
        The rows that the fold was drawn from.
    fold : ndarray of bool of shape (n_samples,)
        The rows to hold out. This array is changed in place.

    Returns
    -------
    ndarray of bool of shape (n_samples,)
        ``fold``, without the first group of each class that it held whole.
    """
    rows_left = np.bincount(samples.labels[~fold], minlength=samples.class_count)
    for label in np.flatnonzero(rows_left == 0):
        members = samples.labels == label
        if members.any() and fold[members].all():
            fold &= samples.groups != samples.groups[members][0]
    return fold


def subsample(labels: Ints, rng: np.random.Generator, most: int) -> Ints:
    """Draw a limited number of rows at random, dropping rows of the largest classes first.

    Parameters
    ----------
    labels : ndarray of shape (n_samples,)
        Each row's class number, none of them negative.
    rng : numpy.random.Generator
        Chooses among the rows of a class.
    most : int
        How many rows to draw at most. Every class gets a row, even if that exceeds this limit.

    Returns
    -------
    ndarray of shape (n_drawn,)
        The numbers of the drawn rows, in ascending order.

    Examples
    --------
    >>> labels = np.array([0, 0, 0, 0, 0, 1, 1])
    >>> labels[subsample(labels, np.random.default_rng(0), most=4)].tolist()
    [0, 0, 1, 1]
    """
    shuffled = rng.permutation(len(labels))
    # The classes take turns: first one row of each, then a second row of each, and so on.
    order = np.lexsort((labels[shuffled], positions_in_class(labels[shuffled])))
    return np.sort(shuffled[order[: max(most, len(np.unique(labels)))]])


def usual_class_size(labels: Ints) -> float:
    """Find the median size of the classes.

    Parameters
    ----------
    labels : ndarray of shape (n_samples,)
        Each row's class number.

    Returns
    -------
    float
        The median number of rows, among the classes that have any.
    """
    return float(np.median(np.unique(labels, return_counts=True)[1]))


def representatives(samples: Samples, rng: np.random.Generator, most: int) -> Ints:
    """Subsample independent rows, by taking only the first row of each group.

    Parameters
    ----------
    samples : Samples
        The rows to draw from, all of known classes.
    rng : numpy.random.Generator
        Chooses among the groups of a class.
    most : int
        The limit on the number of rows, as ``subsample`` applies it.

    Returns
    -------
    ndarray of shape (n_drawn,)
        The numbers of the drawn rows, in ascending order.
    """
    firsts = np.sort(np.unique(samples.groups, return_index=True)[1])
    return firsts[subsample(samples.labels[firsts], rng, most)]


def positions_in_class(labels: Ints) -> Ints:
    """Number the rows within each class.

    Parameters
    ----------
    labels : ndarray of shape (n_samples,)
        Each row's class number, none of them negative.

    Returns
    -------
    ndarray of shape (n_samples,)
        For each row, how many earlier rows have the same label.
    """
    counts = np.bincount(labels)
    turns = np.empty(len(labels), np.int64)
    starts = np.repeat(np.cumsum(counts) - counts, counts)
    turns[np.argsort(labels, kind="stable")] = np.arange(len(labels)) - starts
    return turns


def _shuffled_group_order(samples: Samples, rng: np.random.Generator) -> Ints:
    """Give each row its group's position in a random order that goes class by class.

    Every k-th position then makes a fold that has a similar share of each class.
    """
    _, firsts, groups = np.unique(samples.groups, return_index=True, return_inverse=True)
    order = np.lexsort((rng.permutation(len(firsts)), samples.labels[firsts]))
    return np.argsort(order)[groups]
