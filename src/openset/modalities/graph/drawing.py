"""A call matrix as a picture, with its axes and a key."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from openset.base.arrays import Array
from openset.modalities.graph.matrix import SIDE

_CELL, _MARGIN, _WHOLE = 6, 52, 492  # pixels
_KEY = (1, 10, 100, 1000)  # calls
_INK, _RULE = "#1b2230", "#e3e7ee"


def drawn(row: Array, *, by_degrees: bool) -> Image.Image:
    """Callers run down and callees across. ``by_degrees``, both are banded by the calls made."""
    side, bands = SIDE * _CELL, math.isqrt(SIDE)
    picture = Image.new("RGB", (_WHOLE - 40, _WHOLE), "white")
    picture.paste(_coloured(row.reshape(SIDE, SIDE)).resize((side, side), 0), (_MARGIN, _MARGIN))
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(16)
    for band in range(bands + 1):
        at, end = _MARGIN + band * side // bands, _MARGIN + side
        draw.line((at, _MARGIN, at, end), _RULE)
        draw.line((_MARGIN, at, end, at), _RULE)
        if by_degrees and band < bands:
            words, middle = f"{2**band // 2}{'+' * (band > 1)}", at + side // bands // 2
            draw.text((middle, _MARGIN - 5), words, _INK, font, "ms")
            draw.text((_MARGIN - 3, middle), words, _INK, font, "rm")
    order = ", by the calls that they make" if by_degrees else ", by kind"
    draw.text((_MARGIN + side // 2, 18), f"functions called{order}", _INK, font, "ms")
    title = Image.new("RGB", (side, 20), "white")
    ImageDraw.Draw(title).text((side // 2, 15), f"functions calling{order}", _INK, font, "ms")
    picture.paste(title.transpose(Image.Transpose.ROTATE_90), (0, _MARGIN))
    draw.text((_MARGIN, _WHOLE - 28), "calls:", _INK, font, "lm")
    for number, calls in enumerate(_KEY):
        left = _MARGIN + 60 + 78 * number
        picture.paste(_coloured(np.full((18, 18), np.log1p(calls))), (left, _WHOLE - 37))
        draw.text((left + 24, _WHOLE - 28), f"{calls:,}", _INK, font, "lm")
    return picture


def _coloured(cells: Array) -> Image.Image:
    shares = np.where(cells > 0, 0.25 + 0.75 * (cells / np.log1p(_KEY[-1])).clip(max=1), 0)
    grey = Image.fromarray((255 * shares).astype(np.uint8))
    return ImageOps.colorize(grey, "white", "#0a1030", mid="#3572d4")
