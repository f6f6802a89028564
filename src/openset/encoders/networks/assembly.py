"""Assembling a ``Network`` from an ONNX graph and its weights, without PyTorch."""

import json

import numpy as np
import onnx
from onnx.external_data_helper import set_external_data

from openset.base.archive import pack_arrays, unpack_arrays
from openset.base.arrays import Array
from openset.base.graph_builder import GraphBuilder
from openset.encoders.networks.network import OUTPUT, Network, S, weights_member
from openset.encoders.networks.quantization import quantize_weights
from openset.encoders.networks.specs import BackboneSpec, Spec
from openset.encoders.networks.transformer import depth_of, transformer_graph

# Smaller tensors, such as shapes, stay inside the graph, where ONNX Runtime wants them.
LEAST_SHARED_BYTES = 1024
# A safetensors file starts with the length of its JSON header, in this many bytes.
_HEADER_LENGTH_BYTES = 8


def transformer_network(
    spec: BackboneSpec, tensors: dict[str, Array], heads: int, epsilon: float
) -> Network[BackboneSpec]:
    """Assemble a plain vision transformer from its weights.

    Parameters
    ----------
    spec : BackboneSpec
        What the network takes and gives, and in which precision it runs.
    tensors : dict of str to ndarray
        The weights, named as in ``Embedder``. They are float32 even if ``spec`` asks for int8.
    heads : int
        The number of attention heads in each block.
    epsilon : float
        What layer normalisation adds to the variance.

    Returns
    -------
    Network
        The network, with its weights quantized if ``spec`` asks for int8.
    """
    if spec.precision == "int8":
        tensors = quantize_weights(tensors, depth_of(tensors))
    return assemble_network(spec, transformer_graph(spec, tensors, heads, epsilon), tensors)


def with_tuned_blocks(
    network: Network[BackboneSpec], blocks: dict[str, Array], mix: float, heads: int, epsilon: float
) -> Network[BackboneSpec]:
    """Add trained copies of a transformer's last blocks to it, as a second branch.

    Parameters
    ----------
    network : Network
        A plain vision transformer that gives summaries.
    blocks : dict of str to ndarray
        The trained blocks' float32 weights. Each name starts with ``tuned.N.``, where N is the
        number of the block that was copied, counted from 0.
    mix : float
        The weight of the tuned features in a novelty score, from 0 to 1.
    heads : int
        The number of attention heads in each block.
    epsilon : float
        What layer normalisation adds to the variance.

    Returns
    -------
    Network
        A new network, in the same precision, that gives the tuned features after the summaries.
    """
    tensors = unpack_arrays(network.weights)
    block_count = sum(name.endswith(".norm1.weight") for name in blocks)
    spec = network.spec.model_copy(update={"tuned": block_count, "mix": mix})
    if spec.precision == "int8":
        blocks = quantize_weights(blocks, depth_of(tensors))
    tensors |= blocks
    return assemble_network(spec, transformer_graph(spec, tensors, heads, epsilon), tensors)


def pair_network(
    name: str, first: Network[BackboneSpec], second: Network[BackboneSpec]
) -> Network[BackboneSpec]:
    """Join two backbones into one network that gives the features of both.

    Parameters
    ----------
    name : str
        What messages call the pair.
    first : Network
        The backbone whose features come first.
    second : Network
        The other backbone, which must take pictures of the same size.

    Returns
    -------
    Network
        It gives both backbones' features side by side, each at unit length. Its weights are named
        as in the PyTorch module ``Pair``.
    """
    g = GraphBuilder()
    parts = {"first.": first, "second.": second}
    spec = first.spec.model_copy(update={"name": name, "partner": second.spec})
    halves = [
        g.LpNormalization(part.to_onnx(g, spec.input, prefix)) for prefix, part in parts.items()
    ]
    g.add_alias(g.Concat(*halves, axis=1), OUTPUT)
    image = np.uint8, [1, spec.size, spec.size, 3]
    model = g.model({spec.input: image}, {OUTPUT: (np.float32, [1, "width"])})
    tensors = {
        prefix + key: tensor
        for prefix, part in parts.items()
        for key, tensor in unpack_arrays(part.weights).items()
    }
    return assemble_network(spec, model, tensors)


def assemble_network(spec: S, model: onnx.ModelProto, tensors: dict[str, Array]) -> Network[S]:
    """Make a ``Network`` whose graph points to its large weights and does not hold them.

    Parameters
    ----------
    spec : Spec
        The description of the network.
    model : onnx.ModelProto
        The graph, with its weights inside. It is changed in place.
    tensors : dict of str to ndarray
        The weights to store as safetensors, under the names that they have in the graph.

    Returns
    -------
    Network
        The spec, the serialised graph and the safetensors bytes.
    """
    weights = pack_arrays(tensors)
    return Network(spec, point_to_weights(model, spec, weights, LEAST_SHARED_BYTES), weights)


def point_to_weights(model: onnx.ModelProto, spec: Spec, weights: bytes, least_bytes: int) -> bytes:
    """Replace the weights inside a graph by pointers into the safetensors bytes.

    Parameters
    ----------
    model : onnx.ModelProto
        The graph, with its weights inside. It is changed in place.
    spec : Spec
        It gives the name of the weights' file, which the pointers refer to.
    weights : bytes
        The weights in the safetensors format. A tensor that they lack stays in the graph.
    least_bytes : int
        A tensor that is smaller than this stays in the graph too.

    Returns
    -------
    bytes
        The serialised graph.
    """
    data_start = _HEADER_LENGTH_BYTES + int.from_bytes(weights[:_HEADER_LENGTH_BYTES], "little")
    header = json.loads(weights[_HEADER_LENGTH_BYTES:data_start])
    for tensor in model.graph.initializer:
        if tensor.name in header and len(tensor.raw_data) >= least_bytes:
            begin, end = header[tensor.name]["data_offsets"]
            set_external_data(tensor, weights_member(spec), data_start + begin, end - begin)
            tensor.ClearField("raw_data")
    graph: bytes = model.SerializeToString()
    return graph
