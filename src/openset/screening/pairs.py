"""Weighing the evidence that two samples are near-copies, from pictures or else from distances."""

import math
from dataclasses import dataclass

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.modalities.modality import Comparer
from openset.screening.copies import components

NO_PAIRS: Ints = np.zeros((2, 0), np.int64)
# The largest set of near-copies that distances alone can reveal.
MOST_COPIES = 8

# Without pictures, the next neighbour must be this many times as far away as the copies.
GAP = 3
# A leap is the logarithm of the ratio between the distances to two successive neighbours. So many
# neighbours of each row are looked at. Those beyond ``MOST_COPIES`` show the usual leap.
_NEIGHBOURS = 3 * MOST_COPIES
# A leap of this many times the usual one is unlikely to come about by chance.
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
# The usual mismatch is measured on the pictures a quarter of the way down a row's list of
# neighbours, but no farther down than this.
_MOST_RANKS_AWAY = 48
# The mismatch of two pictures runs from 0 for a copy to about 1. These are its limits for a clear
# pair, for a likely pair, and for a pair in which the subject has moved. That last kind counts only
# if its embeddings are nearer than ``_MOVED_NEARNESS`` times the usual distance.
_CLEAR_MISMATCH = 0.05
LIKELY_MISMATCH = 0.1
MOVED_MISMATCH = 0.35
_MOVED_NEARNESS = 0.4
# The usual mismatch must be this many times the pair's, once the noise of JPEG is added to that.
_CLEAR_CONTRAST = 5
_LIKELY_CONTRAST = 2
_JPEG_NOISE = 0.01

# This is added to a distance that may be zero, before a division or a logarithm.
_TINY = 1e-30


@dataclass(frozen=True)
class Pairs:
    """Pairs of near-copies, at two levels of evidence. Each column holds the places of two rows.

    Attributes
    ----------
    likely : ndarray of shape (2, n_likely)
        All the pairs that were found, which includes the clear ones.
    clear : ndarray of shape (2, n_clear)
        The pairs whose evidence is strong enough to count even if near-copies are rare.
    """

    likely: Ints
    clear: Ints


def pairs_by_gaps(distances: Floats, embeddings: Floats) -> Pairs:
    """Treat a row's nearest neighbours as its copies when the next one is much farther away.

    Among evenly spread rows, j log(d[j+1] / d[j]) is exponential with the same mean for every j,
    where d[j] is the distance to the j-th neighbour. A leap far over that mean does not come by
    chance.

    Parameters
    ----------
    distances : ndarray of shape (n_samples, n_samples)
        The distance between each two rows, with infinity on the diagonal.
    embeddings : ndarray of shape (n_samples, n_features)
        The rows themselves. Two rows that are exactly equal are not paired.

    Returns
    -------
    Pairs
        The likely and the clear pairs. There are none if the rows are too few to show a usual leap.
    """
    count = len(distances)
    if count < _NEIGHBOURS:
        return Pairs(NO_PAIRS, NO_PAIRS)
    leap_count = min(_NEIGHBOURS, count - 2)
    nearest = np.sort(np.partition(distances, leap_count, axis=1)[:, : leap_count + 1], axis=1)
    least_distance = _LEAST_DISTANCE * nearest[:, -1:] + _TINY
    leaps = np.diff(np.log(np.maximum(nearest, least_distance)), axis=1)
    weighted_leaps = leaps * np.arange(1, leap_count + 1)
    usual_leap = weighted_leaps[:, MOST_COPIES:].mean()
    copy_ranks = slice(MOST_COPIES - 1)
    is_wide = leaps[:, copy_ranks] > np.log(GAP)

    def pairs_before(least_leap: float) -> Ints:
        """Pair the rows that lie before a leap of so many usual ones, seen from both sides."""
        is_leap = is_wide & (weighted_leaps[:, copy_ranks] > least_leap * usual_leap)
        # A row's reach is the distance to its last neighbour before a leap, or -1 with no leap.
        reach = np.where(is_leap, nearest[:, copy_ranks], -1).max(axis=1)
        pairs = np.array(np.nonzero(distances <= np.minimum.outer(reach, reach) * GAP / 2))
        # Equal rows of a table are different events.
        return pairs[:, (embeddings[pairs[0]] != embeddings[pairs[1]]).any(axis=1)]

    likely = pairs_before(_LIKELY_LEAP)
    # If the rows fall into so few tight sets, those are kinds of sample, and not sets of copies.
    if components(count, likely).max() + 1 < MOST_COPIES:
        return Pairs(NO_PAIRS, NO_PAIRS)
    # Chance gives a leap of t usual ones with probability exp(-t), in each place that is tried.
    return Pairs(likely, pairs_before(np.log(is_wide.size / _CLEAR_CHANCE)))


