"""Finding the rows that are not independent: copies, and the members of a group."""

import hashlib
from dataclasses import replace

import numpy as np

from openset.base.arrays import Ints, Mask
from openset.samples.outputs import EMBEDDING
from openset.samples.splits import rows_by_class
from openset.samples.table import Samples, first_alike

_COMMON = 4  # times as often as the usual row


def merge_copies(samples: Samples, *, repeats: bool = False) -> Samples:
    """Keep each distinct sample once a class, and number the groups.

    Copies in different classes share a group, as do all rows that a chain of copies and groups
    links. With ``repeats``, a row that is far commoner than the others keeps its weight. The order
    comes from the embeddings alone, so neither file names nor the input's order change a model.
    """
    twins = first_alike(samples.digests)  # another processor may round a copy differently
    samples = replace(samples, outputs={k: v[twins] for k, v in samples.outputs.items()})
    rows, labels = samples.outputs[EMBEDDING], samples.labels
    firsts: dict[bytes, int] = {}
    digests = (hashlib.sha256((row + 0).data).digest() for row in rows)  # -0.0 + 0 is 0.0
    originals = np.array([firsts.setdefault(digest, i) for i, digest in enumerate(digests)])
    firsts.clear()
    originals = _sparing_repeats(originals, labels) if repeats else originals
    groups = linked(originals, first_alike(samples.groups + 1), first_alike(samples.group_keys))
    vouched = np.isin(originals, originals[samples.vouched > 0]).astype(np.int8)
    kept = np.unique(originals * samples.class_count + labels, return_index=True)[1]
    # Sorting along a fixed direction, unlike sorting by hash, survives another machine's rounding.
    direction = np.random.default_rng(0).standard_normal(len(rows.store[0]))
    kept = kept[np.lexsort((labels[kept], [(row * direction).sum() for row in rows[kept]]))]
    _, first, inverse = np.unique(groups[kept], return_index=True, return_inverse=True)
    merged = replace(samples, vouched=vouched)[kept]
    merged = replace(merged, groups=np.argsort(np.argsort(first))[inverse])
    return merged.leaving_out(copies=samples[np.setdiff1d(np.arange(len(samples)), kept)].ids)


def copies_among(samples: Samples, others: Samples) -> Mask:
    """Mark the rows that have the content, or the very embedding, of one of the ``others``."""
    ours, theirs = [
        [hash((row + 0.0).astype(float).tobytes()) for row in each.outputs[EMBEDDING]]
        for each in (samples, others)
    ]
    return np.isin(ours, theirs) | np.isin(samples.digests, others.digests[others.digests != 0])


def _sparing_repeats(originals: Ints, labels: Ints) -> Ints:
    """Take a row that occurs many times as often as its class's usual row for so many samples.

    New samples will repeat it too, which is not so where a whole table was copied or oversampled.
    """
    if (originals == np.arange(len(originals))).all():
        return originals
    originals = originals.copy()
    for rows in rows_by_class(labels):
        _, kinds, counts = np.unique(originals[rows], return_inverse=True, return_counts=True)
        usual = np.sort(counts)[(len(counts) - 1) // 2]
        common = np.flatnonzero(counts[kinds] >= _COMMON * usual)
        for places in rows_by_class(np.unique(kinds[common], return_inverse=True)[1]):
            equal = rows[common[places]]
            originals[equal] = np.resize(equal[: len(equal) // usual], len(equal))
    return originals


def linked(*mates: Ints) -> Ints:
    """Number the connected sets of rows, where each array links every row to one other."""
    count = len(mates[0])
    links = [each for each in mates if (each != np.arange(count)).any()]
    if len(links) < 2:
        return (links or mates)[0]
    return components(count, np.array([np.tile(np.arange(count), len(links)), np.hstack(links)]))


def components(count: int, pairs: Ints) -> Ints:
    """Number the connected sets of ``count`` rows. Each column of ``pairs`` links two."""
    if not pairs.size:
        return np.arange(count)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (count, count))
    numbers: Ints = connected_components(graph)[1]
    return numbers
