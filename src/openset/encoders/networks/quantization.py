"""A transformer's middle blocks in 8-bit integers: the same arithmetic on every device.

Weights have a step for each output. Activations get theirs as they come, from one image alone.
The first block stays in floating point, since rounding there grows through all the others. So does
the last, which costs next to nothing.
"""

import re
from collections.abc import Mapping

import numpy as np

from openset.base.arrays import Array
from openset.base.graph_builder import GraphBuilder

STEP = "step"  # beside a layer's "weight", which is then inputs x outputs

LINEAR = re.compile(r"(?:\w+\.)?(?:backbone\.blocks|tuned)\.(\d+)\.(attn\.(qkv|proj)|mlp\.fc[12])")
_LOWEST_GELU = 0.17
# The layers whose inputs have a step for each token: the level of zero, and the least step.
BY_TOKEN = {"proj": (128, 1e-6), "fc2": (16, _LOWEST_GELU / 16)}


def rounded(tensors: Mapping[str, Array], depth: int) -> dict[str, Array]:
    result = dict(tensors)
    for name, weight in tensors.items():
        layer = name.removesuffix(".weight")
        if (match := LINEAR.fullmatch(layer)) and 0 < int(match[1]) < depth - 1:
            # Without VNNI, x86 adds each two neighbouring products in 16 bits, and would clip
            # them if their weights added up to over 128.
            pairs = weight[:, ::2] + weight[:, 1::2]
            step = np.abs(np.hstack([weight, pairs])).max(axis=1).clip(1e-30) / 127
            result[name] = np.rint(weight.T / step).astype(np.int8)
            result[f"{layer}.{STEP}"] = step
    return result


def product(g: GraphBuilder, tokens: str, count: int, layer: str) -> str:
    """Write a quantized linear layer on ``count`` tokens in an ONNX graph."""
    weight, step, bias = (f"{layer}.{part}" for part in ("weight", STEP, "bias"))
    ours = {"domain": "com.microsoft"}
    if (kind := layer.rpartition(".")[2]) not in BY_TOKEN:
        return g.DynamicQuantizeMatMul(tokens, weight, step, "", bias, **ours)
    zero, least = BY_TOKEN[kind]
    tops = g.ReduceMax(tokens if kind == "fc2" else g.Abs(tokens), [1])
    steps = g.Max(g.Div(tops, 255.0 - zero), least)
    zeros = np.full(count, zero, np.uint8)
    levels = g.QuantizeLinear(tokens, g.Reshape(steps, [-1]), zeros, axis=0)
    sums = g.MatMulIntegerToFloat(levels, weight, 1.0, step, np.uint8(zero), **ours)
    return g.Add(g.Mul(sums, steps), bias)
