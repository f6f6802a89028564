"""Views of a sample: turned, shuffled, mirrored or relit versions of its square.

The square is what a network takes: a resized image, or a graph's call matrix. Some methods train on
views, and some add them to the examples, so that such changes do not make a sample unknown.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
from PIL import Image

from openset.base.arrays import Ints, Pixels

# The ways in which the method ``fd`` can rearrange a square, to learn from telling them apart.
ViewSet = Literal["rotation", "shift", "random"]

# The names of views of a picture, which are keys of ``VIEWS``.
PLAIN = "plain"  # the picture as it is
TURNS = (PLAIN, "turn-90", "turn-180", "turn-270")  # anticlockwise
AUGMENTATIONS = (PLAIN, "mirror", "zoom", "mirror-zoom")  # DOC trains on the first few of these
ENROLMENT = ("mirror", "dimmer", "brighter")  # an augmented fit also encodes these views

_MARGIN = 0.1  # a zoom cuts this share of the side from each edge
_GAIN = 1.2  # a relit view multiplies or divides the levels by this


def view_orders(views: ViewSet, side: int, seed: int = 0) -> Ints:
    """Describe four views of a square as permutations of its cells.

    The first view is the square as it is. The other three are drawn once, and all samples share
    them.

    Parameters
    ----------
    views : {"rotation", "shift", "random"}
        Whether the views are quarter turns, or roll the rows and the columns by one offset, or
        put them through one random permutation.
    side : int
        The number of cells along each side of the square.
    seed : int, default=0
        The seed of the offsets or the permutations.

    Returns
    -------
    ndarray of int, of shape (4, side * side)
        For each view, the indices that make it: ``square.ravel()[order]`` is the flattened view.

    Examples
    --------
    >>> view_orders("rotation", side=2).tolist()
    [[0, 1, 2, 3], [1, 3, 0, 2], [3, 2, 1, 0], [2, 0, 3, 1]]
    """
    square = np.arange(side**2).reshape(side, side)
    others = _VIEW_SETS[views](square, np.random.default_rng(seed))
    return np.stack([square, *others]).reshape(len(TURNS), -1)


def _rotations(square: Ints, rng: np.random.Generator) -> list[Ints]:
    return [np.rot90(square, turns) for turns in range(1, len(TURNS))]


def _shifts(square: Ints, rng: np.random.Generator) -> list[Ints]:
    """Roll rows and columns by the same offset, which is the paper's FCG-shift."""
    offsets = 1 + rng.choice(len(square) - 1, len(TURNS) - 1, replace=False)
    return [np.roll(square, offset, axis=(0, 1)) for offset in offsets]


def _shuffles(square: Ints, rng: np.random.Generator) -> list[Ints]:
    """Put rows and columns through the same permutation, which is the paper's FCG-random."""
    orders = (rng.permutation(len(square)) for _ in TURNS[1:])
    return [square[np.ix_(order, order)] for order in orders]


_VIEW_SETS = {"rotation": _rotations, "shift": _shifts, "random": _shuffles}


def _zoom_in(pixels: Pixels) -> Pixels:
    side = len(pixels)
    start = _MARGIN * side
    end = (1 - _MARGIN) * side
    box = start, start, end, end
    return np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC, box))


def _tilt_and_relight(pixels: Pixels, sign: int) -> Pixels:
    """Tilt a picture by 5 degrees, crop 4% from each edge, and change its exposure unevenly.

    A ``sign`` of 1 makes it dimmer. With -1 it is brighter, and is tilted and lit the other way.
    """
    height, width = pixels.shape[:2]
    box = 0.042 * width, 0.042 * height, 0.958 * width, 0.958 * height
    tilted = Image.fromarray(pixels).rotate(4.8 * sign, Image.Resampling.BICUBIC)
    levels = np.asarray(tilted.resize((width, height), Image.Resampling.BICUBIC, box)) / 255
    lit = levels ** (1.22**sign) * (1 + 0.15 * sign * np.linspace(-1, 1, width))[:, None]
    changed: Pixels = np.rint(255 * lit.clip(0, 1)).astype(np.uint8)
    return changed


def relit_view(quarters: int, *, brighter: bool) -> str:
    """Name the view that is turned, and in a brighter or a dimmer light.

    Parameters
    ----------
    quarters : int
        The number of quarter turns, from 0 to 3.
    brighter : bool
        Whether the light is brighter than in the picture, or else dimmer.

    Returns
    -------
    str
        The view's key in ``VIEWS``, such as "turn-90-lit".
    """
    return f"{TURNS[quarters]}-{'lit' if brighter else 'dimmed'}"


def _turn_and_relight(pixels: Pixels, quarters: int, gain: float) -> Pixels:
    relit: Pixels = np.rint(gain * np.rot90(pixels, quarters)).clip(0, 255).astype(np.uint8)
    return relit


# The function that makes each view of a picture, by the view's name.
VIEWS: dict[str, Callable[[Pixels], Pixels]] = {
    **{name: partial(np.rot90, k=turns) for turns, name in enumerate(TURNS)},
    "mirror": np.fliplr,
    "zoom": _zoom_in,
    "mirror-zoom": lambda pixels: np.fliplr(_zoom_in(pixels)),
    "dimmer": partial(_tilt_and_relight, sign=1),
    "brighter": partial(_tilt_and_relight, sign=-1),
    **{
        relit_view(quarters, brighter=brighter): partial(
            _turn_and_relight, quarters=quarters, gain=gain
        )
        for quarters in range(len(TURNS))
        for brighter, gain in ((True, _GAIN), (False, 1 / _GAIN))
    },
}
