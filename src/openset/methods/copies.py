"""Putting training rows in an order of their own, each distinct row once, in their groups."""

import hashlib
from collections.abc import Hashable, Sequence

import numpy as np

from openset.base.arrays import Array, Ints


def distinct_rows(
    features: Sequence[Array], labels: Ints, groups: Sequence[Hashable | None]
) -> tuple[Ints, Ints]:
    """The rows to keep, and a group number for each of those.

    Copies within a class count once. Copies in different classes, and rows with the same entry in
    ``groups``, share a number. The order comes from the features alone, so neither file names nor
    the order of the input change a model.
    """
    firsts: dict[Hashable, int] = {}
    digests = (hashlib.sha256((row + 0).data).digest() for row in features)  # -0.0 + 0 is 0.0
    originals = np.array([firsts.setdefault(digest, i) for i, digest in enumerate(digests)])
    firsts = {}
    mates = [i if name is None else firsts.setdefault(name, i) for i, name in enumerate(groups)]
    joined = _joined(originals, mates) if firsts else originals

    kept = np.unique(np.column_stack([originals, labels]), axis=0, return_index=True)[1]
    # Sorting along a fixed direction, unlike sorting by hash, survives another machine's rounding.
    direction = np.random.default_rng(0).standard_normal(len(features[0]))
    kept = kept[np.lexsort((labels[kept], [(features[i] * direction).sum() for i in kept]))]
    _, first, inverse = np.unique(joined[kept], return_index=True, return_inverse=True)
    return kept, np.argsort(np.argsort(first))[inverse]


def _joined(originals: Ints, mates: list[int]) -> Ints:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(originals)
    links = (np.tile(np.arange(count), 2), np.concatenate([originals, mates]))
    joined: Ints = connected_components(coo_array((np.ones(2 * count), links), (count, count)))[1]
    return joined
