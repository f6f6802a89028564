"""Finding near-copies: augmented exports, re-saves, bursts and the frames of a video.

A near-copy that stays in training makes its calibration twin look far more familiar than a new
sample will, and the threshold too tight. Parts that merely look alike must not be grouped, though,
since new parts look as alike. So a pair must match much better than either does with the samples
a little farther off. Clear evidence counts for a lone pair, and weaker evidence only where it is
widespread, which is also where it would spoil the rate.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from openset.base import progress
from openset.base.arrays import Floats, Ints, Mask
from openset.base.streams import batched
from openset.modalities.modality import Comparer, Modality
from openset.samples.outputs import EMBEDDING
from openset.samples.splits import rows_by_class
from openset.samples.table import Samples, group_keys
from openset.scorers.clusters import cluster
from openset.scorers.neighbours import Neighbours
from openset.screening.copies import components

_CELL, _BRANCHES = 512, 32  # a larger class is cut into cells, so that the search stays linear
_ROUNDS = 4  # of cutting anew, and of linking what is linked so far
_AT_ONCE, _CANDIDATES = 32, 6
_WIDESPREAD, _LEAST_ROWS = 0.4, 12
_MOST_IN_A_GAP, _GAP = 8, 3  # without pictures: rows so many times nearer than the next
_STRETCHES = 5
_WORTH_COMPARING, _SAME_PICTURE = 0.7, 0.05  # nearness, and mismatch


def group_near_copies(samples: Samples, modality: Modality, seed: int) -> Samples:
    """Put the near-copies of each class in one group. The user's groups are left as they are."""
    rng = np.random.default_rng(seed)
    links: list[Ints] = [np.zeros((2, 0), np.int64)]
    free = np.flatnonzero(samples.group_keys == 0)
    classes = [free[rows] for rows in rows_by_class(samples.labels[free])]
    for rows in progress.track(classes, "Looking for near-copies", len(classes)):
        for _ in range(_ROUNDS if len(rows) > _CELL else 1):
            cells = [cell for cell in _cells(samples, rows, rng) if len(cell) > 2]
            links += (found := [cell[_links(samples[cell], modality)] for cell in cells])
            if sum(pairs.shape[1] for pairs in found) < len(rows) / 50:
                break
    if not (pairs := np.concatenate(links, axis=1)).size:
        return samples
    groups = components(samples.groups.max() + 1, samples.groups[pairs])[samples.groups]
    near = np.isin(groups, groups[pairs[0]])
    samples = samples.leaving_out(near_copies=int(near.sum()), originals=len({*groups[near]}))
    return _in_stretches(replace(samples, groups=groups.astype(np.int64)), near, rng)


def near_copy_groups(samples: Samples, modality: Modality) -> Ints:
    """Number the sets of near-copies in a whole table, where even a lone pair matters."""
    if (count := len(samples)) < 3:
        return np.arange(count)
    embeddings = modality.rescaled(samples.embeddings)
    rank = min(_MOST_IN_A_GAP, count - 2)
    index = Neighbours(embeddings, np.float32)
    distances, order = index.nearest(embeddings, min(1 + rank + _CANDIDATES, count))
    distances, order = distances[:, 1:], order[:, 1:]
    nearness = distances[:, :rank] / (distances[:, rank, None] + 1e-30)
    comparer = modality.comparer(samples.thumbnails) if samples.thumbnails else None
    if not comparer:
        near = (nearness < 1 / _GAP) & (distances[:, :rank] < np.median(distances[:, 0]) / _GAP)
        rows, places = np.nonzero(near)
        return components(count, np.array([rows, order[rows, places]]))
    (rows, places), links = np.nonzero(nearness < _WORTH_COMPARING), [np.zeros((2, 0), np.int64)]
    blocks = [*batched(range(len(rows)), _AT_ONCE)]
    for block in progress.track(blocks, "Looking for near-copies"):
        some, ranks = rows[block], places[block]
        others, mismatch = comparer.best_match(some, order[some, ranks, None])
        farther = order[some[:, None], np.minimum(rank + np.arange(_CANDIDATES), count - 2)]
        close = mismatch < _SAME_PICTURE
        likely = close & _judged(comparer, some, farther, mismatch, nearness[some, ranks])[1]
        links.append(np.array([some[likely], others[likely]]))
    return components(count, np.hstack(links))


