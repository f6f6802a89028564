"""A bounded set of rows that leaves no row far from one of them: greedy k-centre selection."""

from collections.abc import Iterable

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.scorers.numerics.neighbours import Neighbours, squared_lengths

_POOL = 2**16  # rows held at once, beside those already chosen
_PROJECTED = 128  # dimensions in which rows are compared
_CANDIDATES = 512
_SLACK = 0.8  # a row may be taken at this share of the farthest one's squared distance


def numbered_coreset(
    blocks: Iterable[Floats], count: int, rng: np.random.Generator, metric: Floats | None = None
) -> tuple[Floats, Ints]:
    """Choose at most ``count`` distinct rows of the blocks, and give them with their numbers.

    The blocks are never all held at once, and rows of NaN are passed over.
    With a ``metric``, rows are compared after they are multiplied by it.
    """
    pool: list[tuple[Floats, Ints]] = []
    waiting = seen = 0

    def thinned() -> tuple[Floats, Ints]:
        rows, numbers = map(np.concatenate, zip(*pool, strict=True))
        taken = _chosen(rows, count, rng, metric) if len(rows) > count else slice(None)
        return rows[taken], numbers[taken]

    for block in blocks:
        present = np.flatnonzero(~np.isnan(block[:, 0]))
        pool.append((block[present], seen + present))
        seen += len(block)
        if (waiting := waiting + len(present)) >= _POOL:
            pool, waiting = [thinned()], 0
    return thinned()


def _chosen(rows: Floats, count: int, rng: np.random.Generator, metric: Floats | None) -> Mask:
    directions = np.eye(rows.shape[1]) if metric is None else metric
    if rows.shape[1] > _PROJECTED:
        directions = directions @ np.linalg.qr(rng.standard_normal((rows.shape[1], _PROJECTED)))[0]
    points = (rows - rows.mean(axis=0)) @ directions.astype(rows.dtype)
    gaps, lengths = np.full(len(rows), np.inf, points.dtype), squared_lengths(points)
    taken, new = np.zeros(len(rows), bool), np.array([lengths.argmax()])
    while len(new):
        taken[new] = True
        latest = Neighbours(points[new], np.float32, centred=True)
        gaps = np.minimum(gaps, latest.least_squared(points))
        gaps[new] = 0
        new = _farthest(points, gaps, count - int(taken.sum()))
    return taken


def _farthest(points: Floats, gaps: Floats, most: int) -> Ints:
    """Make the next greedy choices, as many as the farthest few hundred rows hold.

    Taking them together makes the pass over all rows a matrix product.
    """
    among = np.argpartition(-gaps, min(_CANDIDATES, len(gaps) - 1))[:_CANDIDATES]
    some, left, chosen = points[among], gaps[among], []
    lengths, floor = squared_lengths(some), _SLACK * left.min()
    between = lengths[:, None] + lengths - 2 * some @ some.T
    np.fill_diagonal(between, 0)
    for _ in range(most):
        if left[best := left.argmax()] <= floor:
            break
        chosen.append(best)
        left = np.minimum(left, between[best])
    return among[chosen]
