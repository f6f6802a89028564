"""The exact minimum of DOC's loss where only a linear adapter is learned, with no gradient steps.

For features x at unit length, with mean m, the adapter is the map m + (x - m) A. Both terms of
the loss are then quadratic in A:

    lambda tr(A' C A) + anchor tr((A - I)' B (A - I))

and the minimum is at A = (B + C lambda / anchor)^-1 B.

C is the known samples' covariance within their classes, so the first term is compactness. B is
the reference set's covariance plus half the identity, each scaled to a trace of one. The second
term keeps the features descriptive, by anchoring the reference features where they were. The
identity in it also anchors the directions that no reference image happens to use. So A shrinks
only the directions in which the known samples vary, and cannot draw a whole region to a point.

Last, the map doubles Fisher's direction, which best separates the known samples' mean from the 50
nearest reference images.

The adapter is solved with the scorer, in every fold of cross-fitting, so no sample is held out.
"""

from typing import NamedTuple

import numpy as np

from openset.base.arrays import Floats
from openset.samples.table import Samples
from openset.scorers.adjustments.wrappers import LinearMap
from openset.scorers.numerics.neighbours import squared_lengths

# The weight of the identity in B, where the reference set's covariance has a weight of one.
_ISOTROPY = 0.5
# The number of reference images, nearest to the known mean, that give Fisher's direction.
_NEAREST_REFERENCES = 50


class Solution(NamedTuple):
    """The adapter that minimises DOC's loss.

    Attributes
    ----------
    adapter : LinearMap
        The map to apply to embeddings at unit length.
    losses : dict of str to ndarray of shape (2,)
        The terms "compactness" and "anchor", each without the adapter and then at the minimum.
    """

    adapter: LinearMap
    losses: dict[str, Floats]


def solve_adapter(known: Samples, reference: Floats, ratio: float, rank: int) -> Solution:
    """Find the linear adapter that minimises DOC's loss.

    Parameters
    ----------
    known : Samples
        The training samples, with their labels and with embeddings at unit length.
    reference : ndarray of shape (n_references, n_features)
        The reference images' embeddings, at unit length.
    ratio : float
        lambda / anchor. The higher it is, the more the known classes are drawn together.
    rank : int
        The most directions that the adapter may change.

    Returns
    -------
    Solution
        The adapter, and each term of the loss before and after.
    """
    rows = known.embeddings
    reference = reference.astype(np.float64)
    centre = rows.mean(axis=0, dtype=np.float64)
    width = rows.shape[1]

    # C is spread' spread. One of the ranks is left for Fisher's direction.
    residuals = _with_unit_norm(rows - known.centroids()[known.labels])
    _, singular_values, axes = np.linalg.svd(residuals, full_matrices=False)
    spread = (singular_values[:, None] * axes)[: rank - 1]
    # B weighs each direction by how firmly the reference features are anchored in it.
    centred = _with_unit_norm(reference - reference.mean(axis=0))
    anchoring = (centred.T @ centred + _ISOTROPY / width * np.eye(width)) / (1 + _ISOTROPY)

    # By Woodbury's identity, the minimum is at A = I + down' up.
    down = ratio * np.linalg.solve(anchoring, spread.T).T
    up = -np.linalg.solve(np.eye(len(spread)) + down @ spread.T, spread)
    adapted_spread = spread + spread @ down.T @ up
    losses = {
        "compactness": ratio * np.array([(spread**2).sum(), (adapted_spread**2).sum()]),
        "anchor": np.array([0, ((down @ anchoring @ down.T) * (up @ up.T)).sum()]),
    }

    # One more rank doubles the adapted features along Fisher's direction.
    offsets = reference - centre
    fisher = _fisher_direction(offsets + offsets @ down.T @ up)
    down = np.vstack([down, fisher + down.T @ (up @ fisher)])
    return Solution(LinearMap(centre, down, np.vstack([up, fisher])), losses)


def _with_unit_norm(rows: Floats) -> Floats:
    """Scale a whole array so that its squares sum to one. An array of zeros stays as it is."""
    scaled: Floats = rows / (np.linalg.norm(rows) or 1)
    return scaled


def _fisher_direction(offsets: Floats) -> Floats:
    """Find the unit direction that best separates the origin from the rows that are nearest to it.

    It points at those rows' mean, but avoids the directions in which they differ from each other.
    """
    near = offsets[np.argsort(squared_lengths(offsets))[:_NEAREST_REFERENCES]]
    mean = near.mean(axis=0)
    residuals = near - mean
    gram = residuals @ residuals.T
    # A ridge keeps the system solvable, and damps the correction.
    gram += (gram.diagonal().mean() or 1) * np.eye(len(gram))
    return _with_unit_norm(mean - residuals.T @ np.linalg.solve(gram, residuals @ mean))
