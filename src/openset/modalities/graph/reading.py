"""From a file, a NetworkX graph or an adjacency matrix to a Graph. Nothing in a file is run."""

import io
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from openset.base.errors import UnreadableError
from openset.modalities.graph.dot import read_dot
from openset.modalities.graph.edge_lists import read_edge_list
from openset.modalities.graph.gdl import read_gdl
from openset.modalities.graph.gml import read_gml
from openset.modalities.graph.graph import Builder, Graph, fault_on
from openset.modalities.graph.markup import read_xml
from openset.modalities.graph.node_link import read_node_link
from openset.samples.files import open_file, suffix_of

MAX_BYTES = 2**28


def _text(content: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()


def _edge_list(content: bytes) -> Graph:
    return read_edge_list(_text(content), table=False)


def _table(content: bytes) -> Graph:
    return read_edge_list(_text(content), table=True)


def _dot(content: bytes) -> Graph:
    return read_dot(_text(content))


_READERS: dict[str, Callable[[bytes], Graph]] = {
    **dict.fromkeys((".edgelist", ".edges", ".txt"), _edge_list),
    **dict.fromkeys((".csv", ".tsv"), _table),
    **dict.fromkeys((".graphml", ".gexf"), read_xml),
    **dict.fromkeys((".dot", ".gv"), _dot),
    ".gml": lambda content: read_gml(_text(content)),
    ".gdl": lambda content: read_gdl(_text(content)),
    ".json": read_node_link,
}
SUFFIXES = frozenset(_READERS)
# Files like these also lie beside images, as labels and notes.
GENERAL_SUFFIXES = frozenset({".txt", ".csv", ".tsv", ".json"})


def read_graph(source: Any) -> Graph:
    if isinstance(source, str):
        return _from_file(source)
    if not is_network(source):
        return _from_matrix(source)
    builder, directed = Builder(), source.is_directed()
    for key, attributes in source.nodes(data=True):
        builder.function(key, attributes)
    for caller, callee in source.edges():
        builder.call(caller, callee, directed=directed)
    return builder.graph()


def is_network(source: object) -> bool:
    return all(hasattr(source, name) for name in ("is_directed", "nodes", "edges"))


def _from_file(name: str) -> Graph:
    with open_file(name) as file:
        if (reader := _READERS.get(suffix_of(name))) is None:
            raise UnreadableError(f"not named like a graph; end it in {', '.join(_READERS)}")
        if file.seek(0, os.SEEK_END) > MAX_BYTES:
            raise UnreadableError(
                f"over {MAX_BYTES // 2**20} MiB, the limit for one graph; split it"
            )
        file.seek(0)
        content = file.read()
    if not content.strip():
        raise UnreadableError("empty file; export it again")
    if content.startswith(b"version https://git-lfs"):
        raise UnreadableError("Git LFS pointer, not the graph; run 'git lfs pull'")
    try:
        return reader(content)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise fault_on(line, "bytes that are not UTF-8", "save it as UTF-8") from error


def _from_matrix(matrix: Any) -> Graph:
    """Read a dense or sparse matrix, where a cell that is not zero is a call from row to column."""
    shape: tuple[int, ...] = getattr(matrix, "shape", ())
    if len(shape) != 2 or shape[0] != shape[1]:
        raise UnreadableError(f"shape {shape} is not a graph's; give a square adjacency matrix")
    return Graph.of(np.column_stack(matrix.nonzero()))
