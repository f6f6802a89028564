"""Running a transformer's middle blocks in 8-bit integers, with the same rounding on every device.

A quantized value is a whole number, its *level*, times a *step*. A layer's weights have one step
for each output. The steps of its inputs are worked out as they come, from one image alone.

The first block stays in floating point, since rounding there grows through all the others. So does
the last block, which costs next to nothing.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Array
from openset.base.graph_builder import GraphBuilder

# A quantized layer has a tensor of this name beside its "weight", with a step for each output. The
# weight is then transposed, to the shape (n_inputs, n_outputs).
STEP = "step"

# The name of a linear layer inside a block. The first group is the number of the block.
LINEAR_LAYER = re.compile(
    r"(?:\w+\.)?(?:backbone\.blocks|tuned)\.(\d+)\.(attn\.(qkv|proj)|mlp\.fc[12])"
)
# GELU's output goes no farther below zero than this.
_LOWEST_GELU = 0.17


class TokenLevels(NamedTuple):
    """How the input of a layer is mapped to the levels 0 to 255, one token at a time.

    Attributes
    ----------
    zero : int
        The level that stands for the value 0. The levels under it stand for negative values.
    least_step : float
        The smallest difference in value that two neighbouring levels may stand for.
    """

    zero: int
    least_step: float


# These layers' inputs get a step for each token. The others' get one step for the whole image.
PER_TOKEN_LAYERS = {"proj": TokenLevels(128, 1e-6), "fc2": TokenLevels(16, _LOWEST_GELU / 16)}


def quantize_weights(tensors: Mapping[str, Array], depth: int) -> dict[str, Array]:
    """Round the linear layers of a transformer's middle blocks to 8-bit integers.

    Parameters
    ----------
    tensors : mapping of str to ndarray
        The float32 weights, named as in ``Embedder``.
    depth : int
        The number of blocks in the whole transformer, which tells which block is the last.

    Returns
    -------
    dict of str to ndarray
        The same tensors, except that each quantized weight is int8 and transposed, and has its
        steps beside it.

    Examples
    --------
    >>> weight = np.array([[1.0, -0.25]], np.float32)
    >>> stored = quantize_weights({"backbone.blocks.1.mlp.fc1.weight": weight}, depth=3)
    >>> stored["backbone.blocks.1.mlp.fc1.weight"].tolist()
    [[127], [-32]]
    """
    result = dict(tensors)
    for name, weight in tensors.items():
        layer = name.removesuffix(".weight")
        match = LINEAR_LAYER.fullmatch(layer)
        if match and 0 < int(match[1]) < depth - 1:
            # An x86 processor without the VNNI instructions adds each two neighbouring products
            # in 16 bits, and would clip them if their weights added up to over 128.
            pair_sums = weight[:, ::2] + weight[:, 1::2]
            step = np.abs(np.hstack([weight, pair_sums])).max(axis=1).clip(1e-30) / 127
            result[name] = np.rint(weight.T / step).astype(np.int8)
            result[f"{layer}.{STEP}"] = step
    return result


def write_quantized_linear(g: GraphBuilder, tokens: str, token_count: int, layer: str) -> str:
    """Write a quantized linear layer into an ONNX graph.

    Parameters
    ----------
    g : GraphBuilder
        The graph that is being written.
    tokens : str
        The name of the layer's float32 input, of shape (token_count, n_inputs).
    token_count : int
        The number of tokens in one image.
    layer : str
        The layer's name, with which the names of its weight, step and bias start.

    Returns
    -------
    str
        The name of the float32 output, of shape (token_count, n_outputs).
    """
    weight, step, bias = (f"{layer}.{part}" for part in ("weight", STEP, "bias"))
    domain = "com.microsoft"  # these operators are ONNX Runtime's own
    kind = layer.rpartition(".")[2]
    if kind not in PER_TOKEN_LAYERS:
        return g.DynamicQuantizeMatMul(tokens, weight, step, "", bias, domain=domain)
    zero, least_step = PER_TOKEN_LAYERS[kind]
    # The input of fc2 comes from GELU, whose few negative values ``least_step`` leaves room for.
    largest = g.ReduceMax(tokens if kind == "fc2" else g.Abs(tokens), [1])
    token_steps = g.Max(g.Div(largest, 255.0 - zero), least_step)
    zeros = np.full(token_count, zero, np.uint8)
    levels = g.QuantizeLinear(tokens, g.Reshape(token_steps, [-1]), zeros, axis=0)
    sums = g.MatMulIntegerToFloat(levels, weight, 1.0, step, np.uint8(zero), domain=domain)
    return g.Add(g.Mul(sums, token_steps), bias)
