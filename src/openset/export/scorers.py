"""Scorers in an ONNX graph, for one sample. Each function mirrors that scorer's ``score``."""

from collections.abc import Callable
from typing import Any

import numpy as np

from openset.base.arrays import Array
from openset.base.sketch import Sketch
from openset.scoring import memory, spacing, support
from openset.scoring.blend import Blend
from openset.scoring.centroid import Centroid
from openset.scoring.geometry import Points
from openset.scoring.head import Head
from openset.scoring.knn import Knn
from openset.scoring.mahalanobis import Mahalanobis, Whitening
from openset.scoring.prototype import Prototype
from openset.scoring.residual import Residual
from openset.scoring.templates import Templates

Answer = tuple[str, str]  # the novelty and the class's number, both scalars

_ONE = np.float64(1)


def unit_length(g: Sketch, x: str) -> str:
    return g.Div(x, g.Max(g.Sqrt(_sum(g, g.Mul(x, x))), np.float64(1e-300)))


def _double(g: Sketch, array: Array) -> str:
    """Stored as it is."""
    return g.cast(g.constant(array), np.float64)


def _sum(g: Sketch, x: str) -> str:
    return g.ReduceSum(x, [-1], keepdims=0)


def _mean(g: Sketch, x: str) -> str:
    return g.ReduceMean(x, [-1], keepdims=0)


def _top(g: Sketch, x: str) -> str:
    return g.ReduceMax(x, keepdims=0)


def _best(g: Sketch, x: str) -> str:
    return g.Squeeze(g.several(2, "TopK", x, [1])[1])


def _squared(g: Sketch, points: Points, x: str) -> str:
    gaps = g.Sub(_double(g, points.rows), x)
    return _sum(g, g.Mul(gaps, gaps))


def _nearest(g: Sketch, points: Points, squared: str, k: int) -> tuple[str, str, str]:
    """Their distances and rows, and the class of the first."""
    least, rows = g.several(2, "TopK", squared, [min(k, len(points.rows))], largest=0)
    return g.Sqrt(least), rows, g.Gather(points.labels.astype(np.int64), g.Gather(rows, 0))


def _whitened(g: Sketch, whitening: Whitening, x: str) -> str:
    plain = g.Mul(x, whitening.base)
    if not len(whitening.gains):
        return plain
    axes = _double(g, whitening.axes)
    return g.Add(plain, g.MatMul(axes, g.Mul(g.MatMul(x, axes), _double(g, whitening.gains))))


def _logits(g: Sketch, head: Head, x: str) -> str:
    return g.Add(g.MatMul(x, _double(g, head.weights)), _double(g, head.biases))


def _ratio(g: Sketch, scorer: spacing.Spacing, squared: str) -> str:
    distances, rows, _ = _nearest(g, scorer.points, squared, spacing.SPACED_BY)
    return g.Div(_mean(g, distances), _mean(g, g.Gather(scorer.spacing, rows)))


def _joined(g: Sketch, *scalars: str) -> str:
    return g.Concat(*(g.Reshape(each, [1]) for each in scalars), axis=0)


def _neighbours(g: Sketch, scorer: Knn | Centroid | Templates, x: str) -> Answer:
    k = int(scorer.neighbours) if isinstance(scorer, Knn) else 1
    distances, _, label = _nearest(g, scorer.points, _squared(g, scorer.points, x), k)
    return _mean(g, distances), label


def _mahalanobis(g: Sketch, scorer: Mahalanobis, x: str) -> Answer:
    return _neighbours(g, scorer.whitened, _whitened(g, scorer.whitening, x))


def _prototype(g: Sketch, scorer: Prototype, x: str) -> Answer:
    distance = _neighbours(g, scorer.centroid, x)[0]
    return g.Mul(distance, distance), _best(g, _logits(g, scorer.head, x))


def _residual(g: Sketch, scorer: Residual, x: str) -> Answer:
    return _mean(g, g.Mul(x, x)), _neighbours(g, scorer.centroid, x)[1]


def _blend(g: Sketch, scorer: Blend, x: str) -> Answer:
    cues = scorer.cues
    logits = _logits(g, cues.head, x)
    values = _joined(
        g,
        g.Neg(g.Min(_top(g, logits), _double(g, cues.logit_cap))),
        _mahalanobis(g, cues.mahalanobis, x)[0],
        _ratio(g, cues.spacing, _squared(g, cues.spacing.points, x)),
    )
    return _mean(g, g.Div(g.Sub(values, scorer.means), scorer.deviations)), _best(g, logits)


def _support(g: Sketch, scorer: support.Support, x: str) -> Answer:
    points, classes = scorer.points, len(scorer.own_bandwidths)
    squared = _squared(g, points, x)
    of_centres = g.Gather(squared, scorer.centres)
    joint = g.MatMul(g.Exp(g.Div(of_centres, -scorer.joint_bandwidth)), scorer.joint)
    parts = g.Mul(g.Exp(g.Div(squared, -scorer.own_bandwidths[points.labels])), scorer.own)
    own = g.ScatterElements(np.zeros(classes), points.labels, parts, reduction="add")
    whitened = _whitened(g, scorer.whitening, x)
    root = np.sqrt(scorer.joint_bandwidth)
    whitened = unit_length(g, whitened) if scorer.on_sphere else g.Div(whitened, root)
    others = scorer.whitened_points
    near, _, label = _nearest(g, others, _squared(g, others, whitened), support.NEIGHBOURS)
    terms = _joined(
        g,
        g.Sub(_ONE, _top(g, joint)),
        g.Sub(_ONE, _top(g, own)),
        _mean(g, g.Mul(near, near)),
        _ratio(g, scorer.spacing, squared),
    )
    nudge = g.Mul(g.cast(g.Equal(np.arange(classes), label), np.float64), np.float64(support.NUDGE))
    return _sum(g, g.Mul(terms, np.array(support.WEIGHTS))), _best(g, g.Add(joint, nudge))


def _memory(g: Sketch, scorer: memory.Memory, x: str) -> Answer:
    """``x`` is a grid of patches, or else one row."""
    moved = g.Reshape(g.Sub(x, _double(g, scorer.centre)), [-1, len(scorer.centre)])
    patches = g.MatMul(g.cast(moved, np.float32), scorer.whitening)
    columns = [
        g.ReduceMin(g.Gemm(patches, rows, lengths, alpha=-2.0, transB=1), [1])
        for rows, lengths in scorer.by_class
    ]
    squared = g.Add(g.Concat(*columns, axis=1), g.ReduceSumSquare(patches, [1]))
    distances = g.Transpose(g.Sqrt(g.Relu(squared)))
    label = _best(g, g.Neg(_mean(g, distances)))
    shape = g.Slice(g.Concat([1, 1, 1, 1], g.Shape(x, end=-1), axis=0), [-4], [6])
    grid = g.Reshape(g.Gather(distances, label), shape)
    around = g.AveragePool(grid, kernel_shape=[3, 3], pads=[1] * 4)
    smoothed = g.Reshape(g.Mean(grid, around), [-1])
    worst = g.several(2, "TopK", smoothed, g.Min(g.Shape(smoothed), [memory.WORST]))[0]
    return g.cast(_mean(g, worst), np.float64), label


EXPORTED: dict[str, Callable[[Sketch, Any, str], Answer]] = {
    "blend": _blend,
    "centroid": _neighbours,
    "knn": _neighbours,
    "mahalanobis": _mahalanobis,
    "memory": _memory,
    "prototype": _prototype,
    "residual": _residual,
    "support": _support,
    "templates": _neighbours,
}
