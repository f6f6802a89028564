"""Showing which samples are alike, by clustering them and by laying them out on a flat map."""

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.samples.table import Samples
from openset.scorers.numerics.neighbours import squared_lengths

# Fewer samples than this make no group.
_LEAST_IN_GROUP = 3
# A group may be this much looser than a known class, since its last merges are its most distant.
_DISTANCE_MARGIN = 1.1
# PCA reduces the embeddings to this many dimensions before t-SNE.
_PCA_DIMENSIONS = 50
# The perplexity of t-SNE, which is lower for few samples, and its number of iterations.
_MOST_PERPLEXITY = 30
_TSNE_ITERATIONS = 400


def group_alike(features: Floats, known: Samples) -> list[Ints]:
    """Find groups of samples that are about as alike as the samples of a known class.

    This is average-linkage clustering, cut at a little over the usual distance within a class.

    Parameters
    ----------
    features : ndarray of shape (n_samples, n_features)
        The embeddings of the samples to group.
    known : Samples
        Labelled examples of the known classes, with embeddings that are normalised in the same way.

    Returns
    -------
    list of ndarray of shape (n_members,)
        The rows of each group of three or more. The largest group comes first, and within a group
        the rows nearest to its mean come first.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(features) < _LEAST_IN_GROUP:
        return []
    sum_of_squares = squared_lengths(known.embeddings - known.centroids()[known.labels]).sum()
    degrees_of_freedom = max(1, len(known.labels) - known.class_count)
    # This is the root mean square distance between two samples of the same known class.
    usual_distance = np.sqrt(2 * sum_of_squares / degrees_of_freedom)
    clusters = fcluster(linkage(features, "average"), _DISTANCE_MARGIN * usual_distance, "distance")
    sizes = np.bincount(clusters)
    groups: list[Ints] = []
    for cluster in np.argsort(-sizes, kind="stable"):
        if sizes[cluster] >= _LEAST_IN_GROUP:
            rows = np.flatnonzero(clusters == cluster)
            members = features[rows]
            groups.append(rows[np.argsort(squared_lengths(members - members.mean(axis=0)))])
    return groups


def tsne_map(features: Floats) -> Floats:
    """Place samples on a flat map by t-SNE, so that similar samples lie near each other.

    Parameters
    ----------
    features : ndarray of shape (n_samples, n_features)
        The samples' embeddings.

    Returns
    -------
    ndarray of shape (n_samples, 2)
        Each sample's x and y, from 0 to 1. If all the samples are the same, they lie in the middle.
    """
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    if not np.ptp(features, axis=0).any():
        return np.full((len(features), 2), 0.5)
    reduced = PCA(min(_PCA_DIMENSIONS, *features.shape), random_state=0).fit_transform(features)
    start = "pca" if reduced.shape[1] > 1 else "random"
    perplexity = min(_MOST_PERPLEXITY, len(features) / 3)
    tsne = TSNE(perplexity=perplexity, max_iter=_TSNE_ITERATIONS, init=start, random_state=0)
    points = tsne.fit_transform(reduced).astype(np.float64)
    scaled: Floats = (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(1e-12)
    return scaled
