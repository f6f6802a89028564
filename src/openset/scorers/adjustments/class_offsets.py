"""Lowering the novelty of small classes, so that they do not get all the false alarms.

A class of few samples covers less of its kind, so its new samples look stranger than those of a
large class. That excess is measured on training samples that were held out, and taken off.
"""

import numpy as np

from openset.base.arrays import Floats, Mask
from openset.samples.table import Samples

# A class of so many samples is not small, however large the others are.
_PLENTY = 100
# A class's measured excess is shrunk as if it had so many more samples with no excess.
_PRIOR_SAMPLES = 2


def small_classes(training: Samples) -> Mask:
    """Mark the classes that have few samples, and under half as many as the largest."""
    sizes = np.bincount(training.labels)
    small: Mask = sizes < min(sizes.max() / 2, _PLENTY)
    return small


def class_offsets(training: Samples, novelty: Floats) -> Floats:
    """Give each class's offset: 0 for a large one, and minus the excess novelty for a small one.

    ``novelty`` is that of each training row when it is held out. A class of a single group cannot
    be held out, so its training novelty is used, and its excess is not shrunk.
    """
    small = small_classes(training)
    usual = np.median(novelty[~small[training.labels]])
    offsets = np.zeros(len(small))
    for label in np.flatnonzero(small):
        members = training.labels == label
        count = len(np.unique(training.groups[members]))
        trust = count / (count + _PRIOR_SAMPLES) if count > 1 else 1
        offsets[label] = -trust * max(0, np.median(novelty[members]) - usual)
    return offsets
