"""Finding strays: training samples that have nothing in common with their class.

A stray would lift the threshold above nearly every unknown. But a sample that leaves calibration
wrongly adds to the false alarms, so mere strangeness is never enough. The evidence that counts is
that a sample is about as far from its class as an unrelated photograph is. A pretrained network
gives unrelated pictures nearly orthogonal embeddings, while even an odd member of a class keeps
much of the cosine similarity that is usual there.
"""

import numpy as np

from openset.base.arrays import Floats, Mask
from openset.samples.splits import representatives, rows_by_class
from openset.samples.table import Role, Samples
from openset.scorers.geometry import unit_length
from openset.screening.outliers import nearest_in_other_groups

# A stray has under this share of the similarity that is usual in its class.
_UNRELATED = 1 / 3
# Similarity is taken to the second nearest sample, so three samples of a rare kind are no strays.
_NEIGHBOUR = 2
# A class of fewer independent samples cannot show what is usual.
_LEAST_JUDGED = 10
_MOST_REFERENCES = 1000
# If more than this share of all the samples look like strays, the user's classes are that varied.
_MOST_STRAYS = 0.1
# The rule takes up to about this share of a clean but varied folder for strays.
_WRONGLY_REMOVED = 0.005
# At a rate under so many times that share, it would use up too much, and nothing is removed.
_LEAST_RATE = 4 * _WRONGLY_REMOVED


def find_strays(samples: Samples, false_alarm: float, rng: np.random.Generator) -> Mask:
    """Mark the strays. A sample that the user has confirmed is never one."""
    strays = np.zeros(len(samples), bool)
    if false_alarm < _LEAST_RATE:
        return strays
    for rows in rows_by_class(samples.labels):
        members = samples[rows]
        if len(np.unique(members.groups)) >= _LEAST_JUDGED:
            similarity = _similarity_to_class(members, rng)
            strays[rows] = similarity < _UNRELATED * np.median(similarity)
    strays &= samples.vouched == 0
    if np.average(strays, weights=samples.counts) > _MOST_STRAYS:
        return np.zeros(len(samples), bool)
    return strays


def removal_risk(samples: Samples) -> float:
    """Estimate the share of the known samples that were set aside though they belong."""
    share = np.average(samples.roles == Role.SET_ASIDE, weights=samples.counts)
    return min(float(share), _WRONGLY_REMOVED)


def _similarity_to_class(members: Samples, rng: np.random.Generator) -> Floats:
    """Give each member's cosine similarity to its second nearest one in other groups."""
    members = members.with_embeddings(unit_length(members.embeddings))
    references = members[representatives(members, rng, _MOST_REFERENCES)]
    distances = nearest_in_other_groups(members, references, _NEIGHBOUR)[0][:, -1]
    similarity: Floats = 1 - distances**2 / 2
    return similarity
