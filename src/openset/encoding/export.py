"""From a PyTorch module to a Network: an ONNX graph and the weights that it shares."""

import hashlib
import json
import logging
import warnings
from typing import Any

import numpy as np
import onnx
import safetensors.torch
import torch
from onnx.external_data_helper import set_external_data

from openset.base.errors import OpensetError, cause_of
from openset.encoding.embedder import Embedder
from openset.encoding.network import INPUT, OUTPUT, WEIGHTS_MEMBER, Network, NetworkSpec
from openset.encoding.runners import OnnxRunner

# The runners' features may differ by this share of their length. Rounding gives about 1e-6.
TOLERANCE = 1e-3
_OPSET = 20
_LEAST_SHARED_BYTES = 1024  # ONNX Runtime wants small tensors, such as shapes, inside the graph


def export(embedder: Embedder, spec: NetworkSpec) -> Network:
    """Export, and check on random images that ONNX Runtime gives what PyTorch does."""
    images = np.random.default_rng(0).integers(0, 256, (2, spec.size, spec.size, 3), np.uint8)
    tensors = {name: value.contiguous().clone() for name, value in embedder.state_dict().items()}
    weights = safetensors.torch.save(tensors)
    try:
        with torch.inference_mode():
            expected = embedder(torch.from_numpy(images)).numpy()
        graph = _trace(embedder, torch.from_numpy(images))
        _share_weights(graph, weights)
        network = Network(spec, graph.SerializeToString(), weights)
        gap = np.linalg.norm(OnnxRunner(network).run(images[:1]) - expected[0])
        if not gap <= TOLERANCE * np.linalg.norm(expected[0]):
            raise ValueError("ONNX Runtime and PyTorch disagree, or the features are not finite")
    except Exception as error:  # the exporter has no common error type
        raise OpensetError(
            f"cannot run {spec.name} at {spec.size} px: {cause_of(error)}; "
            "choose another --backbone or --size"
        ) from error
    return network


def _trace(embedder: Embedder, example: torch.Tensor) -> onnx.ModelProto:
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                embedder,
                (example,),
                input_names=[INPUT],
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


def _share_weights(model: onnx.ModelProto, weights: bytes) -> None:
    """Replace each tensor of the graph by its place in the safetensors bytes, if it has one."""
    start = 8 + int.from_bytes(weights[:8], "little")
    data = memoryview(weights)[start:]
    places = {}
    for entry in json.loads(weights[8:start]).values():
        begin, end = entry["data_offsets"]
        places[hashlib.sha256(data[begin:end]).digest()] = (start + begin, end - begin)
    for tensor in model.graph.initializer:
        place = places.get(hashlib.sha256(tensor.raw_data).digest())
        if place and place[1] >= _LEAST_SHARED_BYTES:
            set_external_data(tensor, WEIGHTS_MEMBER, *place)
            tensor.ClearField("raw_data")
