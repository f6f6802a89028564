"""Finding the rows that are not independent: copies, and the members of a group."""

import hashlib
from dataclasses import replace

import numpy as np

from openset.base.arrays import Ints
from openset.samples.outputs import EMBEDDING
from openset.samples.table import Samples, first_alike


def merge_copies(samples: Samples) -> Samples:
    """Keep each distinct sample once a class, and number the groups.

    Copies in different classes share a group, as do all rows that a chain of copies and groups
    links. The order comes from the embeddings alone, so neither file names nor the order of the
    input change a model.
    """
    twins = first_alike(samples.digests)  # another processor may round a copy differently
    samples = replace(samples, outputs={k: v[twins] for k, v in samples.outputs.items()})
    rows, labels = samples.outputs[EMBEDDING], samples.labels
    firsts: dict[bytes, int] = {}
    digests = (hashlib.sha256((row + 0).data).digest() for row in rows)  # -0.0 + 0 is 0.0
    originals = np.array([firsts.setdefault(digest, i) for i, digest in enumerate(digests)])
    firsts.clear()
    groups = linked(originals, first_alike(samples.groups + 1), first_alike(samples.group_keys))
    kept = np.unique(np.column_stack([originals, labels]), axis=0, return_index=True)[1]
    # Sorting along a fixed direction, unlike sorting by hash, survives another machine's rounding.
    direction = np.random.default_rng(0).standard_normal(len(rows.store[0]))
    kept = kept[np.lexsort((labels[kept], [(row * direction).sum() for row in rows[kept]]))]
    _, first, inverse = np.unique(groups[kept], return_index=True, return_inverse=True)
    merged = replace(samples[kept], groups=np.argsort(np.argsort(first))[inverse])
    return merged.leaving_out(copies=len(samples) - len(kept))


def linked(*mates: Ints) -> Ints:
    """Number the connected sets of rows, where each array links every row to one other."""
    count = len(mates[0])
    links = [each for each in mates if (each != np.arange(count)).any()]
    if len(links) < 2:
        return (links or mates)[0]
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = np.tile(np.arange(count), len(links)), np.concatenate(links)
    graph = coo_array((np.ones(len(ends[0])), ends), (count, count))
    numbers: Ints = connected_components(graph)[1]
    return numbers
