"""Lowering the novelty of small classes, so that they do not get all the false alarms.

A few training samples cover less of their class than many do, so new samples of a small class look
stranger than those of a large one. That excess is measured on training samples that were held out,
and is taken off the novelty of every sample that is closest to the small class.
"""

import numpy as np

from openset.base.arrays import Floats, Mask
from openset.samples.table import Samples

# A class of so many samples is not small, however large the others are.
_PLENTY = 100
# A class's measured excess is shrunk as if it had so many more samples with no excess.
_PRIOR_SAMPLES = 2


def small_classes(training: Samples) -> Mask:
    """Mark the classes that have under 100 samples, and under half as many as the largest.

    Parameters
    ----------
    training : Samples
        The training rows, with their labels.

    Returns
    -------
    ndarray of bool of shape (n_classes,)
        True for each small class. The largest is never small.
    """
    sizes = np.bincount(training.labels)
    small: Mask = sizes < min(sizes.max() / 2, _PLENTY)
    return small


def class_offsets(training: Samples, novelty: Floats) -> Floats:
    """Find what to add to the novelty of the samples that are closest to each class.

    A small class's excess is its median novelty less that of the large classes, shrunk towards zero
    if it rests on few groups. A class of a single group cannot be held out, so its novelty as a
    training sample is used, and its excess is not shrunk.

    Parameters
    ----------
    training : Samples
        The training rows, with their labels and groups.
    novelty : ndarray of shape (n_samples,)
        Each training row's novelty when it is held out.

    Returns
    -------
    ndarray of shape (n_classes,)
        Minus the excess for a small class, which is never positive, and 0 for a large one.
    """
    small = small_classes(training)
    usual_novelty = np.median(novelty[~small[training.labels]])
    offsets = np.zeros(len(small))
    for label in np.flatnonzero(small):
        members = training.labels == label
        count = len(np.unique(training.groups[members]))
        trust = count / (count + _PRIOR_SAMPLES) if count > 1 else 1
        offsets[label] = -trust * max(0, np.median(novelty[members]) - usual_novelty)
    return offsets
