"""Other ways to look at the square of bytes that a network takes."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image

from openset.base.arrays import Ints, Pixels

PLAIN = "plain"
TURNS = (PLAIN, "turn-90", "turn-180", "turn-270")
AUGMENTATIONS = (PLAIN, "mirror", "zoom", "mirror-zoom")

_MARGIN = 0.1  # of the side, cut from each edge by a zoom


def turned_orders(side: int) -> Ints:
    """For each of TURNS, which cell of the flattened square goes to each place."""
    square = np.arange(side**2).reshape(side, side)
    return np.stack([np.rot90(square, turns).ravel() for turns in range(len(TURNS))])


def _zoomed(pixels: Pixels) -> Pixels:
    side = len(pixels)
    box = (_MARGIN * side,) * 2 + ((1 - _MARGIN) * side,) * 2
    return np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC, box))


VIEWS: dict[str, Callable[[Pixels], Pixels]] = {
    **{name: partial(np.rot90, k=turns) for turns, name in enumerate(TURNS)},
    "mirror": np.fliplr,
    "zoom": _zoomed,
    "mirror-zoom": lambda pixels: np.fliplr(_zoomed(pixels)),
}
