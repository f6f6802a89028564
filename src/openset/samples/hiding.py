"""Simulating unknown samples, by hiding some of the known classes in turn."""

from typing import NamedTuple

import numpy as np

from openset.base.arrays import Mask
from openset.samples.splits import calibration_folds
from openset.samples.table import Samples

LEAST_CLASSES = 3  # so that two are left to tell apart while one is hidden


class Round(NamedTuple):
    """One trial of open-set recognition, as three masks over the rows of a sample table.

    Attributes
    ----------
    learned : ndarray of bool of shape (n_samples,)
        The rows to fit on.
    known : ndarray of bool of shape (n_samples,)
        Held-out rows of the learned classes, which should be accepted.
    hidden : ndarray of bool of shape (n_samples,)
        Rows of classes that are not learned, which should be called unknown.
    """

    learned: Mask
    known: Mask
    hidden: Mask


def hiding_rounds(samples: Samples, count: int, rng: np.random.Generator) -> list[Round]:
    """Plan trials in which each class is hidden once, and each fold is held out once.

    With fewer than ``LEAST_CLASSES`` classes, none is hidden. The table's examples of the unknown
    then play the hidden rows in every round.

    Parameters
    ----------
    samples : Samples
        The known rows, and any examples of the unknown.
    count : int
        The largest number of rounds.
    rng : numpy.random.Generator
        Draws the folds, and the round in which each class is hidden.

    Returns
    -------
    list of Round
        The rounds that have some known rows to test on. The list is empty if there is nothing to
        hide, and no example of the unknown either.
    """
    is_example = samples.labels < 0
    class_count = samples.class_count
    can_hide = class_count >= LEAST_CLASSES
    if not (can_hide or is_example.any()):
        return []
    fold_count = min(count, class_count) if can_hide else count
    folds = calibration_folds(samples[~is_example], fold_count, rng)
    hidden_in_round = (rng.permutation(class_count) % min(count, class_count))[samples.labels]
    rounds = []
    for number, fold in enumerate(folds):
        hidden = ~is_example & (hidden_in_round == number) if can_hide else is_example
        held_out = np.zeros(len(samples), bool)
        held_out[~is_example] = fold
        visible = ~is_example & ~hidden
        rounds.append(Round(visible & ~held_out, visible & held_out, hidden))
    return [planned for planned in rounds if planned.known.any()]
