"""DOC for a linear adapter alone, where the minimum needs no gradient steps.

For features x at unit length and the map m + (x - m) A, both terms are quadratic in A:

    lambda tr(A' C A) + anchor tr((A - I)' B (A - I))

which is least at A = (B + C lambda / anchor)^-1 B.
C is the known samples' covariance within their classes, and B is the reference set's plus half the
identity, each scaled to a trace of one. The second term keeps the features descriptive: the
identity in it holds still the directions that no reference image happens to use. So A shrinks
only the directions in which the known samples vary, and cannot draw a whole region to a point.

Last, the map doubles Fisher's direction from the 50 nearest reference images to the known mean.

It is solved with the scorer, in every fold of cross-fitting, so no sample has to be held out.
"""

import numpy as np

from openset.base.arrays import Floats
from openset.samples.table import Samples
from openset.scorers.adjustments.wrappers import LinearMap
from openset.scorers.numerics.neighbours import squared_lengths

_ISOTROPY = 0.5
_NEAREST = 50


def solve(
    known: Samples, reference: Floats, ratio: float, rank: int
) -> tuple[LinearMap, dict[str, Floats]]:
    """Minimise the loss for lambda / anchor = ``ratio``, with a change of at most that rank.

    The embeddings are at unit length. Each term of the loss is given too, before and after.
    """
    rows, reference = known.embeddings, reference.astype(np.float64)
    centre, width = rows.mean(axis=0, dtype=np.float64), rows.shape[1]
    residuals = _scaled(rows - known.centroids()[known.labels])
    _, sizes, axes = np.linalg.svd(residuals, full_matrices=False)
    spread = (sizes[:, None] * axes)[: rank - 1]  # C is spread' spread, to that rank
    others = _scaled(reference - reference.mean(axis=0))
    held = (others.T @ others + _ISOTROPY / width * np.eye(width)) / (1 + _ISOTROPY)
    down = ratio * np.linalg.solve(held, spread.T).T  # by Woodbury's identity
    up = -np.linalg.solve(np.eye(len(spread)) + down @ spread.T, spread)
    compactness = [(each**2).sum() for each in (spread, spread + spread @ down.T @ up)]
    losses = {
        "compactness": ratio * np.array(compactness),
        "anchor": np.array([0, ((down @ held @ down.T) * (up @ up.T)).sum()]),
    }
    offsets = reference - centre
    away = _fisher_direction(offsets + offsets @ down.T @ up)
    down = np.vstack([down, away + down.T @ (up @ away)])
    return LinearMap(centre, down, np.vstack([up, away])), losses


def _scaled(rows: Floats) -> Floats:
    scaled: Floats = rows / (np.linalg.norm(rows) or 1)
    return scaled


def _fisher_direction(offsets: Floats) -> Floats:
    """Point at the nearest rows' mean, but along none of the directions in which they differ."""
    near = offsets[np.argsort(squared_lengths(offsets))[:_NEAREST]]
    mean = near.mean(axis=0)
    gram = (residuals := near - mean) @ residuals.T
    gram += (gram.diagonal().mean() or 1) * np.eye(len(gram))
    return _scaled(mean - residuals.T @ np.linalg.solve(gram, residuals @ mean))
