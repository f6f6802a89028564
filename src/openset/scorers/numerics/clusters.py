"""Finding classes where there are no labels."""

from collections import Counter
from dataclasses import replace

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.samples.table import Samples
from openset.scorers.numerics.neighbours import Neighbours

_COUNTS = (*range(2, 13), 14, 16, 20, 25, 32, 40, 50)
_MOST_ROWS_TRIED = 2000
_LEAST_MEAN_SIZE = 5
_NEIGHBOURS = 10
_CLEAR_SILHOUETTE = 0.25
_LEAST_MODULARITY = 0.46  # two equal clusters can reach 0.5
# Clusters that are too small to hold those neighbours are judged by fewer. Any split keeps more of
# these together, so it takes a higher modularity.
_CLOSE_NEIGHBOURS = 3
_CLOSE_MODULARITY = 0.6
_LEAST_SMALL_SIZE = 3  # samples that such a cluster must have on average


def unlabelled(samples: Samples) -> Samples:
    """Put all rows in one class, and note the folder that each came from."""
    origins, labels = [*map(str, samples.label_names)], np.zeros_like(samples.labels)
    return replace(samples, origins=origins, labels=labels, classes=[""])


def named_clusters(samples: Samples, labels: Ints) -> tuple[Samples, list[dict[str, int]]]:
    """Make the clusters the classes, and count each one's rows by their folder of origin."""
    counts: list[Counter[str]] = [Counter() for _ in range(labels.max() + 1)]
    for label, folder in zip(labels, samples.origins, strict=True):
        counts[label][folder] += 1
    names = [f"cluster-{n + 1:0{len(str(len(counts)))}}" for n in range(len(counts))]
    origins = [dict(sorted(count.items())) for count in counts]
    return replace(samples, labels=labels, classes=names), origins


def cluster(features: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Label the rows by k-means, the largest cluster first. Too few points give fewer clusters."""
    from sklearn.cluster import KMeans

    count = min(count, len(np.unique(features, axis=0)))
    found = KMeans(count, n_init=4, random_state=rng.integers(2**31)).fit_predict(features)
    by_size: Ints = np.argsort(np.argsort(-np.bincount(found), kind="stable"))[found]
    return by_size


def choose_count(features: Floats, rng: np.random.Generator) -> int:
    """Choose the count whose clusters lie clearly apart, or else keep neighbours together.

    Classes of photographs are too wide to have a clear silhouette, yet few neighbours cross them.
    A pile of many kinds with a few pictures each is looked for first, since its clusters are too
    small to hold ten neighbours.
    """
    from sklearn.metrics import silhouette_score

    some = features[rng.permutation(len(features))[:_MOST_ROWS_TRIED]]
    counts = [count for count in _COUNTS if count <= len(some) // _LEAST_SMALL_SIZE]
    splits = {count: found for count in counts if (found := cluster(some, count, rng)).any()}
    silhouettes = {count: silhouette_score(some, found) for count, found in splits.items()}
    neighbours = Neighbours(some).nearest(some, 1 + _NEIGHBOURS)[1][:, 1:]

    close = neighbours[:, :_CLOSE_NEIGHBOURS]
    cohesive = [k for k, found in splits.items() if modularity(close, found) >= _CLOSE_MODULARITY]
    best = max(cohesive, key=silhouettes.__getitem__, default=None)
    if best and len(some) / best <= _NEIGHBOURS:
        return best

    counts = [count for count in splits if count <= len(some) // _LEAST_MEAN_SIZE]
    modularities = {count: modularity(neighbours, splits[count]) for count in counts}
    for quality, least in ((silhouettes, _CLEAR_SILHOUETTE), (modularities, _LEAST_MODULARITY)):
        best = max(counts, key=quality.__getitem__, default=None)
        if best and quality[best] >= least:
            return best
    return 1


def modularity(neighbours: Ints, labels: Ints) -> float:
    """Give the share of links to neighbours that stay in a cluster, less that share by chance."""
    ends = labels[neighbours]
    chance = np.bincount(labels)[ends].mean() / len(labels)
    return float((ends == labels[:, None]).mean() - chance)
