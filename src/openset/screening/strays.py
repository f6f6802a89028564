"""Finding strays: training samples that have nothing in common with their class.

A stray would lift the threshold above nearly every unknown. But a sample that leaves calibration
wrongly adds to the false alarms, so mere strangeness is never enough. The evidence that counts is
that a sample is about as far from its class as an unrelated photograph is. A pretrained network
gives unrelated pictures nearly orthogonal embeddings, while even an odd member of a class keeps
much of the cosine similarity that is usual there.
"""

from itertools import compress

import numpy as np

from openset.base.arrays import Floats, Mask
from openset.samples.splits import representatives
from openset.samples.table import Role, Samples, rows_by_class
from openset.scorers.numerics.geometry import unit_length
from openset.screening.outliers import nearest_in_other_groups

# A stray has under this share of the similarity that is usual in its class.
_UNRELATED = 1 / 3
# Similarity is taken to the second nearest sample, so three samples of a rare kind are no strays.
_NEIGHBOUR = 2
# A class of fewer independent samples covers too little of its kind, so a sample of it is a stray
# only if it is unrelated to the other classes too. With fewer than that in all, nothing is judged.
_SELF_SUFFICIENT = 10
# In a class of fewer independent samples, the usual similarity cannot be told from a stray's.
_LEAST_IN_CLASS = 4
# Neighbours are sought among at most so many samples of a class, or of all the classes together.
_MOST_REFERENCES_IN_CLASS = 1000
_MOST_REFERENCES = 20_000
# If more than this share of all the samples look like strays, the user's classes are simply that
# varied, and no sample is taken for a stray.
_MOST_STRAYS = 0.1
# The rule takes up to about this share of a clean but varied folder for strays.
_WRONGLY_REMOVED = 0.005
# Wrong removals add to the false alarms. Under this false-alarm rate they would use up too much of
# it, so nothing is removed.
LEAST_RATE = 4 * _WRONGLY_REMOVED


def find_strays(samples: Samples, false_alarm: float, rng: np.random.Generator) -> Mask:
    """Mark the samples that are about as far from their class as an unrelated picture would be.

    Parameters
    ----------
    samples : Samples
        Training samples with a pretrained network's embeddings, their classes and their groups.
    false_alarm : float
        The model's false-alarm rate. Under ``LEAST_RATE``, nothing is marked.
    rng : numpy.random.Generator
        It draws the samples that neighbours are sought among, if there are too many.

    Returns
    -------
    ndarray of shape (n_samples,)
        True for each stray. A sample that the user has confirmed is never one. Nothing is marked if
        there are too few samples to judge, or if too many look like strays.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> rows = [1.0, 0.0, 0.0] + 0.05 * rng.normal(size=(20, 3))
    >>> rows[4] = [0.0, 1.0, 0.0]
    >>> np.flatnonzero(find_strays(Samples.of(rows, ["good"] * 20), 0.05, rng)).tolist()
    [4]
    """
    strays = np.zeros(len(samples), bool)
    if false_alarm < LEAST_RATE or len(np.unique(samples.groups)) < _SELF_SUFFICIENT:
        return strays
    classes = rows_by_class(samples.labels)
    group_counts = np.array([len(np.unique(samples.groups[rows])) for rows in classes])
    similarity = np.zeros(len(samples))
    for rows in compress(classes, group_counts >= _SELF_SUFFICIENT):
        references = rows[representatives(samples[rows], rng, _MOST_REFERENCES_IN_CLASS)]
        similarity[rows] = _similarity(samples[rows], samples[references])
    in_small_class = ((group_counts >= _LEAST_IN_CLASS) & (group_counts < _SELF_SUFFICIENT))[
        samples.labels
    ]
    if in_small_class.any():
        references = representatives(samples, rng, _MOST_REFERENCES)
        similarity[in_small_class] = _similarity(samples[in_small_class], samples[references])
    for rows in compress(classes, group_counts >= _LEAST_IN_CLASS):
        usual = np.median(similarity[rows])
        strays[rows] = (similarity[rows] < _UNRELATED * usual) & (usual > 0)
    strays &= samples.vouched == 0
    if np.average(strays, weights=samples.counts) > _MOST_STRAYS:
        return np.zeros(len(samples), bool)
    return strays


def removal_risk(samples: Samples) -> float:
    """Estimate the share of the known samples that were set aside as strays though they belong.

    New samples like those will be flagged, so calibration counts this share towards the false
    alarms.

    Parameters
    ----------
    samples : Samples
        The known samples with their roles, those set aside included.

    Returns
    -------
    float
        The share that was set aside, but no more than the rule removes from a clean folder.
    """
    share = np.average(samples.roles == Role.SET_ASIDE, weights=samples.counts)
    return min(float(share), _WRONGLY_REMOVED)


def _similarity(samples: Samples, references: Samples) -> Floats:
    """Give each row's cosine similarity to the second nearest reference in another group."""
    samples = samples.with_embeddings(unit_length(samples.embeddings))
    references = references.with_embeddings(unit_length(references.embeddings))
    distances = nearest_in_other_groups(samples, references, _NEIGHBOUR).distances[:, -1]
    similarity: Floats = 1 - distances**2 / 2
    return similarity
