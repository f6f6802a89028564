"""From a PyTorch module to a Network: an ONNX graph and the weights that it shares."""

import json
import logging
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from onnx.external_data_helper import set_external_data
from torch import nn

from openset.base.archive import pack_arrays, unpack_arrays
from openset.base.arrays import Array
from openset.base.errors import OpensetError, cause_of
from openset.base.graph_builder import OPSET, GraphBuilder
from openset.encoders.embedder import Embedder
from openset.encoders.network import OUTPUT, Network, S, weights_member
from openset.encoders.quantization import rounded
from openset.encoders.runners import OnnxRunner
from openset.encoders.specs import BackboneSpec, Spec, TracedSpec
from openset.encoders.transformer import is_plain, transformer_graph

# The runners' features may differ by this share of their length. Rounding gives about 1e-6.
TOLERANCE = 1e-3
INT8_TOLERANCE = 0.2  # against float32. DINOv2-small gives about 0.07.
_LEAST_SHARED_BYTES = 1024  # ONNX Runtime wants small tensors, such as shapes, inside the graph

# A tail's graph holds none of its weights, so the tails of a benchmark are traced only once.
_tail_graphs: dict[str, bytes] = {}


def export_backbone(backbone: nn.Module, spec: BackboneSpec) -> Network[BackboneSpec]:
    """Export a backbone, which is given in float32 whatever precision ``spec`` asks for."""
    module = Embedder(backbone, spec)
    images = np.random.default_rng(0).integers(0, 256, (2, spec.size, spec.size, 3), np.uint8)
    plain, whole_numbers = is_plain(module.backbone, spec), spec.precision == "int8"
    if whole_numbers and not plain:
        raise OpensetError(
            f"only plain vision transformers run in int8, and {spec.name} is not one; "
            "use --set precision=float32"
        )
    try:
        tensors = _tensors_of(module)
        if whole_numbers:
            tensors = rounded(tensors, len(module.backbone.blocks))
        model = (
            transformer_graph(module.backbone, spec, tensors)
            if plain
            else _trace(module, spec, torch.from_numpy(images))
        )
        weights = pack_arrays(tensors)
        network = Network(spec, _sharing(model, spec, weights, _LEAST_SHARED_BYTES), weights)
        return _checked(network, module, images, INT8_TOLERANCE if whole_numbers else TOLERANCE)
    except Exception as error:  # the exporter has no common error type
        raise OpensetError(
            f"cannot run {spec.name} at {spec.size} px: {cause_of(error)}; "
            "choose another --backbone or --size"
        ) from error


def export_pair(
    name: str, first: Network[BackboneSpec], second: Network[BackboneSpec]
) -> Network[BackboneSpec]:
    """Join two exported backbones of one size, with their weights named as ``Pair`` names them."""
    g, parts = GraphBuilder(), {"first.": first, "second.": second}
    spec = first.spec.model_copy(update={"name": name, "partner": second.spec})
    halves = (g.LpNormalization(each.to_onnx(g, spec.input, key)) for key, each in parts.items())
    g.call(g.Concat(*halves, axis=1), OUTPUT)
    image = np.uint8, [1, spec.size, spec.size, 3]
    model = g.model({spec.input: image}, {OUTPUT: (np.float32, [1, "width"])})
    weights = pack_arrays(
        {key + k: v for key, each in parts.items() for k, v in unpack_arrays(each.weights).items()}
    )
    return Network(spec, _sharing(model, spec, weights, _LEAST_SHARED_BYTES), weights)


def export_tail(module: nn.Module, spec: S, row: Array) -> Network[S]:
    """Export a trained tail that lies on the CPU. ``row`` is one of its inputs."""
    weights, key, rows = pack_arrays(_tensors_of(module.eval())), repr(spec), np.stack([row, row])
    if key not in _tail_graphs or isinstance(spec, TracedSpec):  # that spec says nothing of it
        _tail_graphs[key] = _sharing(_trace(module, spec, torch.from_numpy(rows)), spec, weights, 0)
    return _checked(Network(spec, _tail_graphs[key], weights), module, rows, TOLERANCE)


def _tensors_of(module: nn.Module) -> dict[str, Array]:
    return {name: each.numpy() for name, each in module.state_dict().items()}


def _checked(network: Network[S], module: nn.Module, inputs: Array, share: float) -> Network[S]:
    with torch.inference_mode():
        expected = module(torch.from_numpy(inputs)).numpy()[0]
    gap = np.linalg.norm(OnnxRunner(network).run(inputs[:1]) - expected)
    if not gap <= share * np.linalg.norm(expected):
        raise ValueError("ONNX Runtime and PyTorch disagree, or the features are not finite")
    return network


def _sharing(model: onnx.ModelProto, spec: Spec, weights: bytes, least: int) -> bytes:
    """Replace each tensor of ``least`` bytes or more by its place in the safetensors bytes."""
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
                opset_version=OPSET,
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
