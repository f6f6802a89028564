"""From a Network back to a PyTorch module."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from openset.encoders.networks.network import Network
from openset.encoders.networks.quantization import BY_TOKEN, LINEAR, STEP
from openset.encoders.networks.specs import AdaptedSpec, BackboneSpec, SmallSpec, Spec
from openset.encoders.pytorch.adapted import blank_adapted
from openset.encoders.pytorch.embedder import Embedder, Pair, blank_backbone
from openset.encoders.pytorch.small import SmallTail


def rebuild(network: Network[Spec], *, rounding: bool = True) -> nn.Module:
    """Build the module. With ``rounding`` it rounds as an int8 graph does, and has no gradient."""
    with torch.device("meta"):  # takes no memory, whatever sizes a model file claims
        claimed = sum(each.numel() for each in _blank(network.spec).parameters())
    if claimed > len(network.weights):
        raise ValueError("its weights are too few for its architecture")
    with torch.random.fork_rng(devices=[]):
        module = _blank(network.spec)
    _load_rounded(module, safetensors.torch.load(network.weights), rounding)
    return module.eval()


def _blank(spec: Spec) -> nn.Module:
    if isinstance(spec, AdaptedSpec):
        return blank_adapted(spec)
    if isinstance(spec, SmallSpec):
        return SmallTail(spec)
    assert isinstance(spec, BackboneSpec)
    first, *second = (Embedder(blank_backbone(each), each) for each in (spec, spec.partner) if each)
    return Pair(first, *second) if second else first


def _load_rounded(module: nn.Module, tensors: Mapping[str, Tensor], rounding: bool) -> None:
    """Load the weights, and perhaps round where the graph does, so that scores are spread alike."""
    state = dict(tensors)
    for name in tensors:
        layer, _, part = name.rpartition(".")
        if part == STEP and LINEAR.fullmatch(layer):
            state[f"{layer}.weight"] = (state[f"{layer}.weight"] * state.pop(name)).T
            if rounding:
                hook = partial(_round_inputs, layer.rpartition(".")[2])
                module.get_submodule(layer).register_forward_pre_hook(hook)
    module.load_state_dict(state)


def _round_inputs(kind: str, layer: nn.Module, inputs: Any) -> Tensor:
    tokens: Tensor = inputs[0]
    if kind in BY_TOKEN:
        zero, least = BY_TOKEN[kind]
        tops = (tokens if kind == "fc2" else tokens.abs()).amax(2, keepdim=True)
        step = (tops / (255 - zero)).clamp(min=least)
    else:
        low, high = tokens.amin((1, 2), keepdim=True), tokens.amax((1, 2), keepdim=True)
        step = ((high.clamp(min=0) - low.clamp(max=0)) / 255).clamp(min=1e-6)
    return torch.round(tokens / step) * step
