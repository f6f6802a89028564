"""The evidence that two samples are near-copies: from their pictures, or else from distances."""

from dataclasses import dataclass

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.modalities.modality import Comparer
from openset.screening.copies import components

NO_PAIRS: Ints = np.zeros((2, 0), np.int64)
# Distances alone can show a set of up to so many near-copies.
MOST_COPIES = 8

# Without pictures, the next neighbour must be this many times as far away as the copies.
GAP = 3
# So many neighbours of each row are looked at. Those past the copies show the usual leap.
_NEIGHBOURS = 3 * MOST_COPIES
# A leap of this many times the usual one is likely to be no chance.
_LIKELY_LEAP = 6
# A leap is clear if chance would give one in this share of such tables.
_CLEAR_CHANCE = 1e-4
# Distances under this share of the farthest neighbour's are rounding, and count as that share.
_LEAST_DISTANCE = 1e-3

# With pictures, each row is compared with so many candidates, in blocks of so many rows.
_CANDIDATES = 6
_ROWS_AT_ONCE = 32
# A row links to one more neighbour in each round.
_ROUNDS = 4
# The pictures that show a usual mismatch are a quarter of the way down the list, or this far.
_MOST_RANKS_AWAY = 48
# Mismatches, from 0 for a copy to 1: for a clear pair, a likely one, and one in which the subject
# has moved. The last counts only if the embeddings are nearer than this share of the usual ones.
_CLEAR_MISMATCH = 0.05
LIKELY_MISMATCH = 0.1
MOVED_MISMATCH = 0.35
_MOVED_NEARNESS = 0.4
# The usual mismatch must be this many times as large, once the noise of JPEG is allowed for.
_CLEAR_CONTRAST = 5
_LIKELY_CONTRAST = 2
_JPEG_NOISE = 0.01

_TINY = 1e-30


@dataclass(frozen=True)
class Pairs:
    """Each column holds the places of two rows. The ``clear`` pairs are among the ``likely``."""

    likely: Ints
    clear: Ints


def pairs_by_gaps(distances: Floats, embeddings: Floats) -> Pairs:
    """Treat a row's nearest neighbours as its copies when the next one is much farther away.

    Among evenly spread rows, j log(d[j+1] / d[j]) is exponential with the same mean for every j,
    where d[j] is the distance to the j-th neighbour. A leap far over that mean is no chance.
    """
    count = len(distances)
    if count < _NEIGHBOURS:
        return Pairs(NO_PAIRS, NO_PAIRS)
    ranks = min(_NEIGHBOURS, count - 2)
    nearest = np.sort(np.partition(distances, ranks, axis=1)[:, : ranks + 1], axis=1)
    leaps = np.diff(np.log(np.maximum(nearest, _LEAST_DISTANCE * nearest[:, -1:] + _TINY)), axis=1)
    weighed = leaps * np.arange(1, ranks + 1)
    usual = weighed[:, MOST_COPIES:].mean()
    early = slice(MOST_COPIES - 1)
    wide = leaps[:, early] > np.log(GAP)

    def pairs_before(least_leap: float) -> Ints:
        found = wide & (weighed[:, early] > least_leap * usual)
        reach = np.where(found, nearest[:, early], -1).max(axis=1)
        pairs = np.array(np.nonzero(distances <= np.minimum.outer(reach, reach) * GAP / 2))
        # Equal rows of a table are different events.
        return pairs[:, (embeddings[pairs[0]] != embeddings[pairs[1]]).any(axis=1)]

    likely = pairs_before(_LIKELY_LEAP)
    if components(count, likely).max() + 1 < MOST_COPIES:  # so few sets are kinds, not copies
        return Pairs(NO_PAIRS, NO_PAIRS)
    return Pairs(likely, pairs_before(np.log(wide.size / _CLEAR_CHANCE)))


def pairs_by_pictures(distances: Floats, comparer: Comparer) -> Pairs:
    """Link each row to its best match among the nearest that it is not yet linked to."""
    count = len(distances)
    order = np.argsort(distances, axis=1)[:, :-1]
    rank = min(max(MOST_COPIES, min(count // 4, _MOST_RANKS_AWAY)), count - 2)
    farther = order[:, np.minimum(rank + np.arange(_CANDIDATES), count - 2)]
    usual_distance = distances[np.arange(count), farther[:, 0]] + _TINY
    rows = np.argsort(distances.min(axis=1) / usual_distance)  # the likeliest first
    pairs = NO_PAIRS
    are_clear = np.zeros(0, bool)
    for _ in range(_ROUNDS):
        groups = components(count, pairs)
        before = len(are_clear)
        for some in np.array_split(rows, -(-len(rows) // _ROWS_AT_ONCE)):
            linked = groups[order[some]] == groups[some, None]
            firsts = np.argsort(linked, axis=1, kind="stable")[:, : min(_CANDIDATES, rank)]
            others, mismatch = comparer.best_match(some, np.take_along_axis(order[some], firsts, 1))
            nearness = distances[some, others] / usual_distance[some]
            contrast = _contrast(comparer, some, farther[some], mismatch, nearness)
            likely = (contrast > _LIKELY_CONTRAST) & (groups[some] != groups[others])
            if not likely.any():
                break
            clear = (contrast > _CLEAR_CONTRAST) & (mismatch < _CLEAR_MISMATCH)
            pairs = np.hstack([pairs, [some[likely], others[likely]]])
            are_clear = np.append(are_clear, clear[likely])
        if len(are_clear) == before:
            break
        rows = rows[np.isin(rows, pairs[:, before:])]
    return Pairs(pairs, pairs[:, are_clear])


def _contrast(
    comparer: Comparer, rows: Ints, farther: Ints, mismatch: Floats, nearness: Floats
) -> Floats:
    """Tell how many times better each row matches its partner than it does ``farther`` rows.

    It is 0 for a row that does not match its partner well at all.
    """
    has_moved = (mismatch < MOVED_MISMATCH) & (nearness < _MOVED_NEARNESS)
    close = (mismatch < LIKELY_MISMATCH) | has_moved
    usual = np.zeros(len(rows))
    if close.any():
        halves = (farther[close, start::2] for start in (0, 1))
        usual[close] = np.minimum(*(comparer.best_match(rows[close], each)[1] for each in halves))
    return usual / (mismatch + _JPEG_NOISE)
