"""Finding the rows that are not independent: copies, and the members of a group."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from openset.base.arrays import Array, Ints, Mask
from openset.samples.outputs import EMBEDDING
from openset.samples.splits import rows_by_class
from openset.samples.table import Samples, first_alike, short_digest

_COMMON = 4  # times as often as the usual row


def merge_copies(samples: Samples, *, repeats: bool = False) -> Samples:
    """Keep each distinct sample once a class, and number the groups.

    Copies in different classes share a group, as do all rows that a chain of copies and groups
    links. With ``repeats``, a row that is far commoner than the others keeps its weight.

    The rows are ordered by a hash of their embeddings. So neither file names nor the input's order
    change a model, and a split by place is as good as one at random.
    """
    twins = first_alike(samples.digests)  # another processor may round a copy differently
    samples = replace(samples, outputs={k: v[twins] for k, v in samples.outputs.items()})
    originals = first_alike(_hashes(samples, np.float64))
    if repeats:
        originals = _sparing_repeats(originals, samples.labels)
    groups = linked(originals, first_alike(samples.groups + 1), first_alike(samples.group_keys))
    vouched = np.isin(originals, originals[samples.vouched > 0]).astype(np.int8)
    kept = np.unique(originals * samples.class_count + samples.labels, return_index=True)[1]
    # Single precision gives a table the same order whichever of the two it was saved in.
    kept = kept[np.lexsort((samples.labels[kept], _hashes(samples[kept], np.float32)))]
    _, firsts, places = np.unique(groups[kept], return_index=True, return_inverse=True)
    groups_in_order = np.argsort(np.argsort(firsts))[places]
    merged = replace(replace(samples, vouched=vouched)[kept], groups=groups_in_order)
    return merged.leaving_out(copies=samples[np.setdiff1d(np.arange(len(samples)), kept)].ids)


def copy_sets(samples: Samples) -> Ints:
    """Number the sets of rows that have the same content, or the very same embedding."""
    return linked(first_alike(samples.digests), first_alike(_hashes(samples, np.float64)))


def copies_among(samples: Samples, others: Samples) -> Mask:
    """Mark the rows that have the content, or the very embedding, of one of the ``others``."""
    same_embedding = np.isin(_hashes(samples, np.float64), _hashes(others, np.float64))
    return same_embedding | np.isin(samples.digests, others.digests[others.digests != 0])


def _hashes(samples: Samples, precision: type) -> Ints:
    """Digest each row's embedding in that precision. Adding zero makes -0.0 and 0.0 the same."""
    with np.errstate(over="ignore"):
        rows: Iterator[Array] = (row.astype(precision) + 0 for row in samples.outputs[EMBEDDING])
        digests = (short_digest(hashlib.sha256(row.data).digest()) for row in rows)
        return np.fromiter(digests, np.int64, len(samples))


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
