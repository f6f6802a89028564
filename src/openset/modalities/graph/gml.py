"""GML, which androguard writes."""

import html
import re

from openset.base.errors import UnreadableError
from openset.modalities.graph.graph import Builder, Graph, fault_on

# A comment, a key with its value or opening bracket, a closing bracket, or anything else.
_TOKEN = re.compile(r'#.*|(\w++)\s*+(\[|"[^"]*+"|[^\s\[\]"]++)|(\])|\S++')
_LIST_START = "_networkx_list_start"


def read_gml(text: str) -> Graph:
    builder, edges, directed = Builder(), [], False
    lists: list[tuple[str, dict[str, str]]] = [("", {})]  # those that are open

    def fault(place: int, cause: str) -> UnreadableError:
        return fault_on(text.count("\n", 0, place) + 1, cause)

    for token in _TOKEN.finditer(text):
        key, value, closing = token.groups()
        if value == "[":
            lists.append((key, {}))
        elif value:
            values, value = lists[-1][1], value.strip('"')
            if value != _LIST_START:  # a key is repeated for each item of a list
                values[key] = f"{values[key]} {value}" if key in values else value
        elif closing and len(lists) > 1:
            kind, values = lists.pop()
            try:
                if kind == "edge":
                    edges.append((values["source"], values["target"]))
                elif kind == "node":
                    builder.function(values["id"], {k: html.unescape(v) for k, v in values.items()})
            except KeyError as error:
                raise fault(token.start(), f"the {kind} lacks {error}") from error
            directed |= kind == "graph" and values.get("directed") == "1"
        elif not token[0].startswith("#"):
            raise fault(token.start(), f"bad GML ({token[0][:20]!r})")
    if len(lists) > 1:
        raise fault(len(text), "truncated GML")
    for caller, callee in edges:
        builder.call(caller, callee, directed=directed)
    return builder.graph()
