"""Finding the samples that are unlike all the others, for a person to look at.

A sample is an outlier if its distance from the others lies beyond a fence, as in a box plot.
Scores are multiples of that fence, so a score over 1 marks an outlier.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.samples.splits import representatives
from openset.samples.table import Samples
from openset.scorers.numerics.geometry import has_unit_length
from openset.scorers.numerics.neighbours import Neighbours

# Outliers and wrong labels are judged only among so many independent samples.
LEAST_JUDGED = 12

# A sample's distance from the others is its mean distance to at most so many nearest neighbours,
# which are sought among at most so many samples.
_MOST_NEIGHBOURS = 10
_MOST_REFERENCES = 20_000
# The fence lies past the median by this many times the distance from there to the upper quartile.
_FENCE = 3.8
# Embeddings of unit length are seldom farther apart than the root of 2, and the fence of a varied
# set would lie beyond that. So the fence is no farther than the distance at which a sample keeps
# only this share of the usual cosine similarity.
_LEAST_SIMILARITY = 0.45


@dataclass(frozen=True)
class Outliers:
    """How unlike the others each sample is.

    Attributes
    ----------
    scores : ndarray of shape (n_samples,)
        Each sample's strangeness as a multiple of the fence. A score over 1 marks an outlier.
    nearest : ndarray of shape (n_samples,)
        The row of the most similar sample in another group, among those that it was compared with.
    """

    scores: Floats
    nearest: Ints


class NearestReferences(NamedTuple):
    """Each sample's nearest neighbours among some reference samples, the nearest first.

    Attributes
    ----------
    distances : ndarray of shape (n_samples, n_neighbours)
        The Euclidean distance to each neighbour.
    places : ndarray of shape (n_samples, n_neighbours)
        Each neighbour's row in the table of references.
    """

    distances: Floats
    places: Ints


def find_outliers(samples: Samples, rng: np.random.Generator) -> Outliers:
    """Score each sample by its mean distance to its nearest neighbours in other groups.

    Parameters
    ----------
    samples : Samples
        Encoded samples, in at least ``LEAST_JUDGED`` groups. Neighbours may be of any class.
    rng : numpy.random.Generator
        It draws the samples that neighbours are sought among, if there are too many.

    Returns
    -------
    Outliers
        Each sample's score, and its nearest neighbour.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> rows = rng.normal(size=(40, 8))
    >>> rows[7] += 10
    >>> outliers = find_outliers(Samples.of(rows, ["good"] * 40), rng)
    >>> int(outliers.scores.argmax()), bool(outliers.scores[7] > 1)
    (7, True)
    """
    references = representatives(samples, rng, _MOST_REFERENCES)
    count = min(_MOST_NEIGHBOURS, len(references) // 4)
    nearest = nearest_in_other_groups(samples, samples[references], count)
    distance = nearest.distances.mean(axis=1)
    limit = fence(distance[references])
    if has_unit_length(samples[references].embeddings):
        median, upper_quartile = np.quantile(distance[references], [0.5, 0.75])
        # Between rows of unit length, cosine = 1 - distance^2 / 2.
        usual_similarity = max(0, 1 - median**2 / 2)
        farthest = np.sqrt(2 - 2 * _LEAST_SIMILARITY * usual_similarity)
        limit = min(limit, max(upper_quartile, farthest))
    return Outliers(distance / (limit or 1), references[nearest.places[:, 0]])


def fence(distances: Floats) -> float:
    """Find the value beyond which a distance is an outlier among these distances.

    Parameters
    ----------
    distances : ndarray of shape (n_samples,)
        Distances or novelty scores, most of which are ordinary.

    Returns
    -------
    float
        The median, plus a fixed multiple of the distance from the median to the upper quartile.
    """
    median, upper_quartile = np.quantile(distances, [0.5, 0.75])
    return float(median + _FENCE * (upper_quartile - median))


def nearest_in_other_groups(samples: Samples, references: Samples, count: int) -> NearestReferences:
    """Find each sample's nearest neighbours among the references, passing over its own group.

    Parameters
    ----------
    samples : Samples
        The encoded samples whose neighbours are sought.
    references : Samples
        More than ``count`` samples, with no two in one group. The groups are numbered as in
        ``samples``.
    count : int
        The number of neighbours to find for each sample.

    Returns
    -------
    NearestReferences
        The neighbours' distances, and their rows in ``references``.
    """
    index = Neighbours(references.embeddings, np.float32)
    distances, places = index.nearest(samples.embeddings, count + 1)
    in_same_group = references.groups[places] == samples.groups[:, None]
    # At most one neighbour is in the sample's own group. It is sorted last, and so cut off.
    others = np.argsort(in_same_group, axis=1, kind="stable")[:, :count]
    return NearestReferences(
        np.take_along_axis(distances, others, 1), np.take_along_axis(places, others, 1)
    )
