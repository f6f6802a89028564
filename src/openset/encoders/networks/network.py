"""A network as plain data, in the form that both runners and the model file use."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

from openset.base.graph_builder import OPSET, GraphBuilder
from openset.encoders.networks.specs import Spec
from openset.encoders.networks.vetting import vetted_nodes

OUTPUT = "embedding"  # float32, batch x width

S_co = TypeVar("S_co", bound=Spec, covariant=True)
S = TypeVar("S", bound=Spec)


def weights_member(spec: Spec) -> str:
    return f"{spec.member}.safetensors"


@dataclass(frozen=True)
class Network(Generic[S_co]):
    """The ONNX graph points into the safetensors bytes, so the weights are stored once."""

    spec: S_co
    graph: bytes = field(repr=False)
    weights: bytes = field(repr=False)

    @cached_property
    def fingerprint(self) -> bytes:
        digest = hashlib.sha256(self.weights)
        digest.update(self.graph)
        digest.update(
            self.spec.model_dump_json(exclude={"name", "licence"}, exclude_defaults=True).encode()
        )
        return digest.digest()

    @cached_property
    def nodes(self) -> int:
        """Count the nodes, and refuse a graph that could reach beyond its model file."""
        return vetted_nodes(self.graph, weights_member(self.spec), self.spec.more_domains)

    def to_onnx(self, g: GraphBuilder, given: str, prefix: str = "") -> str:
        """Copy the network, weights and all, into a larger graph, where it takes ``given``."""
        import onnx.version_converter
        from onnx.external_data_helper import ExternalDataInfo, uses_external_data

        prefix = prefix or f"{self.spec.member}."
        model = onnx.load_from_string(self.graph)
        for tensor in filter(uses_external_data, model.graph.initializer):
            place = ExternalDataInfo(tensor)
            tensor.raw_data = bytes(memoryview(self.weights)[place.offset :][: place.length])
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
        versions = {each.domain: each.version for each in model.opset_import}
        if versions.get("", OPSET) != OPSET:  # a user's graph has the version that it came with
            model = onnx.version_converter.convert_version(model, OPSET)
        g.opsets |= {name: versions[name] for name in self.spec.more_domains if name in versions}
        graph = onnx.compose.add_prefix_graph(model.graph, prefix)
        g.call(given, prefix + self.spec.input)
        g.nodes += graph.node
        g.constants += graph.initializer
        return prefix + OUTPUT

    def members(self) -> dict[str, bytes]:
        return {f"{self.spec.member}.onnx": self.graph, weights_member(self.spec): self.weights}


def network_in(members: Mapping[str, bytes], spec: S) -> Network[S]:
    return Network(spec, members[f"{spec.member}.onnx"], members[weights_member(spec)])
