"""From a PyTorch module to a Network: an ONNX graph and the weights that it shares."""

import json
import logging
import warnings
from typing import Any

import numpy as np
import onnx
import safetensors.torch
import torch
from onnx.external_data_helper import set_external_data
from torch import nn

from openset.base.arrays import Array
from openset.base.errors import OpensetError, cause_of
from openset.encoding.network import OUTPUT, Network, S, weights_member
from openset.encoding.runners import OnnxRunner
from openset.encoding.specs import BackboneSpec, Spec

# The runners' features may differ by this share of their length. Rounding gives about 1e-6.
TOLERANCE = 1e-3
_OPSET = 20
_LEAST_SHARED_BYTES = 1024  # ONNX Runtime wants small tensors, such as shapes, inside the graph

# A tail's graph holds none of its weights, so the tails of a benchmark are traced only once.
_tail_graphs: dict[str, bytes] = {}


def export_backbone(module: nn.Module, spec: BackboneSpec) -> Network[BackboneSpec]:
    images = np.random.default_rng(0).integers(0, 256, (2, spec.size, spec.size, 3), np.uint8)
    try:
        weights = _weights_of(module)
        graph = _graph_of(module, spec, images, weights, _LEAST_SHARED_BYTES)
        return _checked(Network(spec, graph, weights), module, images)
    except Exception as error:  # the exporter has no common error type
        raise OpensetError(
            f"cannot run {spec.name} at {spec.size} px: {cause_of(error)}; "
            "choose another --backbone or --size"
        ) from error


def export_tail(module: nn.Module, spec: S, row: Array) -> Network[S]:
    """``module`` lies on the CPU, and ``row`` is one of its inputs."""
    weights, key, rows = _weights_of(module.eval()), repr(spec), np.stack([row, row])
    if key not in _tail_graphs:
        _tail_graphs[key] = _graph_of(module, spec, rows, weights, 0)
    return _checked(Network(spec, _tail_graphs[key], weights), module, rows)


def _weights_of(module: nn.Module) -> bytes:
    state = module.state_dict()
    return safetensors.torch.save({name: each.contiguous().clone() for name, each in state.items()})


def _checked(network: Network[S], module: nn.Module, inputs: Array) -> Network[S]:
    with torch.inference_mode():
        expected = module(torch.from_numpy(inputs)).numpy()[0]
    gap = np.linalg.norm(OnnxRunner(network).run(inputs[:1]) - expected)
    if not gap <= TOLERANCE * np.linalg.norm(expected):
        raise ValueError("ONNX Runtime and PyTorch disagree, or the features are not finite")
    return network


def _graph_of(module: nn.Module, spec: Spec, inputs: Array, weights: bytes, least: int) -> bytes:
    """Each tensor of ``least`` bytes or more is replaced by its place in the safetensors bytes."""
    model = _trace(module, spec, torch.from_numpy(inputs))
    start = 8 + int.from_bytes(weights[:8], "little")
    places = json.loads(weights[8:start])
    for tensor in model.graph.initializer:
        if tensor.name in places and len(tensor.raw_data) >= least:
            begin, end = places[tensor.name]["data_offsets"]
            set_external_data(tensor, weights_member(spec), start + begin, end - begin)
            tensor.ClearField("raw_data")
    graph: bytes = model.SerializeToString()
    return graph


def _trace(module: nn.Module, spec: Spec, example: torch.Tensor) -> onnx.ModelProto:
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module,
                (example,),
                input_names=[spec.input],
                output_names=[OUTPUT],
                dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
                opset_version=_OPSET,
                optimize=False,  # folded weights could not be shared; ONNX Runtime folds on loading
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter's notes hold stack traces, and so the paths of the machine that made the file.
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    return model
