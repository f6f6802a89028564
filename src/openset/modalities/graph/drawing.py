"""Drawing a graph's call matrix as a picture, with its axes and a key."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from openset.base.arrays import Array
from openset.modalities.graph.matrix import SIDE

# These sizes are in pixels.
_CELL = 6
_MARGIN = 52  # above the matrix and to its left, for the labels
_WIDTH = 452
_HEIGHT = 492

_KEY = (1, 10, 100, 1000)  # the numbers of calls whose colours the key shows
_TEXT_COLOUR = "#1b2230"
_GRID_COLOUR = "#e3e7ee"
_SIDE_IN_PIXELS = SIDE * _CELL

_Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def draw_matrix(row: Array, *, by_degrees: bool) -> Image.Image:
    """Draw a call matrix, with the callers running down and the callees across.

    Parameters
    ----------
    row : ndarray of shape (SIDE * SIDE,)
        The flattened matrix, as ``call_matrix`` makes it.
    by_degrees : bool
        Whether the functions were clustered by their numbers of calls alone. The axes are then
        labelled with the number of calls that the functions make.

    Returns
    -------
    PIL.Image.Image
        An RGB picture, in which a darker cell has more calls.
    """
    picture = Image.new("RGB", (_WIDTH, _HEIGHT), "white")
    cells = _colour_cells(row.reshape(SIDE, SIDE))
    matrix = cells.resize((_SIDE_IN_PIXELS, _SIDE_IN_PIXELS), Image.Resampling.NEAREST)
    picture.paste(matrix, (_MARGIN, _MARGIN))
    font = ImageFont.load_default(16)
    _draw_grid(picture, font, by_degrees=by_degrees)
    _draw_titles(picture, font, ", by the calls that they make" if by_degrees else ", by kind")
    _draw_key(picture, font)
    return picture


def _draw_grid(picture: Image.Image, font: _Font, *, by_degrees: bool) -> None:
    """Rule the matrix into bands. With ``by_degrees``, label each by the calls made: 0, 1, 2+..."""
    draw = ImageDraw.Draw(picture)
    bands = math.isqrt(SIDE)
    end = _MARGIN + _SIDE_IN_PIXELS
    for band in range(bands + 1):
        start = _MARGIN + band * _SIDE_IN_PIXELS // bands
        draw.line((start, _MARGIN, start, end), _GRID_COLOUR)
        draw.line((_MARGIN, start, end, start), _GRID_COLOUR)
        if by_degrees and band < bands:
            fewest_calls = 2**band // 2
            label = f"{fewest_calls}+" if band > 1 else str(fewest_calls)
            middle = start + _SIDE_IN_PIXELS // bands // 2
            draw.text((middle, _MARGIN - 5), label, _TEXT_COLOUR, font, "ms")
            draw.text((_MARGIN - 3, middle), label, _TEXT_COLOUR, font, "rm")


def _draw_titles(picture: Image.Image, font: _Font, order: str) -> None:
    """Title the two axes. ``order`` ends each title, and says how the functions are sorted."""
    middle = _SIDE_IN_PIXELS // 2
    draw = ImageDraw.Draw(picture)
    draw.text((_MARGIN + middle, 18), f"functions called{order}", _TEXT_COLOUR, font, "ms")
    title = Image.new("RGB", (_SIDE_IN_PIXELS, 20), "white")
    ImageDraw.Draw(title).text((middle, 15), f"functions calling{order}", _TEXT_COLOUR, font, "ms")
    picture.paste(title.transpose(Image.Transpose.ROTATE_90), (0, _MARGIN))


def _draw_key(picture: Image.Image, font: _Font) -> None:
    draw = ImageDraw.Draw(picture)
    draw.text((_MARGIN, _HEIGHT - 28), "calls:", _TEXT_COLOUR, font, "lm")
    for number, calls in enumerate(_KEY):
        left = _MARGIN + 60 + 78 * number
        picture.paste(_colour_cells(np.full((18, 18), np.log1p(calls))), (left, _HEIGHT - 37))
        draw.text((left + 24, _HEIGHT - 28), f"{calls:,}", _TEXT_COLOUR, font, "lm")


def _colour_cells(cells: Array) -> Image.Image:
    """Colour log counts: white for no calls, and from light to dark blue for 1 to 1,000."""
    shares = np.where(cells > 0, 0.25 + 0.75 * (cells / np.log1p(_KEY[-1])).clip(max=1), 0)
    grey = Image.fromarray((255 * shares).astype(np.uint8))
    return ImageOps.colorize(grey, "white", "#0a1030", mid="#3572d4")
