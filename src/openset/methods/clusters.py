"""Finding classes where there are no labels."""

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.scoring.geometry import Points

_COUNTS = (*range(2, 13), 14, 16, 20, 25, 32, 40, 50)
_MOST_ROWS_TRIED = 2000
_LEAST_MEAN_SIZE = 5
_NEIGHBOURS = 10
_CLEAR_SILHOUETTE = 0.25
_LEAST_MODULARITY = 0.46  # two equal clusters can reach 0.5


def cluster(features: Floats, count: int, rng: np.random.Generator) -> Ints:
    """k-means labels from 0 up, the largest cluster first. Fewer if there are too few points."""
    from sklearn.cluster import KMeans

    count = min(count, len(np.unique(features, axis=0)))
    found = KMeans(count, n_init=4, random_state=rng.integers(2**31)).fit_predict(features)
    by_size: Ints = np.argsort(np.argsort(-np.bincount(found), kind="stable"))[found]
    return by_size


def choose_count(features: Floats, rng: np.random.Generator) -> int:
    """The count whose clusters lie clearly apart, or else whose clusters keep neighbours together.

    Classes of photographs are too wide to have a clear silhouette, yet few neighbours cross them.
    """
    from sklearn.metrics import silhouette_score

    some = features[rng.permutation(len(features))[:_MOST_ROWS_TRIED]]
    counts = [count for count in _COUNTS if count <= len(some) // _LEAST_MEAN_SIZE]
    splits = {count: found for count in counts if (found := cluster(some, count, rng)).any()}
    neighbours = Points(some, np.zeros(len(some), int)).nearest(some, 1 + _NEIGHBOURS).rows[:, 1:]
    for least, quality in (
        (_CLEAR_SILHOUETTE, {k: silhouette_score(some, found) for k, found in splits.items()}),
        (_LEAST_MODULARITY, {k: modularity(neighbours, found) for k, found in splits.items()}),
    ):
        if quality and quality[best := max(quality, key=quality.__getitem__)] >= least:
            return best
    return 1


def modularity(neighbours: Ints, labels: Ints) -> float:
    """The share of links to neighbours that stay in a cluster, less that share by chance."""
    ends = labels[neighbours]
    chance = np.bincount(labels)[ends].mean() / len(labels)
    return float((ends == labels[:, None]).mean() - chance)
