"""Checking that an ONNX graph from a model file holds only arithmetic: no loop, no other file.

The fields are read by their numbers in onnx.proto, since importing ``onnx`` would double the time
that one prediction takes.
"""

from collections import defaultdict
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

_MOST_NODES = 20_000

# The numbers of the fields in onnx.proto, message by message, and of those that are refused.
# ModelProto:
_GRAPH = 7
_NOT_IN_MODEL = {20, 25}  # training, functions
# GraphProto:
_NODE = 1
_WEIGHT = 5
_NOT_IN_GRAPH = {15}  # sparse weights
# NodeProto:
_OPERATOR = 4
_ATTRIBUTE = 5
_DOMAIN = 7
# AttributeProto:
_TENSOR = 5
_NOT_IN_ATTRIBUTE = {6, 10, 11, 22, 23}  # graphs, lists of tensors, sparse tensors
# TensorProto, and each of its entries that say where external data lies:
_EXTERNAL = 13
_KEY = 1
_VALUE = 2

# An int8 graph needs these operators of ONNX Runtime's, which standard ONNX lacks.
_INT8_OPERATORS = {b"DynamicQuantizeMatMul", b"MatMulIntegerToFloat"}


def vet_and_count_nodes(
    graph: bytes, weights_member: str, more_domains: tuple[str, ...] = ()
) -> int:
    """Check that a graph holds nothing that openset would never write, and count its nodes.

    Parameters
    ----------
    graph : bytes
        A serialised ONNX model, which is not trusted.
    weights_member : str
        The name of the only file that its weights may point to.
    more_domains : tuple of str, default=()
        The domains of operators that are allowed beyond standard ONNX.

    Returns
    -------
    int
        The number of nodes.

    Raises
    ------
    ValueError
        If the graph has too many nodes, a foreign operator, a subgraph such as a loop, a function,
        a sparse tensor, or a pointer to another file.
    """
    count = 0
    allowed_domains = {b"", b"ai.onnx", *(domain.encode() for domain in more_domains)}
    for graph_message in _fields(graph, _NOT_IN_MODEL)[_GRAPH]:
        parts = _fields(graph_message, _NOT_IN_GRAPH)
        count += len(parts[_NODE])
        if count > _MOST_NODES:
            raise ValueError(f"its network has over {_MOST_NODES:,} nodes")
        for tensor in parts[_WEIGHT]:
            _check_location(tensor, weights_member.encode())
        for node in map(_fields, parts[_NODE]):
            is_foreign = bool(set(node[_DOMAIN]) - allowed_domains)
            if is_foreign and not set(node[_OPERATOR]) <= _INT8_OPERATORS:
                raise ValueError("its network has an operator from outside ONNX")
            for attribute in node[_ATTRIBUTE]:
                for tensor in _fields(attribute, _NOT_IN_ATTRIBUTE)[_TENSOR]:
                    _check_location(tensor, None)
    return count


def _check_location(tensor: bytes, allowed_file: bytes | None) -> None:
    """Refuse a tensor whose data lies in another file than the allowed one. None allows no file."""
    for entry in map(_fields, _fields(tensor)[_EXTERNAL]):
        if b"location" in entry[_KEY] and entry[_VALUE] != [allowed_file]:
            raise ValueError("its network points to another file")


def _fields(message: bytes, banned: set[int] | None = None) -> dict[int, list[Any]]:
    """Read a protobuf message's values by field number, and refuse it if it has a banned field.

    The banned fields are those that hold subgraphs, functions, and sparse or listed tensors.
    """
    fields: dict[int, list[Any]] = defaultdict(list)
    for field in UnknownFieldSet(Empty.FromString(message)):
        fields[field.field_number].append(field.data)
    if banned and banned & fields.keys():
        raise ValueError("its network has a loop or a branch, a function, or an unusual tensor")
    return fields