def one_of_each(samples: Samples, novelty: Floats) -> Ints:
    """Choose the calibration rows that count: of each set of near-copies, the median one."""
    order = np.lexsort((novelty, samples.groups, samples.labels))
    keys = (samples.labels * (samples.groups.max() + 1) + samples.groups)[order]
    _, starts, sizes = np.unique(keys, return_index=True, return_counts=True)
    return np.union1d(order[starts + (sizes - 1) // 2], np.flatnonzero(samples.group_keys))


def _cells(samples: Samples, rows: Ints, rng: np.random.Generator) -> Iterator[Ints]:
    """Part the rows by their nearest of some drawn rows, again and again."""
    if len(rows) <= _CELL:
        yield rows
        return
    column = samples.outputs[EMBEDDING]
    centres = rng.choice(rows, min(_BRANCHES, 2 * len(rows) // _CELL + 1), replace=False)
    index = Neighbours(column[centres].array, np.float32)
    blocks = (column[some].array for some in np.array_split(rows, len(rows) // 2048 + 1))
    parts = (part for block in blocks for _, part in index.squared_distances(block, relative=True))
    sides = np.concatenate([part.argmin(axis=1) for part in parts])
    if np.bincount(sides).max() > 0.95 * len(rows):  # equal rows cannot be parted so
        sides = rng.permutation(len(rows)) % 2
    for side in np.unique(sides):
        yield from _cells(samples, rows[sides == side], rng)


def _links(cell: Samples, modality: Modality) -> Ints:
    """Give the near-copies among a few rows, as two rows of places."""
    embeddings = modality.rescaled(cell.embeddings)
    blocks = Neighbours(embeddings, np.float32).squared_distances(embeddings, relative=True)
    distances = np.sqrt(np.concatenate([part for _, part in blocks]))
    np.fill_diagonal(distances, np.inf)
    if cell.thumbnails and (comparer := modality.comparer(cell.thumbnails)):
        return _by_pictures(distances, comparer)
    return _by_gaps(distances, embeddings)


def _by_gaps(distances: Floats, embeddings: Floats) -> Ints:
    """Link the few rows before a leap in distance that chance would not give.

    Among evenly spread rows, j log(d[j+1] / d[j]) is exponential, with the same mean for every j.
    """
    count, none = len(distances), np.zeros((2, 0), np.int64)
    if count < 2 * _LEAST_ROWS:
        return none
    ranks = min(3 * _MOST_IN_A_GAP, count - 2)
    nearest = np.sort(np.partition(distances, ranks, axis=1)[:, : ranks + 1], axis=1)
    leaps = np.diff(np.log(np.maximum(nearest, 1e-3 * nearest[:, -1:] + 1e-30)), axis=1)
    weighed, few = leaps * np.arange(1, ranks + 1), _MOST_IN_A_GAP - 1
    clear = (leaps[:, :few] > np.log(_GAP)) & (weighed[:, :few] > 6 * weighed[:, few + 1 :].mean())
    if (has := clear.any(axis=1)).mean() < _WIDESPREAD:
        return none
    reach = np.where(has, nearest[np.arange(count), few - 1 - clear[:, ::-1].argmax(axis=1)], -1)
    pairs = np.array(np.nonzero(distances <= np.minimum.outer(reach, reach) * _GAP / 2))
    pairs = pairs[:, (embeddings[pairs[0]] != embeddings[pairs[1]]).any(axis=1)]  # not repeats
    enough = _widespread(pairs, count) and components(count, pairs).max() >= _MOST_IN_A_GAP - 1
    return pairs if enough else none


def _by_pictures(distances: Floats, comparer: Comparer) -> Ints:
    """Link each row to its best match among the nearest that it is not yet linked to."""
    count, order = len(distances), np.argsort(distances, axis=1)[:, :-1]
    rank = min(max(_MOST_IN_A_GAP, min(count // 4, 48)), count - 2)
    farther = order[:, np.minimum(rank + np.arange(_CANDIDATES), count - 2)]
    apart = distances[np.arange(count), farther[:, 0]] + 1e-30
    rows = np.argsort(distances.min(axis=1) / apart)  # the likeliest first
    pairs, sure = np.zeros((2, 0), np.int64), np.zeros(0, bool)
    for _ in range(_ROUNDS):
        groups, before = components(count, pairs), len(sure)
        for some in np.array_split(rows, -(-len(rows) // _AT_ONCE)):
            linked = groups[order[some]] == groups[some, None]
            firsts = np.argsort(linked, axis=1, kind="stable")[:, : min(_CANDIDATES, rank)]
            others, mismatch = comparer.best_match(some, np.take_along_axis(order[some], firsts, 1))
            nearness = distances[some, others] / apart[some]
            clear, likely = _judged(comparer, some, farther[some], mismatch, nearness)
            if not (likely := likely & (groups[some] != groups[others])).any():
                break
            pairs = np.hstack([pairs, [some[likely], others[likely]]])
            sure = np.append(sure, clear[likely])
        if len(sure) == before:
            break
        rows = rows[np.isin(rows, pairs[:, before:])]
    return pairs if count >= _LEAST_ROWS and _widespread(pairs, count) else pairs[:, sure]


def _judged(
    comparer: Comparer, rows: Ints, farther: Ints, mismatch: Floats, nearness: Floats
) -> tuple[Mask, Mask]:
    """Mark the pairs that are clearly near-copies, and those that are likely to be."""
    # A subject that moves in a burst spoils the match, so there the embeddings must agree.
    close, usual = (mismatch < 0.1) | ((mismatch < 0.35) & (nearness < 0.4)), np.zeros(len(rows))
    if close.any():
        halves = (farther[close, start::2] for start in (0, 1))
        usual[close] = np.minimum(*(comparer.best_match(rows[close], each)[1] for each in halves))
    return (mismatch < 0.03) & (mismatch + 0.01 < usual / 5), mismatch + 0.01 < usual / 2


def _widespread(pairs: Ints, count: int) -> bool:
    return len(np.unique(pairs)) >= _WIDESPREAD * count


def _in_stretches(samples: Samples, near: Mask, rng: np.random.Generator) -> Samples:
    """Cut a chain that holds most of its class, as a video's frames do, so it can calibrate."""
    groups, keys = samples.groups.copy(), samples.group_keys.copy()
    sizes, of_class = np.bincount(groups)[groups], np.bincount(samples.labels)[samples.labels]
    for group in np.unique(groups[near & (2 * sizes > of_class) & (sizes > _MOST_IN_A_GAP)]):
        rows = np.flatnonzero(groups == group)
        parts = cluster(samples.embeddings[rows], _STRETCHES, rng)
        groups[rows] = groups.max() + 1 + parts
        keys[rows] = group_keys([(samples.digests[rows[0]], part) for part in parts])
    return replace(samples, groups=np.unique(groups, return_inverse=True)[1], group_keys=keys)
