"""Resizing images in an ONNX graph, with the very same bytes as Pillow gives.

An 8-bit network would magnify any difference. ONNX's own Resize is off by one in a few pixels, so
Pillow's filters are written out as two matrix products of whole numbers.
"""

from typing import Literal

import numpy as np

from openset.base.graph_builder import GraphBuilder
from openset.modalities.image.framing import PADDING, Resize

Filter = Literal["bilinear", "bicubic"]

_FIXED_POINT_ONE = np.float64(2**22)  # Pillow rounds its weights to whole multiples of 2^-22
_ZERO = np.float64(0)
_HALF = np.float64(0.5)
_ONE = np.float64(1)
_TWO = np.float64(2)


def resize_in_onnx(
    g: GraphBuilder, image: str, side: int, resize: Resize, tiles: tuple[int, int]
) -> str:
    """Write the resizing of ``Images.row`` as ONNX operators, for one image.

    Parameters
    ----------
    g : GraphBuilder
        The graph that is being written.
    image : str
        The name of a uint8 tensor of shape (height, width, 3), of any size.
    side : int
        The side of one square, in pixels.
    resize : {"stretch", "pad", "crop"}
        How the picture is brought into the square.
    tiles : tuple of (int, int)
        The number of squares across and down.

    Returns
    -------
    str
        The name of a uint8 tensor of shape (side * down, side * across, 3).
    """
    size = np.float64(side)
    shape = g.cast(g.Shape(image, end=2), np.float64)
    starts = g.Mul(shape, _ZERO)
    spans = shape
    targets = g.constant(size * np.array(tiles[::-1]))
    if resize == "crop":
        spans = g.Expand(g.ReduceMin(shape), [2])
        starts = g.Mul(g.Sub(shape, spans), _HALF)
    elif resize == "pad":
        targets = g.Max(g.Round(g.Div(g.Mul(shape, size), g.ReduceMax(shape))), _ONE)
    pixels = resample_in_onnx(g, g.cast(image, np.float64), starts, spans, targets, "bicubic")
    if resize == "pad":
        room = g.Sub(size, targets)
        colour = np.array(PADDING, np.float64)
        before = g.Round(g.Mul(room, _HALF))
        margins = g.cast(g.Concat(before, g.Sub(room, before), axis=0), np.int64)
        # Pad fills every channel with zeros, so the colour is taken off first and added afterwards.
        pixels = g.Add(g.Pad(g.Sub(pixels, colour), margins, "", [0, 1]), colour)
    return g.cast(pixels, np.uint8)


def resample_in_onnx(
    g: GraphBuilder,
    image: str,
    starts: str,
    spans: str,
    targets: str,
    kind: Filter,
    *,
    down_first: bool = False,
) -> str:
    """Resize a box within an image, as Pillow does, in ONNX operators.

    Parameters
    ----------
    g : GraphBuilder
        The graph that is being written.
    image : str
        The name of a float64 tensor of shape (height, width, n_channels), with levels up to 255.
    starts : str
        The name of a float64 pair: the box's top and left, in pixels.
    spans : str
        The name of a float64 pair: the box's height and width.
    targets : str
        The name of a float64 pair: the result's height and width.
    kind : {"bilinear", "bicubic"}
        Pillow's filter.
    down_first : bool, default=False
        Whether the height is resized before the width. The levels are rounded after each pass, so
        the order matters.

    Returns
    -------
    str
        The name of the resized image, in float64 but with whole levels from 0 to 255.
    """
    shape = g.cast(g.Shape(image, end=2), np.float64)
    planes = g.Transpose(image, perm=[2, 1, 0] if down_first else [2, 0, 1])
    for axis in (0, 1) if down_first else (1, 0):
        lengths = (g.Gather(pair, axis) for pair in (shape, starts, spans, targets))
        weighed = g.MatMul(planes, _filter_weights(g, kind, *lengths))
        levels = g.Floor(g.Add(g.Div(weighed, _FIXED_POINT_ONE), _HALF))
        planes = g.Transpose(g.Min(g.Max(levels, _ZERO), np.float64(255)), perm=[0, 2, 1])
    return g.Transpose(planes, perm=[2, 1, 0] if down_first else [1, 2, 0])


def _filter_weights(
    g: GraphBuilder, kind: Filter, length: str, start: str, span: str, target: str
) -> str:
    """Write a filter as a matrix of shape (length, target), for ``span`` pixels from ``start``."""
    scale = g.Div(span, target)
    centres = g.Add(start, g.Mul(g.Range(_HALF, target, _ONE), scale))
    places = g.Unsqueeze(g.Range(_HALF, length, _ONE), [1])
    x = g.Abs(g.Div(g.Sub(places, centres), g.Max(scale, _ONE)))
    if kind == "bilinear":
        weights = g.Max(g.Sub(_ONE, x), _ZERO)
    else:
        # These are the two pieces of Pillow's bicubic kernel, for distances up to 1 and up to 2.
        inner = _polynomial(g, x, 1.5, -2.5, 0, 1)
        outer = _polynomial(g, g.Min(x, _TWO), -0.5, 2.5, -4, 2)
        weights = g.Where(g.Less(x, _ONE), inner, outer)
    weights = g.Mul(g.Div(weights, g.ReduceSum(weights, [0])), _FIXED_POINT_ONE)
    # Halves are rounded away from zero, as in Pillow. ONNX's Round would take the even number.
    return g.Mul(g.Sign(weights), g.Floor(g.Add(g.Abs(weights), _HALF)))


def _polynomial(g: GraphBuilder, x: str, *coefficients: float) -> str:
    """Evaluate a polynomial by Horner's rule. The highest power's coefficient comes first."""
    value = g.constant(np.float64(coefficients[0]))
    for coefficient in coefficients[1:]:
        value = g.Add(g.Mul(value, x), np.float64(coefficient))
    return value
