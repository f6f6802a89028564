"""Finding the rows that are not independent: copies, and the members of a group."""

import hashlib
from dataclasses import replace

import numpy as np

from openset.base.arrays import Ints, Mask
from openset.samples.outputs import EMBEDDING
from openset.samples.table import Role, Samples, first_alike, rows_by_class, short_digest

_COMMON = 4  # times as often as the usual row


def merge_copies(samples: Samples, *, repeats: bool = False) -> Samples:
    """Keep each distinct sample once a class, and number the groups.

    Copies in different classes share a group, as do all rows that a chain of copies and groups
    links. With ``repeats``, a row that is far commoner than the others keeps its weight.

    The order of the rows follows from their embeddings alone, so neither file names nor the input's
    order change a model.
    """
    twins = first_alike(samples.digests)  # another processor may round a copy differently
    samples = replace(samples, outputs={k: v[twins] for k, v in samples.outputs.items()})
    originals = first_alike(_hashes(samples))
    if repeats:
        originals = _sparing_repeats(originals, samples.labels)
    groups = linked(originals, first_alike(samples.groups + 1), first_alike(samples.group_keys))
    vouched = np.isin(originals, originals[samples.vouched > 0]).astype(np.int8)
    kept = np.unique(originals * samples.class_count + samples.labels, return_index=True)[1]
    kept = kept[_shuffled_order(samples[kept])]
    _, firsts, places = np.unique(groups[kept], return_index=True, return_inverse=True)
    groups_in_order = np.argsort(np.argsort(firsts))[places]
    merged = replace(replace(samples, vouched=vouched)[kept], groups=groups_in_order)
    return merged.leaving_out(copies=samples[np.setdiff1d(np.arange(len(samples)), kept)].ids)


def copy_sets(samples: Samples) -> Ints:
    """Number the sets of rows that have the same content, or the very same embedding."""
    return linked(first_alike(samples.digests), first_alike(_hashes(samples)))


def copies_among(samples: Samples, others: Samples) -> Mask:
    """Mark the rows that have the content, or the very embedding, of one of the ``others``."""
    same_embedding = np.isin(_hashes(samples), _hashes(others))
    return same_embedding | np.isin(samples.digests, others.digests[others.digests != 0])


def _hashes(samples: Samples) -> Ints:
    """Digest each row's embedding. Adding zero makes -0.0 and 0.0 the same."""
    rows = (row.astype(float) + 0 for row in samples.outputs[EMBEDDING])
    digests = (short_digest(hashlib.sha256(row.data).digest()) for row in rows)
    return np.fromiter(digests, np.int64, len(samples))


def _shuffled_order(samples: Samples) -> Ints:
    """Put the rows in an order that is as good as random, with the user's corrections last.

    They are sorted along a fixed direction, which unlike a hash survives the rounding of another
    machine or file. A fixed shuffle of that order would hold out the same quantiles of every data
    set, and bias the rate. So its seed is the place of the widest gap among the middle rows.
    """
    column = samples.outputs[EMBEDDING]
    direction = np.random.default_rng(0).standard_normal(len(column.store[0]))
    positions = np.array([np.nansum(row * direction) for row in column])
    order = np.lexsort((samples.labels, positions))
    is_correction = samples.roles[order] == Role.CORRECTION
    drawn = order[~is_correction]
    quarter = len(drawn) // 4
    gaps = np.diff(positions[drawn[quarter : len(drawn) - quarter]])
    seed = int(gaps.argmax()) if gaps.size else 0
    return np.append(np.random.default_rng(seed).permutation(drawn), order[is_correction])


def _sparing_repeats(originals: Ints, labels: Ints) -> Ints:
    """Keep the repeats of a row that occurs several times as often as its class's typical row.

    They are real events, which new samples will repeat too. Where a whole table was copied or
    oversampled, all rows are repeated alike, and the repeats are merged.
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
