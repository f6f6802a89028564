"""Reading call graphs in JSON: the node-link form of NetworkX and D3, and radare2's and rizin's."""

import json
import re
from typing import Any

from openset.base.errors import UnreadableError
from openset.modalities.graph.graph import CallGraphBuilder, Graph, error_on_line

_MOST_DIGITS = 100
# This is how radare2 and rizin name a library function.
_IMPORT = re.compile(r"(?:sym\.imp|imp|reloc)\.(.+)")
_REMEDY = 'give {"nodes": [{"id": ...}], "edges": [{"source": ..., "target": ...}]}'


def _parse_integer(digits: str) -> int | str:
    """Keep a very long number as text, since Python refuses to convert thousands of digits."""
    return int(digits) if len(digits) < _MOST_DIGITS else digits


def _as_node_link(data: Any) -> Any:
    """Convert radare2's and rizin's forms, where each function lists its callees, to node-link.

    Any other data is returned as it is.
    """
    if isinstance(data, list):  # the output of radare2's command agCj
        callees = [(node["name"], node["imports"]) for node in data]
        names = [(name, name) for _, called in callees for name in called]
    elif {"links", "edges"}.isdisjoint(data) and any(
        "out_nodes" in node for node in data.get("nodes", ())
    ):
        # rizin writes a node for each function, and another for each call of it. All of them have
        # the function's address as their offset, though their titles may differ.
        nodes = data["nodes"]
        if not all(isinstance(node["out_nodes"], list) for node in nodes):
            raise TypeError("the callees are no list")
        keys = {node["id"]: node.get("offset", f"node {node['id']}") for node in nodes}
        callees = [
            (keys[node["id"]], [keys[node_id] for node_id in node["out_nodes"]]) for node in nodes
        ]
        names = [(keys[node["id"]], node.get("title", "")) for node in nodes]
    else:
        return data
    if not all(isinstance(called, list) for _, called in callees):
        raise TypeError("the callees are no list")
    imports = {key: found[1] for key, name in names if (found := _IMPORT.match(name))}
    return {
        "nodes": [{"id": key, "external": True, "name": name} for key, name in imports.items()],
        "edges": ([caller, callee] for caller, called in callees for callee in called),
    }


def read_node_link(content: bytes) -> Graph:
    """Read a call graph from JSON.

    Parameters
    ----------
    content : bytes
        The content of the file. In node-link form it has "edges" or "links", each with a
        "source" and a "target" or as a pair, and it may have "nodes" with attributes.

    Returns
    -------
    Graph
        The calls, with the attributes that ``CallGraphBuilder.add_function`` keeps.

    Raises
    ------
    UnreadableError
        If the JSON is broken or in none of the known forms, or the graph has no calls or too
        many.
    """
    try:
        data = json.loads(content, parse_int=_parse_integer)
    except json.JSONDecodeError as error:
        raise error_on_line(error.lineno, f"bad JSON ({error.msg.removesuffix(' at')})") from error
    except RecursionError as error:
        raise UnreadableError(f"JSON nested too deeply; {_REMEDY}") from error
    builder = CallGraphBuilder()
    try:
        data = _as_node_link(data)
        for place, node in enumerate(data.get("nodes", ())):
            if isinstance(node, dict):
                builder.add_function(str(node.get("id", place)), node)
        directed = data.get("directed") is not False
        for edge in data["links" if "links" in data else "edges"]:
            ends = edge[:2] if isinstance(edge, list) else (edge["source"], edge["target"])
            if None in ends:
                raise KeyError("an end of a call")
            builder.add_call(str(ends[0]), str(ends[1]), directed=directed)
    except KeyError as error:
        raise UnreadableError(f"not node-link JSON: it lacks {error}; {_REMEDY}") from error
    except (AttributeError, IndexError, TypeError) as error:
        raise UnreadableError(f"not node-link JSON; {_REMEDY}") from error
    return builder.graph()
