"""Other ways to look at the square that a network takes: an image, or a graph's matrix."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
from PIL import Image

from openset.base.arrays import Ints, Pixels

ViewSet = Literal["rotation", "shift", "random"]

PLAIN = "plain"
TURNS = (PLAIN, "turn-90", "turn-180", "turn-270")
AUGMENTATIONS = (PLAIN, "mirror", "zoom", "mirror-zoom")
ENROLMENT = ("mirror", "dimmer", "brighter")

_MARGIN = 0.1  # of the side, cut from each edge by a zoom
_GAIN = 1.2  # of the light, in a brighter view


def orders_of(views: ViewSet, side: int, seed: int = 0) -> Ints:
    """List, for each of four views, which cell of the flattened square goes to each place.

    The first is the square as it is. The others are drawn once, and shared by all samples.
    """
    square = np.arange(side**2).reshape(side, side)
    others = _VIEW_SETS[views](square, np.random.default_rng(seed))
    return np.stack([square, *others]).reshape(len(TURNS), -1)


def _rotated(square: Ints, rng: np.random.Generator) -> list[Ints]:
    return [np.rot90(square, turns) for turns in range(1, len(TURNS))]


def _shifted(square: Ints, rng: np.random.Generator) -> list[Ints]:
    """Roll rows and columns by the same offset, which is the paper's FCG-shift."""
    offsets = 1 + rng.choice(len(square) - 1, len(TURNS) - 1, replace=False)
    return [np.roll(square, offset, axis=(0, 1)) for offset in offsets]


def _shuffled(square: Ints, rng: np.random.Generator) -> list[Ints]:
    """Put rows and columns through the same permutation, which is the paper's FCG-random."""
    orders = (rng.permutation(len(square)) for _ in TURNS[1:])
    return [square[np.ix_(order, order)] for order in orders]


_VIEW_SETS = {"rotation": _rotated, "shift": _shifted, "random": _shuffled}


def _zoomed(pixels: Pixels) -> Pixels:
    side = len(pixels)
    box = (_MARGIN * side,) * 2 + ((1 - _MARGIN) * side,) * 2
    return np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC, box))


def _changed(pixels: Pixels, sign: int) -> Pixels:
    """Tilt by 5 degrees, crop by 4% an edge, change the exposure, and light from one side."""
    height, width = pixels.shape[:2]
    box = 0.042 * width, 0.042 * height, 0.958 * width, 0.958 * height
    tilted = Image.fromarray(pixels).rotate(4.8 * sign, Image.Resampling.BICUBIC)
    levels = np.asarray(tilted.resize((width, height), Image.Resampling.BICUBIC, box)) / 255
    lit = levels ** (1.22**sign) * (1 + 0.15 * sign * np.linspace(-1, 1, width))[:, None]
    changed: Pixels = np.rint(255 * lit.clip(0, 1)).astype(np.uint8)
    return changed


def relit_view(quarters: int, *, brighter: bool) -> str:
    """Name the view that is turned by so many quarters, in a brighter or a dimmer light."""
    return f"{TURNS[quarters]}-{'lit' if brighter else 'dimmed'}"


def _relit(pixels: Pixels, quarters: int, gain: float) -> Pixels:
    relit: Pixels = np.rint(gain * np.rot90(pixels, quarters)).clip(0, 255).astype(np.uint8)
    return relit


VIEWS: dict[str, Callable[[Pixels], Pixels]] = {
    **{name: partial(np.rot90, k=turns) for turns, name in enumerate(TURNS)},
    "mirror": np.fliplr,
    "zoom": _zoomed,
    "mirror-zoom": lambda pixels: np.fliplr(_zoomed(pixels)),
    "dimmer": partial(_changed, sign=1),
    "brighter": partial(_changed, sign=-1),
    **{
        relit_view(quarters, brighter=brighter): partial(_relit, quarters=quarters, gain=gain)
        for quarters in range(len(TURNS))
        for brighter, gain in ((True, _GAIN), (False, 1 / _GAIN))
    },
}
