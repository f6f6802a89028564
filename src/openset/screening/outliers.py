"""Finding the samples that are unlike all the others, for a person to look at.

A sample is an outlier if its distance from the others lies beyond a fence, as in a box plot.
Scores are multiples of that fence, so a score over 1 marks an outlier.
"""

from dataclasses import dataclass

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.samples.splits import representatives
from openset.samples.table import Samples
from openset.scorers.numerics.geometry import has_unit_length
from openset.scorers.numerics.neighbours import Neighbours

# Outliers and wrong labels are judged only among so many independent samples.
LEAST_JUDGED = 12

_NEIGHBOURS = 10
_MOST_REFERENCES = 20_000
# The fence lies past the median by this many times the distance from there to the upper quartile.
_FENCE = 3.8
# At unit length no distance is much over the root of 2, which the fence of a varied set would
# pass. So the fence is no farther than where this share of the usual cosine similarity is left.
_LEAST_SIMILARITY = 0.45


@dataclass(frozen=True)
class Outliers:
    """Each row's score, and the nearest row in another group."""

    scores: Floats
    nearest: Ints


def find_outliers(samples: Samples, rng: np.random.Generator) -> Outliers:
    """Measure each row's mean distance to its nearest neighbours in other groups."""
    references = representatives(samples, rng, _MOST_REFERENCES)
    count = min(_NEIGHBOURS, len(references) // 4)
    distances, places = nearest_in_other_groups(samples, samples[references], count)
    distance = distances.mean(axis=1)
    limit = fence(distance[references])
    if has_unit_length(samples[references].embeddings):
        median, upper_quartile = np.quantile(distance[references], [0.5, 0.75])
        usual_similarity = max(0, 1 - median**2 / 2)
        farthest = np.sqrt(2 - 2 * _LEAST_SIMILARITY * usual_similarity)
        limit = min(limit, max(upper_quartile, farthest))
    return Outliers(distance / (limit or 1), references[places[:, 0]])


def fence(distances: Floats) -> float:
    """Give the value beyond which one of these distances is an outlier."""
    median, upper_quartile = np.quantile(distances, [0.5, 0.75])
    return float(median + _FENCE * (upper_quartile - median))


def nearest_in_other_groups(
    samples: Samples, references: Samples, count: int
) -> tuple[Floats, Ints]:
    """Give the distances and the places of each row's nearest references, the nearest first.

    The references hold one row of each group, and a row's own group is passed over.
    """
    index = Neighbours(references.embeddings, np.float32)
    distances, places = index.nearest(samples.embeddings, count + 1)
    is_own = references.groups[places] == samples.groups[:, None]
    others = np.argsort(is_own, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(distances, others, 1), np.take_along_axis(places, others, 1)
