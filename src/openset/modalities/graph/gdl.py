"""Reading call graphs in the Graph Description Language (GDL), which IDA writes."""

import re

from openset.modalities.graph.graph import CallGraphBuilder, Graph, error_on_line

_QUOTED = r'"(?:[^"\\]++|\\.)*+"'
# A comment, a key with its value or opening brace, a closing brace, or anything else.
_TOKEN = re.compile(
    rf'//[^\n]*+|(\w++)\s*+:\s*+(\{{|{_QUOTED}|[^\s{{}}"]++)|(\}})|[^\s}}\w]++|\w++', re.S
)


def read_gdl(text: str) -> Graph:
    """Read a call graph from GDL.

    Parameters
    ----------
    text : str
        The content of the file. Only its edges are read.

    Returns
    -------
    Graph
        The calls, without names of library functions or opcodes.

    Raises
    ------
    UnreadableError
        If the file is cut short, an edge lacks an end, or the graph has no calls or too many.
    """
    builder = CallGraphBuilder()
    blocks: list[tuple[str, dict[str, str]]] = [("", {})]  # the kind and values of each open one
    for token in _TOKEN.finditer(text):
        key, value, closing = token.groups()
        if value == "{":
            blocks.append((key, {}))
        elif value:
            blocks[-1][1][key] = value.strip('"')
        elif closing and len(blocks) > 1:
            kind, values = blocks.pop()
            if kind.endswith("edge"):  # also backedge, nearedge and so on
                try:
                    builder.add_call(values["sourcename"], values["targetname"])
                except KeyError as error:
                    line = text.count("\n", 0, token.start()) + 1
                    raise error_on_line(line, f"the edge lacks {error}") from error
    if len(blocks) > 1:
        raise error_on_line(text.count("\n") + 1, "truncated GDL")
    return builder.graph()
