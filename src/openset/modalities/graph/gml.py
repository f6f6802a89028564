"""Reading call graphs in the Graph Modelling Language (GML), which androguard writes."""

import html
import re

from openset.base.errors import UnreadableError
from openset.modalities.graph.graph import CallGraphBuilder, Graph, error_on_line

# A comment, a key with its value or opening bracket, a closing bracket, or anything else.
_TOKEN = re.compile(r'#.*|(\w++)\s*+(\[|"[^"]*+"|[^\s\[\]"]++)|(\])|\S++')
_LIST_START = "_networkx_list_start"  # NetworkX writes this value to mark a list of one item


def read_gml(text: str) -> Graph:
    """Read a call graph from GML.

    Parameters
    ----------
    text : str
        The content of the file. The graph is undirected unless it says ``directed 1``.

    Returns
    -------
    Graph
        The calls, with the attributes that ``CallGraphBuilder.add_function`` keeps.

    Raises
    ------
    UnreadableError
        If the text is not valid GML, or the graph has no calls or too many.
    """
    builder = CallGraphBuilder()
    edges = []  # they wait until the end, when it is known whether the graph is directed
    directed = False
    lists: list[tuple[str, dict[str, str]]] = [("", {})]  # the kind and values of each open one

    def error_at(place: int, cause: str) -> UnreadableError:
        return error_on_line(text.count("\n", 0, place) + 1, cause)

    for token in _TOKEN.finditer(text):
        key, value, closing = token.groups()
        if value == "[":
            lists.append((key, {}))
        elif value:
            _, values = lists[-1]
            value = value.strip('"')
            if value != _LIST_START:  # a key is repeated for each item of a list
                values[key] = f"{values[key]} {value}" if key in values else value
        elif closing and len(lists) > 1:
            kind, values = lists.pop()
            try:
                if kind == "edge":
                    edges.append((values["source"], values["target"]))
                elif kind == "node":
                    attributes = {name: html.unescape(raw) for name, raw in values.items()}
                    builder.add_function(values["id"], attributes)
            except KeyError as error:
                raise error_at(token.start(), f"the {kind} lacks {error}") from error
            directed |= kind == "graph" and values.get("directed") == "1"
        elif not token[0].startswith("#"):
            raise error_at(token.start(), f"bad GML ({token[0][:20]!r})")
    if len(lists) > 1:
        raise error_at(len(text), "truncated GML")
    for caller, callee in edges:
        builder.add_call(caller, callee, directed=directed)
    return builder.graph()
