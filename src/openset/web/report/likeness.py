"""Where samples lie among each other: groups of like ones, and a flat map."""

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.samples.table import Samples
from openset.scorers.numerics.neighbours import squared_lengths

_LEAST_IN_GROUP = 3
_LOOSER = 1.1  # than a known class, since a group's last links are its longest
_MAPPED_WIDTH = 50


def groups_in(features: Floats, known: Samples) -> list[Ints]:
    """Group rows as alike as those of a known class. Large groups and central rows come first."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(features) < _LEAST_IN_GROUP:
        return []
    spread = squared_lengths(known.embeddings - known.centroids()[known.labels]).sum()
    apart = np.sqrt(2 * spread / max(1, len(known.labels) - known.class_count))
    numbers = fcluster(linkage(features, "average"), _LOOSER * apart, "distance")
    groups: list[Ints] = []
    for number in np.argsort(-(sizes := np.bincount(numbers)), kind="stable"):
        if sizes[number] >= _LEAST_IN_GROUP:
            own = features[rows := np.flatnonzero(numbers == number)]
            groups.append(rows[np.argsort(squared_lengths(own - own.mean(axis=0)))])
    return groups


def flat_map(features: Floats) -> Floats:
    """Map the rows by t-SNE, from 0 to 1 on both axes."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    if not np.ptp(features, axis=0).any():
        return np.full((len(features), 2), 0.5)
    narrow = PCA(min(_MAPPED_WIDTH, *features.shape), random_state=0).fit_transform(features)
    start = "pca" if narrow.shape[1] > 1 else "random"
    tsne = TSNE(perplexity=min(30, len(features) / 3), max_iter=400, init=start, random_state=0)
    points = tsne.fit_transform(narrow).astype(np.float64)
    spread: Floats = (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(1e-12)
    return spread
