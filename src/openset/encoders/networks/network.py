"""A network as plain data, in the form that both runners and the model file use."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

from openset.base.graph_builder import OPSET, GraphBuilder
from openset.encoders.networks.specs import Spec
from openset.encoders.networks.vetting import vet_and_count_nodes

# The name of every graph's one output, which is float32 and has the samples along its first axis.
OUTPUT = "embedding"

S_co = TypeVar("S_co", bound=Spec, covariant=True)
S = TypeVar("S", bound=Spec)


def weights_member(spec: Spec) -> str:
    """Name the file that holds a network's weights inside a model file.

    Parameters
    ----------
    spec : Spec
        The network's description, whose class says what part of the model it is.

    Returns
    -------
    str
        A name such as "encoder.safetensors".
    """
    return f"{spec.member}.safetensors"


@dataclass(frozen=True)
class Network(Generic[S_co]):
    """A neural network as data: a description, an ONNX graph and weights.

    The graph points into the safetensors bytes, which PyTorch loads too, so the weights are stored
    once for both runners.

    Attributes
    ----------
    spec : Spec
        What the network takes and gives, and what PyTorch needs to rebuild it.
    graph : bytes
        The serialised ONNX model.
    weights : bytes
        The weights in the safetensors format.
    """

    spec: S_co
    graph: bytes = field(repr=False)
    weights: bytes = field(repr=False)

    @cached_property
    def fingerprint(self) -> bytes:
        """A hash of the weights, the graph and the spec, apart from its name and licence."""
        digest = hashlib.sha256(self.weights)
        digest.update(self.graph)
        digest.update(
            self.spec.model_dump_json(exclude={"name", "licence"}, exclude_defaults=True).encode()
        )
        return digest.digest()

    @cached_property
    def nodes(self) -> int:
        """The number of nodes in the graph. An unsafe graph raises a ValueError."""
        return vet_and_count_nodes(self.graph, weights_member(self.spec), self.spec.more_domains)

    def to_onnx(self, g: GraphBuilder, input_name: str, prefix: str = "") -> str:
        """Copy the network, with its weights, into a larger ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The larger graph.
        input_name : str
            The name of the tensor in ``g`` that the network takes.
        prefix : str, optional
            What is put before each of the network's names, to keep them apart from the others in
            ``g``. By default it is ``spec.member`` and a dot.

        Returns
        -------
        str
            The name of the tensor in ``g`` that holds the network's output.
        """
        import onnx.version_converter
        from onnx.external_data_helper import ExternalDataInfo, uses_external_data

        prefix = prefix or f"{self.spec.member}."
        model = onnx.load_from_string(self.graph)
        for tensor in filter(uses_external_data, model.graph.initializer):
            pointer = ExternalDataInfo(tensor)
            tensor.raw_data = bytes(memoryview(self.weights)[pointer.offset :][: pointer.length])
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
        versions = {opset.domain: opset.version for opset in model.opset_import}
        if versions.get("", OPSET) != OPSET:  # a user's classifier may use another version of ONNX
            model = onnx.version_converter.convert_version(model, OPSET)
        g.opsets |= {name: versions[name] for name in self.spec.more_domains if name in versions}
        graph = onnx.compose.add_prefix_graph(model.graph, prefix)
        g.add_alias(input_name, prefix + self.spec.input)
        g.nodes += graph.node
        g.constants += graph.initializer
        return prefix + OUTPUT

    def members(self) -> dict[str, bytes]:
        """List the files that hold the network inside a model file.

        Returns
        -------
        dict of str to bytes
            The graph and the weights, by file name.
        """
        return {f"{self.spec.member}.onnx": self.graph, weights_member(self.spec): self.weights}


def network_in(members: Mapping[str, bytes], spec: S) -> Network[S]:
    """Take a network out of an archive's files. This is the inverse of ``Network.members``.

    Parameters
    ----------
    members : mapping of str to bytes
        The content of each file in a model file or in a cached export.
    spec : Spec
        The description of the network to take.

    Returns
    -------
    Network
        The network, whose graph has not been vetted yet.

    Raises
    ------
    KeyError
        If its graph or its weights are missing.
    """
    return Network(spec, members[f"{spec.member}.onnx"], members[weights_member(spec)])
