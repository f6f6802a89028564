"""Finding classes where there are no labels."""

import numpy as np

from openset.base.arrays import Floats, Ints

_MOST_TRIED = 20
_MOST_ROWS_TRIED = 2000
_LEAST_MEAN_SIZE = 5
_LEAST_SILHOUETTE = 0.1  # under this, no split is better than one cluster


def cluster(features: Floats, count: int, rng: np.random.Generator) -> Ints:
    """k-means labels from 0 up, the largest cluster first. Fewer if there are too few points."""
    from sklearn.cluster import KMeans

    count = min(count, len(np.unique(features, axis=0)))
    found = KMeans(count, n_init=4, random_state=rng.integers(2**31)).fit_predict(features)
    by_size: Ints = np.argsort(np.argsort(-np.bincount(found), kind="stable"))[found]
    return by_size


def choose_count(features: Floats, rng: np.random.Generator) -> int:
    """The number of clusters with the best mean silhouette."""
    from sklearn.metrics import silhouette_score

    some = features[rng.permutation(len(features))[:_MOST_ROWS_TRIED]]
    quality = {1: _LEAST_SILHOUETTE}
    for count in range(2, min(_MOST_TRIED, len(some) // _LEAST_MEAN_SIZE) + 1):
        quality[count] = silhouette_score(some, cluster(some, count, rng))
    return max(quality, key=lambda count: quality[count])
