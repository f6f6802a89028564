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
from openset.screening.near_copies import cells_of, near_copy_pairs
from openset.screening.pairs import GAP, LIKELY_MISMATCH, MOST_COPIES, MOVED_MISMATCH, NO_PAIRS

_PAIRS_AT_ONCE = 256  # their thumbnails are decoded together
_STRIKING = 2  # a neighbour this many times as near as those past any copies is worth a look
_UNRELATED = 1.0  # about the distance between the signatures of unrelated pictures


def duplicate_sets(samples: Samples, modality: Modality, seed: int) -> Ints:
    """Number the sets of copies and near-copies."""
    _, firsts, exact = np.unique(copy_sets(samples), return_index=True, return_inverse=True)
    distinct = samples[firsts]
    rng = np.random.default_rng(seed)
    pairs = near_copy_pairs(distinct, modality, rng)
    if modality.pixels and distinct.thumbnails:
        by_features = _matching_both_ways(pairs, distinct.thumbnails, MOVED_MISMATCH)
        alike = _pairs_by_signatures(distinct, rng)
        pairs = np.hstack(
            [by_features, _matching_both_ways(alike, distinct.thumbnails, LIKELY_MISMATCH)]
        )
    return components(len(firsts), pairs)[exact]


def is_copy_of_one(
    source: Source, embedding: Floats, known: Samples, index: Neighbours, modality: Modality
) -> bool:
    """Tell whether a picture is one of the ``known`` ones, resized or saved again.

    ``index`` holds their embeddings. The picture is read only if one of those is strikingly near.
    """
    if not (modality.pixels and known.thumbnails):
        return False
    distances, places = index.nearest(embedding[None], min(MOST_COPIES + 1, len(known)))
    if distances[0, -1] < _STRIKING * distances[0, 0]:
        return False
    jpegs = [known.thumbnails[places[0, 0]], modality.thumbnail(modality.load(source))]
    return _matching_both_ways(np.array([[0], [1]]), jpegs, LIKELY_MISMATCH).size > 0


def _pairs_by_signatures(samples: Samples, rng: np.random.Generator) -> Ints:
    rows = signatures(samples.thumbnails)
    cells = cells_of(samples.with_embeddings(rows), np.arange(len(rows)), rng)
    return np.hstack([NO_PAIRS, *(cell[_before_a_gap(rows[cell])] for cell in cells)])


def _before_a_gap(rows: Floats) -> Ints:
    """Pair each row with its nearest neighbours, if the next one is much farther away.

    This is Lowe's ratio test. Parts that merely look alike fail it, since many are as near.
    """
    count = min(MOST_COPIES + 1, len(rows))
    distances, places = Neighbours(rows, np.float64).nearest(rows, count)
    if count <= MOST_COPIES:  # too few for a set's copies to have a next neighbour
        distances = np.column_stack([distances, np.full(len(rows), _UNRELATED)])
    is_gap = distances[:, 1:] > GAP * distances[:, :-1]
    is_before_one = np.logical_or.accumulate(is_gap[:, ::-1], axis=1)[:, ::-1]
    own, ranks = np.nonzero(is_before_one)
    pairs = np.array([own, places[own, ranks]])
    others: Ints = pairs[:, pairs[0] != pairs[1]]
    return others


def _matching_both_ways(pairs: Ints, jpegs: Sequence[bytes], most_mismatch: float) -> Ints:
    """Keep the pairs in which the middle of each picture is found in the other.

    One way is too little where a middle is nearly empty: one stroke is found in many drawings.
    """
    pairs = np.unique(np.sort(pairs, axis=0), axis=1)
    kept = [NO_PAIRS]
    for start in range(0, pairs.shape[1], _PAIRS_AT_ONCE):
        some = pairs[:, start : start + _PAIRS_AT_ONCE]
        thumbnails = Thumbnails(jpegs)
        _, forwards = thumbnails.best_match(some[0], some[1][:, None])
        _, backwards = thumbnails.best_match(some[1], some[0][:, None])
        kept.append(some[:, np.maximum(forwards, backwards) < most_mismatch])
    return np.hstack(kept)
