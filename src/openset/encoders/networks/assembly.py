"""Making a Network of a graph and its weights, for what needs no PyTorch."""

import json

import numpy as np
import onnx
from onnx.external_data_helper import set_external_data

from openset.base.archive import pack_arrays, unpack_arrays
from openset.base.arrays import Array
from openset.base.graph_builder import GraphBuilder
from openset.encoders.networks.network import OUTPUT, Network, S, weights_member
from openset.encoders.networks.quantization import rounded
from openset.encoders.networks.specs import BackboneSpec, Spec
from openset.encoders.networks.transformer import depth_of, transformer_graph

LEAST_SHARED_BYTES = 1024  # ONNX Runtime wants small tensors, such as shapes, inside the graph


def transformer_network(
    spec: BackboneSpec, tensors: dict[str, Array], heads: int, epsilon: float
) -> Network[BackboneSpec]:
    """Assemble a plain transformer, from float32 weights whatever precision ``spec`` asks for."""
    tensors = rounded(tensors, depth_of(tensors)) if spec.precision == "int8" else tensors
    return assembled(spec, transformer_graph(spec, tensors, heads, epsilon), tensors)


def with_tuned_blocks(
    network: Network[BackboneSpec], blocks: dict[str, Array], mix: float, heads: int, epsilon: float
) -> Network[BackboneSpec]:
    """Add trained copies of its last blocks, in float32, to a network that gives summaries."""
    tensors = unpack_arrays(network.weights)
    count = sum(name.endswith(".norm1.weight") for name in blocks)
    spec = network.spec.model_copy(update={"tuned": count, "mix": mix})
    tensors |= rounded(blocks, depth_of(tensors)) if spec.precision == "int8" else blocks
    return assembled(spec, transformer_graph(spec, tensors, heads, epsilon), tensors)


def pair_network(
    name: str, first: Network[BackboneSpec], second: Network[BackboneSpec]
) -> Network[BackboneSpec]:
    """Join two backbones of one size, with their weights named as ``Pair`` names them."""
    g, parts = GraphBuilder(), {"first.": first, "second.": second}
    spec = first.spec.model_copy(update={"name": name, "partner": second.spec})
    halves = (g.LpNormalization(each.to_onnx(g, spec.input, key)) for key, each in parts.items())
    g.call(g.Concat(*halves, axis=1), OUTPUT)
    image = np.uint8, [1, spec.size, spec.size, 3]
    model = g.model({spec.input: image}, {OUTPUT: (np.float32, [1, "width"])})
    tensors = {
        key + k: v for key, each in parts.items() for k, v in unpack_arrays(each.weights).items()
    }
    return assembled(spec, model, tensors)


def assembled(spec: S, model: onnx.ModelProto, tensors: dict[str, Array]) -> Network[S]:
    weights = pack_arrays(tensors)
    return Network(spec, sharing(model, spec, weights, LEAST_SHARED_BYTES), weights)


def sharing(model: onnx.ModelProto, spec: Spec, weights: bytes, least: int) -> bytes:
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
