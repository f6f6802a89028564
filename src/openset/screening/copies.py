"""Finding the samples that are not independent: exact copies, and the members of a group."""

import hashlib
from dataclasses import replace

import numpy as np

from openset.base.arrays import Ints, Mask
from openset.samples.outputs import EMBEDDING
from openset.samples.table import (
    Role,
    Samples,
    first_row_with_same_key,
    rows_by_class,
    short_digest,
)

# A row is common if it occurs this many times as often as the median row of its class.
_COMMON_REPEAT_FACTOR = 4


def merge_copies(samples: Samples, *, repeats: bool = False) -> Samples:
    """Keep each distinct sample once in each class, and number the groups.

    Copies in different classes share a group, as do all rows that a chain of copies and groups
    links.

    The order of the rows follows from their embeddings alone, so neither file names nor the input's
    order change a model.

    Parameters
    ----------
    samples : Samples
        Encoded samples, each with a class.
    repeats : bool, default=False
        Whether independent samples can be equal, as the rows of a table can. If so, a row that is
        far commoner than the others keeps its weight.

    Returns
    -------
    Samples
        The rows that are kept, shuffled, with the user's corrections last. A row is vouched for if
        any of its copies was. ``left_out.copies`` names the rows that were dropped.

    Examples
    --------
    >>> rows = np.array([[0.0, 1.0], [2.0, 3.0], [0.0, 1.0]])
    >>> merged = merge_copies(Samples.of(rows, ["good", "good", "good"]))
    >>> sorted(merged.ids), merged.left_out.copies
    (['#0', '#1'], ['#2'])
    """
    # Rows with the same content get the same outputs, as another processor may round differently.
    twins = first_row_with_same_key(samples.digests)
    outputs = {name: column[twins] for name, column in samples.outputs.items()}
    samples = replace(samples, outputs=outputs)
    originals = first_row_with_same_key(_embedding_hashes(samples))
    if repeats:
        originals = _spare_common_repeats(originals, samples.labels)
    # The key 0 would match no other row, so 1 is added to the groups' numbers.
    groups = connected_sets(
        originals,
        first_row_with_same_key(samples.groups + 1),
        first_row_with_same_key(samples.group_keys),
    )
    vouched = np.isin(originals, originals[samples.vouched > 0]).astype(np.int8)
    # Keep the first row of each pair of an original and a class.
    original_and_class = originals * samples.class_count + samples.labels
    kept = np.unique(original_and_class, return_index=True)[1]
    kept = kept[_shuffled_order(samples[kept])]
    # The groups are numbered anew, in the order of their first rows.
    _, firsts, places = np.unique(groups[kept], return_index=True, return_inverse=True)
    groups_in_order = np.argsort(np.argsort(firsts))[places]
    merged = replace(replace(samples, vouched=vouched)[kept], groups=groups_in_order)
    dropped = np.setdiff1d(np.arange(len(samples)), kept)
    return merged.with_left_out(copies=samples[dropped].ids)


def copy_sets(samples: Samples) -> Ints:
    """Find the sets of rows that have the same content, or the very same embedding.

    Parameters
    ----------
    samples : Samples
        Encoded samples. Their classes play no part.

    Returns
    -------
    ndarray of shape (n_samples,)
        A number for each row, which it shares with its copies. The numbers may have gaps.
    """
    return connected_sets(
        first_row_with_same_key(samples.digests),
        first_row_with_same_key(_embedding_hashes(samples)),
    )


def copies_among(samples: Samples, others: Samples) -> Mask:
    """Mark the rows that have a copy in another table.

    Parameters
    ----------
    samples : Samples
        The encoded samples to check.
    others : Samples
        The samples to look among, encoded in the same way.

    Returns
    -------
    ndarray of shape (n_samples,)
        True where one of ``others`` has the same content, or the very same embedding.
    """
    same_embedding = np.isin(_embedding_hashes(samples), _embedding_hashes(others))
    return same_embedding | np.isin(samples.digests, others.digests[others.digests != 0])


