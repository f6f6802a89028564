"""Finding wrong labels, for a person to look at.

A kernel ridge regression predicts each sample's class without that sample's group. The label is
doubted if another class beats it by a margin. Scores are multiples of that margin, so a score over
1 marks a wrong label.
"""

from dataclasses import dataclass

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.samples.splits import representatives
from openset.samples.table import Samples
from openset.scorers.numerics.ridge import KernelRidge

# The regression is fitted on at most so many samples, each from another group.
_MOST_POINTS = 4000
# The regression's outputs run from about 0 to 1. Another class must be ahead by this much.
_MARGIN = 0.25
# In a class of fewer independent samples, too few are left to bear a label out.
_LEAST_IN_CLASS = 3


@dataclass(frozen=True)
class WrongLabels:
    """How doubtful each sample's label is.

    Attributes
    ----------
    scores : ndarray of shape (n_samples,)
        The lead of the best other class over the sample's own, in multiples of the margin. A score
        over 1 marks a wrong label. It is 0 in a class that is too small to be judged.
    likelier : ndarray of shape (n_samples,)
        The number of the likeliest class other than the sample's own, if there is another class.
    """

    scores: Floats
    likelier: Ints


def find_wrong_labels(samples: Samples, rng: np.random.Generator) -> WrongLabels:
    """Score how doubtful each sample's label is. With a single class, no label is wrong.

    Parameters
    ----------
    samples : Samples
        Encoded samples with their classes and groups.
    rng : numpy.random.Generator
        It draws the samples that the regression is fitted on, if there are too many.

    Returns
    -------
    WrongLabels
        Each sample's score, and the class that it may belong to instead.
    """
    if samples.class_count == 1:
        return WrongLabels(np.zeros(len(samples)), samples.labels)
    points = samples[representatives(samples, rng, _MOST_POINTS)]
    one_hot = np.eye(samples.class_count)[points.labels]
    regression = KernelRidge(points.embeddings, points.groups)
    outputs = regression.held_out(one_hot, samples.embeddings, samples.groups)
    rows = np.arange(len(samples))
    output_for_label = outputs[rows, samples.labels]
    outputs[rows, samples.labels] = -np.inf
    lead = outputs.max(axis=1) - output_for_label
    judged = one_hot.sum(axis=0)[samples.labels] >= _LEAST_IN_CLASS
    return WrongLabels(np.where(judged, lead / _MARGIN, 0), outputs.argmax(axis=1))
