"""Rebuilding a PyTorch module from a ``Network``, to train it or to run it on a GPU."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from openset.encoders.networks.network import Network
from openset.encoders.networks.quantization import LINEAR_LAYER, PER_TOKEN_LAYERS, STEP
from openset.encoders.networks.specs import AdaptedSpec, BackboneSpec, SmallSpec, Spec
from openset.encoders.pytorch.adapted import blank_adapted
from openset.encoders.pytorch.embedder import Embedder, Pair, blank_backbone
from openset.encoders.pytorch.small import SmallTail


def rebuild(network: Network[Spec], *, rounding: bool = True) -> nn.Module:
    """Build the PyTorch module that a network's spec describes, and load its weights.

    Parameters
    ----------
    network : Network
        A timm backbone, a pair of them, or a tail with an ``AdaptedSpec`` or a ``SmallSpec``.
    rounding : bool, default=True
        Whether the quantized layers of an int8 network round their inputs as its ONNX graph does,
        so that scores are spread alike on every device. No gradient passes through rounding, so
        training needs False.

    Returns
    -------
    torch.nn.Module
        The module on the CPU, in float32 and in evaluation mode.

    Raises
    ------
    ValueError
        If timm lacks the architecture, or if it has more parameters than the weights have bytes.
    """
    # On the meta device a module takes no memory, whatever sizes a model file claims.
    with torch.device("meta"):
        parameter_count = sum(each.numel() for each in _blank_module(network.spec).parameters())
    if parameter_count > len(network.weights):
        raise ValueError("its weights are too few for its architecture")
    with torch.random.fork_rng(devices=[]):  # leave the caller's random state as it is
        module = _blank_module(network.spec)
    _load_weights(module, safetensors.torch.load(network.weights), rounding)
    return module.eval()


def _blank_module(spec: Spec) -> nn.Module:
    """Build the module that a spec describes, with untrained weights."""
    if isinstance(spec, AdaptedSpec):
        return blank_adapted(spec)
    if isinstance(spec, SmallSpec):
        return SmallTail(spec)
    assert isinstance(spec, BackboneSpec)
    first = Embedder(blank_backbone(spec), spec)
    if not spec.partner:
        return first
    return Pair(first, Embedder(blank_backbone(spec.partner), spec.partner))


def _load_weights(module: nn.Module, tensors: Mapping[str, Tensor], rounding: bool) -> None:
    """Load the weights, turning int8 back into floats. ``rounding`` is as in ``rebuild``."""
    state = dict(tensors)
    for name in tensors:
        layer, _, part = name.rpartition(".")
        if part == STEP and LINEAR_LAYER.fullmatch(layer):
            state[f"{layer}.weight"] = (state[f"{layer}.weight"] * state.pop(name)).T
            if rounding:
                hook = partial(_round_inputs, layer.rpartition(".")[2])
                module.get_submodule(layer).register_forward_pre_hook(hook)
    module.load_state_dict(state)


def _round_inputs(kind: str, layer: nn.Module, inputs: Any) -> Tensor:
    """Round a layer's input (n_samples, n_tokens, width) as ``write_quantized_linear`` does.

    This is a forward pre-hook. ``kind`` is the last part of the layer's name, such as "fc2".
    """
    tokens: Tensor = inputs[0]
    if kind in PER_TOKEN_LAYERS:
        zero, least_step = PER_TOKEN_LAYERS[kind]
        largest = (tokens if kind == "fc2" else tokens.abs()).amax(2, keepdim=True)
        step = (largest / (255 - zero)).clamp(min=least_step)
    else:
        low = tokens.amin((1, 2), keepdim=True)
        high = tokens.amax((1, 2), keepdim=True)
        step = ((high.clamp(min=0) - low.clamp(max=0)) / 255).clamp(min=1e-6)
    return torch.round(tokens / step) * step
