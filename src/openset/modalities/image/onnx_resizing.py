"""Preprocessing in an ONNX graph, to the byte: an 8-bit network would magnify any difference.

ONNX's own Resize is off by one in a few pixels, so Pillow's filters are written out as two
matrix products of whole numbers.
"""

from typing import Literal

import numpy as np

from openset.base.graph_builder import GraphBuilder
from openset.modalities.image.framing import PADDING, Resize

Filter = Literal["bilinear", "bicubic"]

_UNIT = np.float64(2**22)  # of Pillow's fixed-point weights
_HALF, _ZERO, _ONE, _TWO = map(np.float64, (0.5, 0, 1, 2))


def resized(g: GraphBuilder, image: str, side: int, resize: Resize, tiles: tuple[int, int]) -> str:
    """From height x width x 3 bytes of any size to those that ``Images.row`` gives."""
    size, shape = np.float64(side), g.cast(g.Shape(image, end=2), np.float64)
    starts, spans = g.Mul(shape, _ZERO), shape
    targets = g.constant(size * np.array(tiles[::-1]))
    if resize == "crop":
        spans = g.Expand(g.ReduceMin(shape), [2])
        starts = g.Mul(g.Sub(shape, spans), _HALF)
    elif resize == "pad":
        targets = g.Max(g.Round(g.Div(g.Mul(shape, size), g.ReduceMax(shape))), _ONE)
    pixels = resampled(g, g.cast(image, np.float64), starts, spans, targets, "bicubic")
    if resize == "pad":
        room, colour = g.Sub(size, targets), np.array(PADDING, np.float64)
        before = g.Round(g.Mul(room, _HALF))
        margins = g.cast(g.Concat(before, g.Sub(room, before), axis=0), np.int64)
        pixels = g.Add(g.Pad(g.Sub(pixels, colour), margins, "", [0, 1]), colour)
    return g.cast(pixels, np.uint8)


def resampled(
    g: GraphBuilder,
    image: str,
    starts: str,
    spans: str,
    targets: str,
    kind: Filter,
    *,
    down_first: bool = False,
) -> str:
    """Resize the box of ``starts`` and ``spans`` to ``targets``, each a height and a width.

    The image is height x width x channels. It and those lengths are in double precision.
    """
    shape = g.cast(g.Shape(image, end=2), np.float64)
    planes = g.Transpose(image, perm=[2, 1, 0] if down_first else [2, 0, 1])
    for axis in (0, 1) if down_first else (1, 0):
        lengths = (g.Gather(each, axis) for each in (shape, starts, spans, targets))
        weighed = g.MatMul(planes, _weights(g, kind, *lengths))
        levels = g.Floor(g.Add(g.Div(weighed, _UNIT), _HALF))
        planes = g.Transpose(g.Min(g.Max(levels, _ZERO), np.float64(255)), perm=[0, 2, 1])
    return g.Transpose(planes, perm=[2, 1, 0] if down_first else [1, 2, 0])


def _weights(g: GraphBuilder, kind: Filter, length: str, start: str, span: str, target: str) -> str:
    """Write the filter as a length x target matrix, for ``span`` pixels from ``start`` on."""
    scale = g.Div(span, target)
    centres = g.Add(start, g.Mul(g.Range(_HALF, target, _ONE), scale))
    places = g.Unsqueeze(g.Range(_HALF, length, _ONE), [1])
    x = g.Abs(g.Div(g.Sub(places, centres), g.Max(scale, _ONE)))
    if kind == "bilinear":
        weights = g.Max(g.Sub(_ONE, x), _ZERO)
    else:
        inner = _polynomial(g, x, 1.5, -2.5, 0, 1)
        outer = _polynomial(g, g.Min(x, _TWO), -0.5, 2.5, -4, 2)
        weights = g.Where(g.Less(x, _ONE), inner, outer)
    weights = g.Mul(g.Div(weights, g.ReduceSum(weights, [0])), _UNIT)
    return g.Mul(g.Sign(weights), g.Floor(g.Add(g.Abs(weights), _HALF)))


def _polynomial(g: GraphBuilder, x: str, *coefficients: float) -> str:
    value = g.constant(np.float64(coefficients[0]))
    for coefficient in coefficients[1:]:
        value = g.Add(g.Mul(value, x), np.float64(coefficient))
    return value
