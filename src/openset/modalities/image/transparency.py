"""Choosing the ground, which is the plain colour behind a picture's transparent parts.

The ground is white, as on paper, unless what is drawn would vanish on white. A cut-out with a white
border, or a page with round corners, loses nothing there and stays on white.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from openset.base.arrays import Mask

_WHITE = 255
_OTHER_GROUNDS = (0, 128)  # black, and grey for a drawing in both white and black
_FAINT = 16  # a picture whose levels all lie this close together is as good as blank
_NOISE = 4  # compression may move a pixel this many levels away from the ground
_CELLS = 32  # outlines are compared on a grid with so many cells along the longer side
_REACH = 3  # an outline within so many cells of something visible is only that thing's border
_MOST_LOST = 0.25  # the share of a drawing's outline that may vanish on white
_MOST_COVERED = 0.5  # a drawing covers at most this share of the frame, and a page or a card more


def flatten_transparency(layer: Image.Image) -> Image.Image:
    """Put a transparent picture on a plain ground, against which it can be seen.

    Parameters
    ----------
    layer : PIL.Image.Image
        A picture in mode LA or RGBA.

    Returns
    -------
    PIL.Image.Image
        The picture in mode L or RGB. It is on white, or else on black or grey if that loses less
        of its outline.
    """
    colours = layer.convert(layer.mode.removesuffix("A"))
    alpha = _visible_alpha(colours, layer.getchannel("A"))
    on_white = _paste_on_ground(colours, alpha, _WHITE)
    # A nearly even alpha draws no outline that could vanish.
    if _spread(alpha) <= _FAINT or _lost_share(on_white, alpha, _WHITE) <= _MOST_LOST:
        return on_white
    pictures = {_WHITE: on_white}
    pictures |= {ground: _paste_on_ground(colours, alpha, ground) for ground in _OTHER_GROUNDS}
    best = min(pictures, key=lambda ground: _lost_share(pictures[ground], alpha, ground))
    return pictures[best]


def _visible_alpha(colours: Image.Image, alpha: Image.Image) -> Image.Image:
    """Mend an alpha that hides everything: one that was left at zero, or that runs from 0 to 1."""
    most = int(np.max(alpha.getextrema()))
    if most > _FAINT:
        return alpha
    if most:
        return alpha.point([min(255, 255 * level // most) for level in range(256)])
    return Image.new("L", alpha.size, 255) if _spread(colours) else alpha


def _paste_on_ground(colours: Image.Image, alpha: Image.Image, ground: int) -> Image.Image:
    picture = Image.new("L", colours.size, ground).convert(colours.mode)
    picture.paste(colours, mask=alpha)
    return picture


def _spread(image: Image.Image) -> int:
    """Give the widest difference between two levels of one band."""
    return int(np.ptp(np.atleast_2d(np.array(image.getextrema())), axis=1).max())


def _lost_share(picture: Image.Image, alpha: Image.Image, ground: int) -> float:
    """Measure how much of a drawing's outline cannot be seen in the flattened picture."""
    if _spread(picture) <= _FAINT:
        return 1
    opacity = np.asarray(alpha)
    drawn = opacity > opacity.max() // 2
    if drawn.mean() > _MOST_COVERED:
        return 0
    edges = np.diff(drawn, axis=0, prepend=drawn[:1]) | np.diff(drawn, axis=1, prepend=drawn[:, :1])
    outline = _in_cells(edges)
    stands_out = [255 if abs(level - ground) > _NOISE else 0 for level in range(256)]
    marks = picture.point(stands_out * len(picture.getbands()))
    shown = _in_cells(np.asarray(marks.convert("L")) > 0)
    window = (2 * _REACH + 1,) * 2
    near_shown = sliding_window_view(np.pad(shown, _REACH), window).any(axis=(2, 3))
    return float((outline & ~near_shown).sum() / outline.sum())


def _in_cells(marked: Mask) -> Mask:
    """Mark the cells of a coarse grid that hold any marked pixel."""
    step = math.ceil(max(marked.shape) / _CELLS)
    for axis in (0, 1):
        marked = np.logical_or.reduceat(marked, np.arange(0, marked.shape[axis], step), axis=axis)
    return marked
