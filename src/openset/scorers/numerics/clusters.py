"""Finding classes by k-means where there are no labels, and choosing how many there are."""

from collections import Counter
from dataclasses import replace

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.samples.table import Samples
from openset.scorers.numerics.neighbours import Neighbours

# The numbers of clusters that are tried, and the most rows that they are tried on.
_COUNTS = (*range(2, 13), 14, 16, 20, 25, 32, 40, 50)
_MOST_ROWS_TRIED = 2000
# Ordinary clusters must have so many samples on average.
_LEAST_MEAN_SIZE = 5
# From this mean silhouette, the clusters lie clearly apart.
_CLEAR_SILHOUETTE = 0.25
# Otherwise they must keep each row's nearest neighbours together, with at least this modularity.
# Two equal clusters can reach 0.5.
_NEIGHBOURS = 10
_LEAST_MODULARITY = 0.46
# Clusters that are too small to hold those neighbours are judged by fewer. Any split keeps more of
# these together, so it takes a higher modularity.
_CLOSE_NEIGHBOURS = 3
_CLOSE_MODULARITY = 0.6
# Such small clusters must have so many samples on average.
_LEAST_SMALL_SIZE = 3


def drop_labels(samples: Samples) -> Samples:
    """Put all rows in one nameless class, so that they can be clustered.

    Parameters
    ----------
    samples : Samples
        Rows whose labels are only the names of their folders.

    Returns
    -------
    Samples
        The same rows, with each one's former label kept in ``origins``.
    """
    origins = [str(name) for name in samples.label_names]
    return replace(samples, origins=origins, labels=np.zeros_like(samples.labels), classes=[""])


def named_clusters(samples: Samples, labels: Ints) -> tuple[Samples, list[dict[str, int]]]:
    """Make the clusters the classes of a table, under the names "cluster-1", "cluster-2" and so on.

    The numbers are padded with zeros to one length, so that the names sort in order.

    Parameters
    ----------
    samples : Samples
        The rows, with their folders in ``origins``.
    labels : ndarray of shape (n_samples,)
        The number of each row's cluster, from 0.

    Returns
    -------
    samples : Samples
        The same rows, labelled by cluster.
    origins : list of dict of str to int
        For each cluster, how many of its rows came from each folder.
    """
    counts: list[Counter[str]] = [Counter() for _ in range(labels.max() + 1)]
    for label, folder in zip(labels, samples.origins, strict=True):
        counts[label][folder] += 1
    digits = len(str(len(counts)))
    names = [f"cluster-{number:0{digits}}" for number in range(1, len(counts) + 1)]
    origins = [dict(sorted(count.items())) for count in counts]
    return replace(samples, labels=labels, classes=names), origins


def cluster(features: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Cluster rows by k-means.

    Parameters
    ----------
    features : ndarray of shape (n_samples, n_features)
        The rows to cluster.
    count : int
        The number of clusters. There are fewer if there are fewer distinct rows.
    rng : numpy.random.Generator
        The source of the starting points.

    Returns
    -------
    ndarray of shape (n_samples,)
        The number of each row's cluster. The largest cluster is 0, the next is 1, and so on.

    Examples
    --------
    >>> cluster(np.array([[9.0], [0.0], [0.1], [0.2]]), 2, np.random.default_rng(0)).tolist()
    [1, 0, 0, 0]
    """
    from sklearn.cluster import KMeans

    count = min(count, len(np.unique(features, axis=0)))
    labels = KMeans(count, n_init=4, random_state=rng.integers(2**31)).fit_predict(features)
    largest_first = np.argsort(-np.bincount(labels), kind="stable")
    renumbered: Ints = np.argsort(largest_first)[labels]
    return renumbered


def choose_count(features: Floats, rng: np.random.Generator) -> int:
    """Choose the number of clusters that suits some rows.

    Three rules are tried in turn:

    1. Many kinds with a few samples each: among the counts that keep each row's three nearest
       neighbours together, the one with the best silhouette, if its clusters are small. This comes
       first because such clusters are too small to hold the ten neighbours of the last rule.
    2. Clusters that lie clearly apart: the count with the best silhouette.
    3. Clusters that keep each row's ten nearest neighbours together: the count with the best
       modularity. Classes of photographs are too wide to have a clear silhouette, yet few of their
       neighbours lie in another class.

    Parameters
    ----------
    features : ndarray of shape (n_samples, n_features)
        The rows to cluster, of which at most 2,000 are drawn.
    rng : numpy.random.Generator
        The source of that draw, and of the starting points of k-means.

    Returns
    -------
    int
        The number of clusters, up to 50. It is 1 if no rule finds any.
    """
    from sklearn.metrics import silhouette_score

    rows = features[rng.permutation(len(features))[:_MOST_ROWS_TRIED]]
    clusterings = _try_counts(rows, rng)
    silhouettes = {count: silhouette_score(rows, labels) for count, labels in clusterings.items()}
    _, nearest = Neighbours(rows).nearest(rows, 1 + _NEIGHBOURS)
    neighbours = nearest[:, 1:]  # the nearest is the row itself

    close = neighbours[:, :_CLOSE_NEIGHBOURS]
    cohesive = [
        count
        for count, labels in clusterings.items()
        if modularity(close, labels) >= _CLOSE_MODULARITY
    ]
    best = _best_count(cohesive, silhouettes)
    if best and len(rows) / best <= _NEIGHBOURS:
        return best

    counts = [count for count in clusterings if count <= len(rows) // _LEAST_MEAN_SIZE]
    best = _best_count(counts, silhouettes)
    if best and silhouettes[best] >= _CLEAR_SILHOUETTE:
        return best

    modularities = {count: modularity(neighbours, clusterings[count]) for count in counts}
    best = _best_count(counts, modularities)
    if best and modularities[best] >= _LEAST_MODULARITY:
        return best
    return 1


def _try_counts(rows: Floats, rng: np.random.Generator) -> dict[int, Ints]:
    """Cluster the rows with each count that they are enough for, and give the labels by count."""
    clusterings = {}
    for count in _COUNTS:
        if count <= len(rows) // _LEAST_SMALL_SIZE:
            labels = cluster(rows, count, rng)
            if labels.any():  # rows that are all the same give only one cluster
                clusterings[count] = labels
    return clusterings


def _best_count(counts: list[int], quality: dict[int, float]) -> int | None:
    """Choose the count of the highest quality, or None if there are no counts."""
    return max(counts, key=lambda count: quality[count], default=None)


def modularity(neighbours: Ints, labels: Ints) -> float:
    """Measure how well a clustering keeps each row together with its nearest neighbours.

    Parameters
    ----------
    neighbours : ndarray of shape (n_samples, n_neighbours)
        The row numbers of each row's nearest other rows.
    labels : ndarray of shape (n_samples,)
        The number of each row's cluster.

    Returns
    -------
    float
        The share of neighbours that are in the row's own cluster, less the share that chance gives.
    """
    neighbour_labels = labels[neighbours]
    chance = np.bincount(labels)[neighbour_labels].mean() / len(labels)
    return float((neighbour_labels == labels[:, None]).mean() - chance)
