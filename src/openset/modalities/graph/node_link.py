"""Node-link JSON, as NetworkX and D3 write it, and the JSON of radare2 and rizin."""

import json
import re
from typing import Any

from openset.base.errors import UnreadableError
from openset.modalities.graph.graph import Builder, Graph, fault_on

_MOST_DIGITS = 100
_IMPORT = re.compile(r"(?:sym\.imp|imp|reloc)\.(.+)")  # how both of those name a library function
_FORM = 'give {"nodes": [{"id": ...}], "edges": [{"source": ..., "target": ...}]}'


def _whole(digits: str) -> int | str:
    """Keep a number of thousands of digits as text, since Python refuses to convert it."""
    return int(digits) if len(digits) < _MOST_DIGITS else digits


def _as_node_link(data: Any) -> Any:
    """Rewrite the forms in which each function lists its callees."""
    if isinstance(data, list):  # radare2's agCj
        callees = [(each["name"], each["imports"]) for each in data]
        names = [(name, name) for _, several in callees for name in several]
    elif {"links", "edges"}.isdisjoint(data) and any(
        "out_nodes" in each for each in data.get("nodes", ())
    ):
        # rizin writes a node for each function, and another for each call of it. All of them have
        # the function's address as their offset, though their titles may differ.
        nodes = data["nodes"]
        if not all(isinstance(each["out_nodes"], list) for each in nodes):
            raise TypeError("the callees are no list")
        keys = {each["id"]: each.get("offset", f"node {each['id']}") for each in nodes}
        callees = [(keys[each["id"]], [keys[n] for n in each["out_nodes"]]) for each in nodes]
        names = [(keys[each["id"]], each.get("title", "")) for each in nodes]
    else:
        return data
    if not all(isinstance(several, list) for _, several in callees):
        raise TypeError("the callees are no list")
    imports = {key: found[1] for key, name in names if (found := _IMPORT.match(name))}
    return {
        "nodes": [{"id": key, "external": True, "name": name} for key, name in imports.items()],
        "edges": ([caller, callee] for caller, several in callees for callee in several),
    }


def read_node_link(content: bytes) -> Graph:
    try:
        data = json.loads(content, parse_int=_whole)
    except json.JSONDecodeError as error:
        raise fault_on(error.lineno, f"bad JSON ({error.msg.removesuffix(' at')})") from error
    except RecursionError as error:
        raise UnreadableError(f"JSON nested too deeply; {_FORM}") from error
    builder = Builder()
    try:
        data = _as_node_link(data)
        for place, node in enumerate(data.get("nodes", ())):
            if isinstance(node, dict):
                builder.function(str(node.get("id", place)), node)
        directed = data.get("directed") is not False
        for edge in data["links" if "links" in data else "edges"]:
            ends = edge[:2] if isinstance(edge, list) else (edge["source"], edge["target"])
            if None in ends:
                raise KeyError("an end of a call")
            builder.call(str(ends[0]), str(ends[1]), directed=directed)
    except KeyError as error:
        raise UnreadableError(f"not node-link JSON: it lacks {error}; {_FORM}") from error
    except (AttributeError, IndexError, TypeError) as error:
        raise UnreadableError(f"not node-link JSON; {_FORM}") from error
    return builder.graph()
