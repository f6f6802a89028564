"""Which summaries of its patches a vision transformer gives beside its class token.

The class token says what a picture shows, in the terms of everyday objects. Cells, grains and
gestures all look alike in those terms, and differ in texture and shape, which the patches of
earlier blocks still hold. Three statistics summarise the patches of one block:

1. their mean over the whole frame;
2. their mean with the middle of the frame weighed most, since the subject usually lies there;
3. their standard deviation under the same weights.

Each is brought to unit length, and is added to that of one more block. That is done for an early
pair of blocks and for a late pair, which makes six summaries.
"""

import numpy as np

from openset.base.arrays import Floats

LEAST_BLOCKS = 4  # so that the first summarised block, a quarter of the way in, exists
SUMMARY_COUNT = 6
TUNED_COUNT = 3  # a tuned branch gives its class token and the two means of its last patches

# The weights fall off from the middle as a Gaussian, whose deviation is this share of the side.
_CENTRE_WIDTH = 0.17


def summarised_blocks(depth: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """Choose the blocks whose patches are summarised.

    The last block is not among them, because its patches need not be computed otherwise.

    Parameters
    ----------
    depth : int
        The number of blocks in the transformer, which is at least ``LEAST_BLOCKS``.

    Returns
    -------
    tuple of two pairs of int
        The early pair of blocks and then the late pair, counted from 1.

    Examples
    --------
    >>> summarised_blocks(12)
    ((3, 6), (9, 11))
    """
    return (depth // 4, depth // 2), (3 * depth // 4, depth - 1)


def patch_weights(side: int) -> Floats:
    """Weigh the patches of a square grid in two ways: all alike, and the middle most.

    Parameters
    ----------
    side : int
        The number of patches along the grid.

    Returns
    -------
    ndarray of shape (2, side * side)
        The uniform weights, and then the centred ones. Each row sums to one.
    """
    places = (np.arange(side) + 0.5) / side - 0.5
    squared_radii = np.add.outer(places**2, places**2).ravel()
    weights = np.stack([np.ones(side**2), np.exp(-squared_radii / (2 * _CENTRE_WIDTH**2))])
    normalised: Floats = weights / weights.sum(axis=1, keepdims=True)
    return normalised.astype(np.float32)
