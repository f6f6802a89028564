"""A network as plain data, in the form that both runners and the model file use."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

INPUT = "image"  # uint8, batch x size x size x 3
OUTPUT = "embedding"  # float32, batch x width
GRAPH_MEMBER = "encoder.onnx"
WEIGHTS_MEMBER = "encoder.safetensors"


class NetworkSpec(BaseModel):
    """What PyTorch needs, beside the weights, to build the network again."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    architecture: str  # a timm architecture
    arguments: dict[str, int]
    mean: tuple[float, ...] = Field(min_length=3, max_length=3)
    std: tuple[float, ...] = Field(min_length=3, max_length=3)
    size: PositiveInt


@dataclass(frozen=True)
class Network:
    """The ONNX graph points into the safetensors bytes, so the weights are stored once."""

    spec: NetworkSpec
    graph: bytes = field(repr=False)
    weights: bytes = field(repr=False)

    @cached_property
    def fingerprint(self) -> bytes:
        digest = hashlib.sha256(self.weights)
        digest.update(self.graph)
        digest.update(self.spec.model_dump_json(exclude={"name"}).encode())
        return digest.digest()

    def members(self) -> dict[str, bytes]:
        return {GRAPH_MEMBER: self.graph, WEIGHTS_MEMBER: self.weights}

    @classmethod
    def from_members(cls, spec: NetworkSpec, members: Mapping[str, bytes]) -> Self:
        return cls(spec, members[GRAPH_MEMBER], members[WEIGHTS_MEMBER])
