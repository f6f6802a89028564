"""Lowering the novelty of small classes, so that they do not get all the false alarms.

A class of few samples covers less of its kind, so its new samples look stranger than those of a
large class. That excess is measured on training samples that were held out, and taken off.
"""

import numpy as np

from openset.base.arrays import Floats, Ints, Mask

# A class of so many samples is not small, however large the others are.
_PLENTY = 100
# A class's measured excess is shrunk as if it had so many more samples with no excess.
_PRIOR_SAMPLES = 2


def small_classes(labels: Ints) -> Mask:
    """Mark the classes that have few samples, and under half as many as the largest."""
    sizes = np.bincount(labels)
    small: Mask = sizes < min(sizes.max() / 2, _PLENTY)
    return small


def class_offsets(novelty: Floats, labels: Ints, small: Mask) -> Floats:
    """Give what to add to the novelty in each class: nothing, or less the excess of a small one.

    ``novelty`` and ``labels`` belong to the training samples that could be held out.
    """
    offsets = np.zeros(len(small))
    of_large = novelty[~small[labels]]
    if not of_large.size:
        return offsets
    usual = np.median(of_large)
    for label in np.intersect1d(np.flatnonzero(small), labels):
        own = novelty[labels == label]
        trust = len(own) / (len(own) + _PRIOR_SAMPLES)
        offsets[label] = -trust * max(0, np.median(own) - usual)
    return offsets
