"""Rehearsing for unknown samples, by hiding some of the known classes in turn."""

from typing import NamedTuple

import numpy as np

from openset.base.arrays import Mask
from openset.samples.splits import calibration_folds
from openset.samples.table import Samples

LEAST_CLASSES = 3  # so that two are left to tell apart


class Round(NamedTuple):
    """The rows that are learned, and the two kinds of rows on which the result is tried."""

    learned: Mask
    known: Mask  # of the learned classes, but held out
    hidden: Mask  # of classes that are not learned


def hiding_rounds(samples: Samples, count: int, rng: np.random.Generator) -> list[Round]:
    """Plan up to ``count`` rounds, so that each class is hidden once and each row held out once.

    With too few classes to hide any, the table's examples of the unknown stand in for them. Without
    those either, there are no rounds.
    """
    is_example = samples.labels < 0
    classes = samples.class_count
    hides = classes >= LEAST_CLASSES
    if not (hides or is_example.any()):
        return []
    folds = calibration_folds(samples[~is_example], min(count, classes) if hides else count, rng)
    turns = (rng.permutation(classes) % min(count, classes))[samples.labels]
    rounds = []
    for turn, fold in enumerate(folds):
        hidden = ~is_example & (turns == turn) if hides else is_example
        held_out = np.zeros(len(samples), bool)
        held_out[~is_example] = fold
        visible = ~is_example & ~hidden
        rounds.append(Round(visible & ~held_out, visible & held_out, hidden))
    return [each for each in rounds if each.known.any()]
