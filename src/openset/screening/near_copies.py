"""Finding near-copies: augmented exports, re-saves, bursts and the frames of a video.

A near-copy that stays in training makes its calibration twin look far more familiar than a new
sample will, and the threshold too tight. Parts that merely look alike must not be grouped, though,
since new parts look as alike. So a pair must match much better than either does with the samples
a little farther off. Clear evidence counts for a lone pair, and weaker evidence only where it is
widespread, which is also where it would spoil the rate. ``pairs`` weighs the evidence.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from openset.base import progress
from openset.base.arrays import Ints, Mask
from openset.modalities.modality import Modality
from openset.samples.outputs import EMBEDDING
from openset.samples.table import Samples, group_keys, rows_by_class
from openset.scorers.numerics.clusters import cluster
from openset.scorers.numerics.neighbours import Neighbours
from openset.screening.copies import components
from openset.screening.pairs import MOST_COPIES, NO_PAIRS, pairs_by_gaps, pairs_by_pictures

# Near-copies are sought within cells of similar rows, so that the time grows only as the rows do.
_MOST_ROWS_IN_CELL = 512
# A set of rows that is too large for a cell is split into at most so many parts at a time.
_MOST_BRANCHES = 32
# The embeddings of at most this many rows are read together, to be assigned to those parts.
_ROWS_AT_ONCE = 2048
# Near-copies may land in different cells. So the rows are cut into cells up to so many times, for
# as long as the last cut found a pair for this share of the rows.
_CUTS = 4
_WORTH_CUTTING_AGAIN = 0.02
# A split that leaves more than this share in one part has met equal rows, and is made at random.
_LOPSIDED = 0.95
# Pairs that are only likely count too if they hold this share of a cell of at least so many rows.
_WIDESPREAD = 0.4
_LEAST_ROWS = 12
# A chain of near-copies that holds most of its class is cut into so many groups.
_STRETCHES = 5


def near_copy_pairs(
    samples: Samples, modality: Modality, rng: np.random.Generator, in_question: Mask | None = None
) -> Ints:
    """Find the pairs of near-copies in a table, whatever their classes.

    Parameters
    ----------
    samples : Samples
        Encoded samples. If they have thumbnails that the modality can compare, those decide, and
        otherwise the distances between the embeddings do.
    modality : Modality
        The kind of the samples, which says how they are compared.
    rng : numpy.random.Generator
        It splits a large table into cells.
    in_question : ndarray of shape (n_samples,), optional
        Marks the rows whose near-copies are wanted, which by default are all the rows. Weak matches
        count only if many of these rows have one. Pairs of two other rows may be missed.

    Returns
    -------
    ndarray of shape (2, n_pairs)
        Each column holds the places of two rows. A pair may occur more than once.
    """
    if modality.ready:  # a table, whose columns must be brought to like units first
        samples = samples.with_embeddings(modality.rescaled(samples.embeddings))
    if in_question is None:
        in_question = np.ones(len(samples), bool)
    rows = np.arange(len(samples))
    pairs = [NO_PAIRS]
    cut_count = _CUTS if len(rows) > _MOST_ROWS_IN_CELL else 1
    for _ in range(cut_count):
        found = [
            cell[_pairs_in_cell(samples[cell], modality, in_question[cell])]
            for cell in split_into_cells(samples, rows, rng)
            if len(cell) > 2 and in_question[cell].any()
        ]
        pairs += found
        found_count = sum(cell_pairs.shape[1] for cell_pairs in found)
        if found_count < _WORTH_CUTTING_AGAIN * in_question.sum():
            break
    return np.hstack(pairs)


def near_copies_among(samples: Samples, others: Samples, modality: Modality, seed: int) -> Mask:
    """Mark the rows that have a near-copy in another table.

    Each row is compared with only one class of the other table: that of its nearest row there.
    A near-copy is recognised by matching far better than the row's other neighbours do. If those
    were of other classes, any sample of the row's own class would pass that test.

    Parameters
    ----------
    samples : Samples
        The encoded samples to check. Their labels play no part.
    others : Samples
        The samples to look among, encoded in the same way. Thumbnails are compared only if both
        tables have them.
    modality : Modality
        The kind of the samples, which says how they are compared.
    seed : int
        The seed for splitting large tables into cells.

    Returns
    -------
    ndarray of shape (n_samples,)
        True where a chain of near-copies leads to one of ``others``.
    """
    if not (len(samples) and len(others)):
        return np.zeros(len(samples), bool)
    index = Neighbours(modality.rescaled(others.embeddings), np.float32)
    _, nearest = index.nearest(modality.rescaled(samples.embeddings))
    labels = np.concatenate([others.labels[nearest[:, 0]], others.labels])
    both = Samples.of(np.concatenate([samples.embeddings, others.embeddings]))
    if samples.thumbnails and others.thumbnails:
        both = replace(both, thumbnails=[*samples.thumbnails, *others.thumbnails])
    in_question = np.arange(len(both)) < len(samples)
    rng = np.random.default_rng(seed)
    classes = (np.flatnonzero(labels == label) for label in np.unique(labels[in_question]))
    pairs = [
        rows[near_copy_pairs(both[rows], modality, rng, in_question[rows])] for rows in classes
    ]
    chains = components(len(both), np.hstack(pairs))
    return np.isin(chains[in_question], chains[~in_question])


def group_near_copies(samples: Samples, modality: Modality, seed: int) -> Samples:
    """Put near-copies within each class into one group, so that they count as one sample.

    Rows that the user has put into groups are not searched. A chain of near-copies that holds most
    of its class is cut into several groups, so that the class can still calibrate.

    Parameters
    ----------
    samples : Samples
        Encoded samples, whose exact copies have been merged.
    modality : Modality
        The kind of the samples, which says how they are compared.
    seed : int
        The seed for splitting large classes into cells, and for cutting long chains.

    Returns
    -------
    Samples
        The same rows with their new groups. ``left_out`` counts the near-copies and their
        originals.
    """
    rng = np.random.default_rng(seed)
    ungrouped = np.flatnonzero(samples.group_keys == 0)
    classes = [ungrouped[rows] for rows in rows_by_class(samples.labels[ungrouped])]
    tracked = progress.track(classes, "Looking for near-copies", len(classes))
    pairs = np.hstack([rows[near_copy_pairs(samples[rows], modality, rng)] for rows in tracked])
    if not pairs.size:
        return samples
    groups = components(samples.groups.max() + 1, samples.groups[pairs])[samples.groups]
    is_near_copy = np.isin(groups, groups[pairs[0]])
    samples = samples.with_left_out(
        near_copies=int(is_near_copy.sum()), originals=len(set(groups[is_near_copy]))
    )
    samples = replace(samples, groups=groups.astype(np.int64))
    return _split_long_chains(samples, is_near_copy, modality, rng)


def split_into_cells(samples: Samples, rows: Ints, rng: np.random.Generator) -> Iterator[Ints]:
    """Split rows into cells of similar rows, each small enough to compare all its pairs.

    Some rows are drawn as centres, and every row goes to its nearest centre. A part that is still
    too large is split again in the same way.

    Parameters
    ----------
    samples : Samples
        The table that holds the embeddings.
    rows : ndarray of shape (n_rows,)
        The places of the rows to split.
    rng : numpy.random.Generator
        It draws the centres.

    Yields
    ------
    ndarray of shape (n_rows_in_cell,)
        The places of one cell's rows. Each row is in exactly one cell.
    """
    if len(rows) <= _MOST_ROWS_IN_CELL:
        yield rows
        return
    column = samples.outputs[EMBEDDING]
    branch_count = min(_MOST_BRANCHES, 2 * len(rows) // _MOST_ROWS_IN_CELL + 1)
    centres = rng.choice(rows, branch_count, replace=False)
    index = Neighbours(column[centres].array, np.float32)
    batches = np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
    blocks = (column[batch].array for batch in batches)
    parts = (part for block in blocks for _, part in index.squared_distances(block, relative=True))
    branches = np.concatenate([part.argmin(axis=1) for part in parts])
    if np.bincount(branches).max() > _LOPSIDED * len(rows):
        branches = rng.permutation(len(rows)) % 2
    for branch in np.unique(branches):
        yield from split_into_cells(samples, rows[branches == branch], rng)


def _pairs_in_cell(cell: Samples, modality: Modality, in_question: Mask) -> Ints:
    """Find the clear pairs in one cell, and the likely pairs too if those are widespread."""
    embeddings = cell.embeddings
    blocks = Neighbours(embeddings, np.float32).squared_distances(embeddings, relative=True)
    distances = np.sqrt(np.concatenate([part for _, part in blocks]))
    np.fill_diagonal(distances, np.inf)
    comparer = modality.comparer(cell.thumbnails) if cell.thumbnails else None
    if comparer:
        pairs = pairs_by_pictures(distances, comparer)
    else:
        pairs = pairs_by_gaps(distances, embeddings)
    row_count = in_question.sum()
    widespread = in_question[np.unique(pairs.likely)].sum() >= _WIDESPREAD * row_count
    return pairs.likely if widespread and row_count >= _LEAST_ROWS else pairs.clear


def _split_long_chains(
    samples: Samples, is_near_copy: Mask, modality: Modality, rng: np.random.Generator
) -> Samples:
    """Cut each chain of near-copies that holds most of its class into several groups.

    A video's frames make such a chain. As one group they would leave too little to calibrate on.
    """
    groups = samples.groups.copy()
    keys = samples.group_keys.copy()
    group_sizes = np.bincount(groups)[groups]
    class_sizes = np.bincount(samples.labels)[samples.labels]
    in_long_chain = is_near_copy & (2 * group_sizes > class_sizes) & (group_sizes > MOST_COPIES)
    for group in np.unique(groups[in_long_chain]):
        rows = np.flatnonzero(groups == group)
        parts = cluster(modality.rescaled(samples.embeddings[rows]), _STRETCHES, rng)
        groups[rows] = groups.max() + 1 + parts
        # With keys, the parts count as groups that the user named: all their rows calibrate, and
        # they are not searched for near-copies again.
        chain_name = samples.embeddings[rows[0]].tobytes().hex()  # no other chain has it
        keys[rows] = group_keys([(chain_name, part) for part in parts.tolist()])
    return replace(samples, groups=np.unique(groups, return_inverse=True)[1], group_keys=keys)
