"""Reading a call graph from a file, a NetworkX graph or an adjacency matrix.

Files are only parsed. Nothing in them is ever run.
"""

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
from openset.modalities.graph.graph import CallGraphBuilder, Graph, error_on_line
from openset.modalities.graph.markup import read_xml
from openset.modalities.graph.node_link import read_node_link
from openset.samples.files import open_file, suffix_of

MAX_BYTES = 2**28  # the largest file that is read as a graph


def _decode(content: bytes) -> str:
    """Decode UTF-8, without any byte-order mark, and with every kind of line ending made one."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()


def _read_plain_list(content: bytes) -> Graph:
    return read_edge_list(_decode(content), table=False)


def _read_table(content: bytes) -> Graph:
    return read_edge_list(_decode(content), table=True)


def _read_dot_bytes(content: bytes) -> Graph:
    return read_dot(_decode(content))


_READERS: dict[str, Callable[[bytes], Graph]] = {
    **dict.fromkeys((".edgelist", ".edges", ".txt"), _read_plain_list),
    **dict.fromkeys((".csv", ".tsv"), _read_table),
    **dict.fromkeys((".graphml", ".gexf"), read_xml),
    **dict.fromkeys((".dot", ".gv"), _read_dot_bytes),
    ".gml": lambda content: read_gml(_decode(content)),
    ".gdl": lambda content: read_gdl(_decode(content)),
    ".json": read_node_link,
}
SUFFIXES = frozenset(_READERS)
# Files like these also lie beside images, as labels and notes.
GENERAL_SUFFIXES = frozenset({".txt", ".csv", ".tsv", ".json"})


def read_graph(source: Any) -> Graph:
    """Read one call graph, from wherever it is held.

    Parameters
    ----------
    source : str, NetworkX graph, ndarray or sparse matrix
        A path, whose suffix names the format, or a graph in memory. In a square matrix, a cell
        that is not zero is a call from its row to its column.

    Returns
    -------
    Graph
        The functions that take part in a call, and their calls.

    Raises
    ------
    UnreadableError
        If the source is missing, damaged, too large, not a graph, or has no calls.

    Examples
    --------
    >>> graph = read_graph(np.array([[0, 1, 1], [0, 0, 0], [0, 1, 0]]))
    >>> graph.callers.tolist(), graph.callees.tolist()
    ([0, 0, 2], [1, 2, 1])
    """
    if isinstance(source, str):
        return _from_file(source)
    if not is_networkx_graph(source):
        return _from_matrix(source)
    builder = CallGraphBuilder()
    directed = source.is_directed()
    for key, attributes in source.nodes(data=True):
        builder.add_function(key, attributes)
    for caller, callee in source.edges():
        builder.add_call(caller, callee, directed=directed)
    return builder.graph()


def is_networkx_graph(source: object) -> bool:
    """Tell whether an object behaves as a NetworkX graph, without importing NetworkX.

    Parameters
    ----------
    source : object
        A sample in memory.

    Returns
    -------
    bool
        Whether it has ``is_directed``, ``nodes`` and ``edges``.
    """
    return all(hasattr(source, name) for name in ("is_directed", "nodes", "edges"))


def _from_file(name: str) -> Graph:
    with open_file(name) as file:
        reader = _READERS.get(suffix_of(name))
        if reader is None:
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
        raise error_on_line(line, "bytes that are not UTF-8", "save it as UTF-8") from error


def _from_matrix(matrix: Any) -> Graph:
    """Read a dense or sparse matrix, where a cell that is not zero is a call from row to column."""
    shape: tuple[int, ...] = getattr(matrix, "shape", ())
    if len(shape) != 2 or shape[0] != shape[1]:
        raise UnreadableError(f"shape {shape} is not a graph's; give a square adjacency matrix")
    return Graph.of(np.column_stack(matrix.nonzero()))
