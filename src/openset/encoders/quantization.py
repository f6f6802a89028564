"""A transformer's middle blocks in 8-bit integers: the same arithmetic on every device.

Weights have a step for each output. Activations get theirs as they come, from one image alone.
The first block stays in floating point, since rounding there grows through all the others. So does
the last, which costs next to nothing.
"""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from openset.base.arrays import Array
from openset.base.graph_builder import GraphBuilder

STEP = "step"  # beside a layer's "weight", which is then inputs x outputs

_LINEAR = re.compile(r"(?:\w+\.)?backbone\.blocks\.(\d+)\.(attn\.(qkv|proj)|mlp\.fc[12])")
_LOWEST_GELU = 0.17
# The layers whose inputs have a step for each token: the level of zero, and the least step.
_BY_TOKEN = {"proj": (128, 1e-6), "fc2": (16, _LOWEST_GELU / 16)}


def rounded(tensors: Mapping[str, Array], depth: int) -> dict[str, Array]:
    result = dict(tensors)
    for name, weight in tensors.items():
        layer = name.removesuffix(".weight")
        if (match := _LINEAR.fullmatch(layer)) and 0 < int(match[1]) < depth - 1:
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
    if (kind := layer.rpartition(".")[2]) not in _BY_TOKEN:
        return g.DynamicQuantizeMatMul(tokens, weight, step, "", bias, **ours)
    zero, least = _BY_TOKEN[kind]
    tops = g.ReduceMax(tokens if kind == "fc2" else g.Abs(tokens), [1])
    steps = g.Max(g.Div(tops, 255.0 - zero), least)
    zeros = np.full(count, zero, np.uint8)
    levels = g.QuantizeLinear(tokens, g.Reshape(steps, [-1]), zeros, axis=0)
    sums = g.MatMulIntegerToFloat(levels, weight, 1.0, step, np.uint8(zero), **ours)
    return g.Add(g.Mul(sums, steps), bias)


def load_rounded(module: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """Load the weights, and round where the graph does, so that scores are spread alike."""
    state = dict(tensors)
    for name in tensors:
        layer, _, part = name.rpartition(".")
        if part == STEP and _LINEAR.fullmatch(layer):
            state[f"{layer}.weight"] = (state[f"{layer}.weight"] * state.pop(name)).T
            hook = partial(_round_inputs, layer.rpartition(".")[2])
            module.get_submodule(layer).register_forward_pre_hook(hook)
    module.load_state_dict(state)


def _round_inputs(kind: str, layer: nn.Module, inputs: Any) -> Tensor:
    tokens: Tensor = inputs[0]
    if kind in _BY_TOKEN:
        zero, least = _BY_TOKEN[kind]
        tops = (tokens if kind == "fc2" else tokens.abs()).amax(2, keepdim=True)
        step = (tops / (255 - zero)).clamp(min=least)
    else:
        low, high = tokens.amin((1, 2), keepdim=True), tokens.amax((1, 2), keepdim=True)
        step = ((high.clamp(min=0) - low.clamp(max=0)) / 255).clamp(min=1e-6)
    return torch.round(tokens / step) * step
