"""Finding the sets of copies that an audit offers to thin out, whatever their classes.

These are the copies and near-copies that ``fit`` groups, with two differences. A network does not
see a turned picture as its original, so pictures are also sought by a signature that no quarter
turn changes. And since a file may be moved for it, a match must hold in both directions.
"""

from collections.abc import Sequence

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.modalities.image.alignment import Thumbnails, signatures
from openset.modalities.modality import Modality
from openset.samples.table import Samples, Source
from openset.scorers.numerics.neighbours import Neighbours
from openset.screening.copies import components, copy_sets
from openset.screening.near_copies import near_copy_pairs, split_into_cells
from openset.screening.pairs import GAP, LIKELY_MISMATCH, MOST_COPIES, MOVED_MISMATCH, NO_PAIRS

# The thumbnails of so many pairs are decoded together.
_PAIRS_AT_ONCE = 256
# The nearest neighbour may be a copy if it is this many times as near as the first neighbour that
# lies beyond ``MOST_COPIES``.
_STRIKING = 2
# This is about the distance between the signatures of unrelated pictures.
_UNRELATED = 1.0


def duplicate_sets(samples: Samples, modality: Modality, seed: int) -> Ints:
    """Find the sets of copies and near-copies, whatever their classes.

    Parameters
    ----------
    samples : Samples
        Encoded samples. If pictures have thumbnails, each match is confirmed on those, and turned
        copies are found too.
    modality : Modality
        The kind of the samples, which says how they are compared.
    seed : int
        The seed for splitting a large set into cells.

    Returns
    -------
    ndarray of shape (n_samples,)
        The number of each row's set, counted from 0. A row with no duplicate is a set by itself.
    """
    _, firsts, exact_set = np.unique(copy_sets(samples), return_index=True, return_inverse=True)
    distinct = samples[firsts]
    rng = np.random.default_rng(seed)
    pairs = near_copy_pairs(distinct, modality, rng)
    if modality.pixels and distinct.thumbnails:
        by_features = _keep_mutual_matches(pairs, distinct.thumbnails, MOVED_MISMATCH)
        candidates = _pairs_by_signatures(distinct, rng)
        by_signatures = _keep_mutual_matches(candidates, distinct.thumbnails, LIKELY_MISMATCH)
        pairs = np.hstack([by_features, by_signatures])
    return components(len(firsts), pairs)[exact_set]


def is_copy_of_known(
    source: Source, embedding: Floats, known: Samples, index: Neighbours, modality: Modality
) -> bool:
    """Tell whether a picture is a known picture that has been resized or saved again.

    Parameters
    ----------
    source : Source
        The new picture. It is read only if a known embedding is strikingly near to its own.
    embedding : ndarray of shape (n_features,)
        Its embedding, scaled like those in ``index``.
    known : Samples
        The known pictures, with their thumbnails.
    index : Neighbours
        The search index of their embeddings, in the same order.
    modality : Modality
        It reads the picture, and makes its thumbnail.

    Returns
    -------
    bool
        True if its thumbnail matches that of its nearest neighbour. It is always False for samples
        that are not pictures, and if ``known`` has no thumbnails.
    """
    if not (modality.pixels and known.thumbnails):
        return False
    distances, places = index.nearest(embedding[None], min(MOST_COPIES + 1, len(known)))
    if distances[0, -1] < _STRIKING * distances[0, 0]:
        return False
    jpegs = [known.thumbnails[places[0, 0]], modality.thumbnail(modality.load(source))]
    return _keep_mutual_matches(np.array([[0], [1]]), jpegs, LIKELY_MISMATCH).size > 0


def _pairs_by_signatures(samples: Samples, rng: np.random.Generator) -> Ints:
    """Pair the pictures whose signatures, which no quarter turn changes, are strikingly near."""
    rows = signatures(samples.thumbnails)
    cells = split_into_cells(samples.with_embeddings(rows), np.arange(len(rows)), rng)
    return np.hstack([NO_PAIRS, *(cell[_pairs_before_a_gap(rows[cell])] for cell in cells)])


def _pairs_before_a_gap(rows: Floats) -> Ints:
    """Pair each row with its nearest neighbours, if the next one is much farther away.

    This is Lowe's ratio test. Parts that merely look alike fail it, since many are as near.
    """
    count = min(MOST_COPIES + 1, len(rows))
    distances, places = Neighbours(rows, np.float64).nearest(rows, count)
    if count <= MOST_COPIES:  # all the rows may be copies, so an unrelated neighbour is made up
        distances = np.column_stack([distances, np.full(len(rows), _UNRELATED)])
    is_gap = distances[:, 1:] > GAP * distances[:, :-1]
    # Mark every neighbour that has a gap anywhere after it.
    is_before_a_gap = np.logical_or.accumulate(is_gap[:, ::-1], axis=1)[:, ::-1]
    row_numbers, ranks = np.nonzero(is_before_a_gap)
    pairs = np.array([row_numbers, places[row_numbers, ranks]])
    without_self_pairs: Ints = pairs[:, pairs[0] != pairs[1]]
    return without_self_pairs


def _keep_mutual_matches(pairs: Ints, jpegs: Sequence[bytes], most_mismatch: float) -> Ints:
    """Keep the pairs in which the middle of each picture is found in the other.

    A match in one direction is too little where a middle is nearly empty: a single stroke is found
    in many drawings.
    """
    pairs = np.unique(np.sort(pairs, axis=0), axis=1)
    kept = [NO_PAIRS]
    for start in range(0, pairs.shape[1], _PAIRS_AT_ONCE):
        batch = pairs[:, start : start + _PAIRS_AT_ONCE]
        # It caches what it decodes, so a new one for each batch bounds the memory.
        thumbnails = Thumbnails(jpegs)
        _, forwards = thumbnails.best_match(batch[0], batch[1][:, None])
        _, backwards = thumbnails.best_match(batch[1], batch[0][:, None])
        kept.append(batch[:, np.maximum(forwards, backwards) < most_mismatch])
    return np.hstack(kept)
