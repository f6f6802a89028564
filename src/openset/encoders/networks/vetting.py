"""What an ONNX graph from a model file may hold: arithmetic, with no loop and no other file.

The fields are read by their numbers in onnx.proto, since importing ``onnx`` would double the time
that one prediction takes.
"""

from collections import defaultdict
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

MOST_NODES = 20_000

_GRAPH, _NOT_IN_MODEL = 7, {20, 25}  # training, functions
_NODE, _WEIGHT, _NOT_IN_GRAPH = 1, 5, {15}  # sparse weights
_OPERATOR, _ATTRIBUTE, _DOMAIN = 4, 5, 7
_TENSOR, _NOT_IN_ATTRIBUTE = 5, {6, 10, 11, 22, 23}  # graphs, lists of tensors, sparse tensors
_EXTERNAL, _KEY, _VALUE = 13, 1, 2
_OUR_EXTRAS = {b"DynamicQuantizeMatMul", b"MatMulIntegerToFloat"}


def vetted_nodes(graph: bytes, weights_member: str, more_domains: tuple[str, ...] = ()) -> int:
    """Count a graph's nodes, and raise a ValueError if it holds what openset never writes."""
    count = 0
    allowed = {b"", b"ai.onnx", *(domain.encode() for domain in more_domains)}
    for each in _fields(graph, _NOT_IN_MODEL)[_GRAPH]:
        parts = _fields(each, _NOT_IN_GRAPH)
        if (count := count + len(parts[_NODE])) > MOST_NODES:
            raise ValueError(f"its network has over {MOST_NODES:,} nodes")
        for tensor in parts[_WEIGHT]:
            _check_place(tensor, weights_member.encode())
        for node in map(_fields, parts[_NODE]):
            if set(node[_DOMAIN]) - allowed and not set(node[_OPERATOR]) <= _OUR_EXTRAS:
                raise ValueError("its network has an operator from outside ONNX")
            for attribute in node[_ATTRIBUTE]:
                for tensor in _fields(attribute, _NOT_IN_ATTRIBUTE)[_TENSOR]:
                    _check_place(tensor, None)
    return count


def _check_place(tensor: bytes, allowed: bytes | None) -> None:
    for entry in map(_fields, _fields(tensor)[_EXTERNAL]):
        if b"location" in entry[_KEY] and entry[_VALUE] != [allowed]:
            raise ValueError("its network points to another file")


def _fields(message: bytes, banned: set[int] | None = None) -> dict[int, list[Any]]:
    fields: dict[int, list[Any]] = defaultdict(list)
    for field in UnknownFieldSet(Empty.FromString(message)):
        fields[field.field_number].append(field.data)
    if banned and banned & fields.keys():
        raise ValueError("its network has a loop, a function or a sparse tensor")
    return fields
