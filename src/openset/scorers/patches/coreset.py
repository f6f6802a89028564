"""Choosing a coreset: a small set of rows that leaves no row far from one of them.

This is greedy k-centre selection, which again and again takes the row that is farthest from those
taken so far. For speed it may take a row that is only nearly the farthest.
"""

from collections.abc import Iterable

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.scorers.numerics.neighbours import Neighbours, squared_lengths

# So many new rows are gathered, beside those already chosen, before a choice is made among them.
_POOL = 2**16
# Rows are compared in a random projection to so many dimensions, if they have more.
_PROJECTED = 128
# Between two passes over all the rows, choices are made among so many of the farthest.
_CANDIDATES = 512
# A row may be chosen while its squared distance is at least this share of the farthest row's.
_SLACK = 0.8


def numbered_coreset(
    blocks: Iterable[Floats], count: int, rng: np.random.Generator, metric: Floats | None = None
) -> tuple[Floats, Ints]:
    """Choose a coreset from more rows than fit in memory, and say where each chosen row was.

    Parameters
    ----------
    blocks : iterable of ndarray of shape (n_rows, n_features)
        The rows, such as one picture's patches at a time. They are never all held at once. Rows of
        NaN are passed over, but have numbers.
    count : int
        The most rows to choose.
    rng : numpy.random.Generator
        The source of the random projection in which long rows are compared.
    metric : ndarray of shape (n_features, n_features) or None, default=None
        A matrix that rows are multiplied by before they are compared. None compares them as they
        are.

    Returns
    -------
    rows : ndarray of shape (n_chosen, n_features)
        The chosen rows, unchanged and in their given order.
    numbers : ndarray of shape (n_chosen,)
        The number of each, counting on through all the blocks.
    """
    pool: list[tuple[Floats, Ints]] = []  # pairs of some rows and their numbers
    waiting = 0
    seen = 0

    def choose_from_pool() -> tuple[Floats, Ints]:
        """Reduce the pool to at most ``count`` rows, and give them with their numbers."""
        rows = np.concatenate([rows for rows, _ in pool])
        numbers = np.concatenate([numbers for _, numbers in pool])
        if len(rows) <= count:
            return rows, numbers
        taken = _choose_greedily(rows, count, rng, metric)
        return rows[taken], numbers[taken]

    for block in blocks:
        present = np.flatnonzero(~np.isnan(block[:, 0]))
        pool.append((block[present], seen + present))
        seen += len(block)
        waiting += len(present)
        if waiting >= _POOL:
            pool = [choose_from_pool()]
            waiting = 0
    return choose_from_pool()


def _choose_greedily(
    rows: Floats, count: int, rng: np.random.Generator, metric: Floats | None
) -> Mask:
    """Mark up to ``count`` rows, starting with the one that is farthest from their mean."""
    directions = np.eye(rows.shape[1]) if metric is None else metric
    if rows.shape[1] > _PROJECTED:
        projection = np.linalg.qr(rng.standard_normal((rows.shape[1], _PROJECTED))).Q
        directions = directions @ projection
    points = (rows - rows.mean(axis=0)) @ directions.astype(rows.dtype)
    # Each row's squared distance to the nearest row that has been taken.
    gaps = np.full(len(rows), np.inf, points.dtype)
    taken = np.zeros(len(rows), bool)
    new = np.array([squared_lengths(points).argmax()])
    while len(new):
        taken[new] = True
        latest = Neighbours(points[new], np.float32, centred=True)
        gaps = np.minimum(gaps, latest.rough_squared_distance(points))
        gaps[new] = 0
        new = _next_choices(points, gaps, count - int(taken.sum()))
    return taken


def _next_choices(points: Floats, gaps: Floats, most: int) -> Ints:
    """Make up to ``most`` greedy choices among the few hundred rows with the largest gaps.

    Making many choices at once turns the pass over all the rows into one matrix product.
    """
    candidates = np.argpartition(-gaps, min(_CANDIDATES, len(gaps) - 1))[:_CANDIDATES]
    candidate_points = points[candidates]
    candidate_gaps = gaps[candidates]
    # No row outside the candidates has a larger gap than the smallest of theirs, so a candidate
    # whose gap stays above this is still nearly the farthest of all rows.
    least_gap = _SLACK * candidate_gaps.min()
    lengths = squared_lengths(candidate_points)
    squared_between = lengths[:, None] + lengths - 2 * candidate_points @ candidate_points.T
    np.fill_diagonal(squared_between, 0)
    chosen = []
    for _ in range(most):
        farthest = candidate_gaps.argmax()
        if candidate_gaps[farthest] <= least_gap:
            break
        chosen.append(farthest)
        candidate_gaps = np.minimum(candidate_gaps, squared_between[farthest])
    return candidates[chosen]