def _embedding_hashes(samples: Samples) -> Ints:
    """Digest each row's embedding. Adding zero makes -0.0 and 0.0 the same."""
    rows = (row.astype(float) + 0 for row in samples.outputs[EMBEDDING])
    digests = (short_digest(hashlib.sha256(row.data).digest()) for row in rows)
    return np.fromiter(digests, np.int64, len(samples))


def _shuffled_order(samples: Samples) -> Ints:
    """Put the rows in an order that is as good as random, with the user's corrections last.

    The rows are first sorted by their projection on a fixed direction, which unlike a hash survives
    the rounding of another machine or file format. Shuffling that order with a fixed seed would
    hold out the same quantiles of every data set, and bias the false-alarm rate. So the seed comes
    from the data: it is the place of the widest gap in the middle half of the sorted rows.
    """
    column = samples.outputs[EMBEDDING]
    direction = np.random.default_rng(0).standard_normal(len(column.store[0]))
    positions = np.array([np.nansum(row * direction) for row in column])
    order = np.lexsort((samples.labels, positions))
    is_correction = samples.roles[order] == Role.CORRECTION
    ordinary = order[~is_correction]
    quarter = len(ordinary) // 4
    gaps = np.diff(positions[ordinary[quarter : len(ordinary) - quarter]])
    seed = int(gaps.argmax()) if gaps.size else 0
    return np.append(np.random.default_rng(seed).permutation(ordinary), order[is_correction])


def _spare_common_repeats(originals: Ints, labels: Ints) -> Ints:
    """Keep some repeats of a value that occurs several times as often as is typical in its class.

    Such repeats are real events, which new samples will repeat too. Where a whole table was copied
    or oversampled, all rows are repeated alike, and the repeats are still merged.

    ``originals`` holds the row that each row will be merged into, and so does the result. A common
    value keeps its count divided by the median count. So if the median value occurs twice, one that
    occurs 8 times keeps 4 rows.
    """
    if (originals == np.arange(len(originals))).all():
        return originals
    originals = originals.copy()
    for rows in rows_by_class(labels):
        _, distinct_row, counts = np.unique(
            originals[rows], return_inverse=True, return_counts=True
        )
        median_count = np.sort(counts)[(len(counts) - 1) // 2]
        common = np.flatnonzero(counts[distinct_row] >= _COMMON_REPEAT_FACTOR * median_count)
        # Take each common value in turn. Here ``rows_by_class`` only groups equal numbers.
        for places in rows_by_class(np.unique(distinct_row[common], return_inverse=True)[1]):
            equal = rows[common[places]]
            # The first few of the equal rows stay as originals, and the rest are dealt among them.
            originals[equal] = np.resize(equal[: len(equal) // median_count], len(equal))
    return originals


def connected_sets(*mates: Ints) -> Ints:
    """Find the sets of rows that are connected by any of several kinds of link.

    Parameters
    ----------
    *mates : ndarray of shape (n_samples,)
        One array for each kind of link. It holds the first row that is alike to each row, as
        ``first_row_with_same_key`` gives it.

    Returns
    -------
    ndarray of shape (n_samples,)
        A number for each row, which all rows of a connected set share. The numbers may have gaps.

    Examples
    --------
    >>> connected_sets(np.array([0, 0, 2, 3]), np.array([0, 1, 1, 3])).tolist()
    [0, 0, 0, 1]
    """
    count = len(mates[0])
    links = [mate for mate in mates if (mate != np.arange(count)).any()]
    if len(links) < 2:
        return links[0] if links else mates[0]
    rows = np.tile(np.arange(count), len(links))
    return components(count, np.array([rows, np.hstack(links)]))


def components(count: int, pairs: Ints) -> Ints:
    """Find the connected components of a graph whose nodes are rows.

    Parameters
    ----------
    count : int
        The number of rows.
    pairs : ndarray of shape (2, n_pairs)
        Each column links two rows.

    Returns
    -------
    ndarray of shape (count,)
        The number of each row's component, counted from 0 with no gaps.
    """
    if not pairs.size:
        return np.arange(count)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (count, count))
    numbers: Ints = connected_components(graph)[1]
    return numbers