def pairs_by_pictures(distances: Floats, comparer: Comparer) -> Pairs:
    """Find near-copies by comparing each picture with those whose embeddings are nearest.

    In each round, a row is linked to the best match among the nearest rows that it is not yet
    connected to, if that match is much better than is usual for the row. Only the rows that gained
    a link go on to the next round.

    Parameters
    ----------
    distances : ndarray of shape (n_samples, n_samples)
        The distance between each two embeddings, with infinity on the diagonal.
    comparer : Comparer
        It measures the mismatch between the rows' thumbnails.

    Returns
    -------
    Pairs
        The likely and the clear pairs.
    """
    count = len(distances)
    order = np.argsort(distances, axis=1)[:, :-1]
    usual_rank = min(max(MOST_COPIES, min(count // 4, _MOST_RANKS_AWAY)), count - 2)
    # These neighbours lie too far down the list to be copies, and show how well rows usually match.
    farther = order[:, np.minimum(usual_rank + np.arange(_CANDIDATES), count - 2)]
    usual_distance = distances[np.arange(count), farther[:, 0]] + _TINY
    rows = np.argsort(distances.min(axis=1) / usual_distance)  # the likeliest first
    pairs = NO_PAIRS
    are_clear = np.zeros(0, bool)
    for _ in range(_ROUNDS):
        groups = components(count, pairs)
        earlier_count = len(are_clear)
        for batch in np.array_split(rows, math.ceil(len(rows) / _ROWS_AT_ONCE)):
            linked = groups[order[batch]] == groups[batch, None]
            unlinked_ranks = np.argsort(linked, axis=1, kind="stable")[
                :, : min(_CANDIDATES, usual_rank)
            ]
            candidates = np.take_along_axis(order[batch], unlinked_ranks, 1)
            partners, mismatch = comparer.best_match(batch, candidates)
            nearness = distances[batch, partners] / usual_distance[batch]
            contrast = _contrast(comparer, batch, farther[batch], mismatch, nearness)
            likely = (contrast > _LIKELY_CONTRAST) & (groups[batch] != groups[partners])
            if not likely.any():  # the later batches hold rows that are less likely still
                break
            clear = (contrast > _CLEAR_CONTRAST) & (mismatch < _CLEAR_MISMATCH)
            pairs = np.hstack([pairs, [batch[likely], partners[likely]]])
            are_clear = np.append(are_clear, clear[likely])
        if len(are_clear) == earlier_count:
            break
        rows = rows[np.isin(rows, pairs[:, earlier_count:])]
    return Pairs(pairs, pairs[:, are_clear])


def _contrast(
    comparer: Comparer, rows: Ints, farther: Ints, mismatch: Floats, nearness: Floats
) -> Floats:
    """Tell how many times better each row matches its partner than it does ``farther`` rows.

    ``mismatch`` is that of each row with its partner, and ``nearness`` is the distance between
    their embeddings as a share of the usual one. The result is 0 for a row that does not match
    its partner well at all.
    """
    has_moved = (mismatch < MOVED_MISMATCH) & (nearness < _MOVED_NEARNESS)
    close = (mismatch < LIKELY_MISMATCH) | has_moved
    usual = np.zeros(len(rows))
    if close.any():
        # ``best_match`` aligns only its best rough guess, so two halves give it two tries.
        halves = (farther[close, start::2] for start in (0, 1))
        mismatches = [comparer.best_match(rows[close], half)[1] for half in halves]
        usual[close] = np.minimum(*mismatches)
    return usual / (mismatch + _JPEG_NOISE)
