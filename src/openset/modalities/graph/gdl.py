"""GDL, which IDA writes."""

import re

from openset.modalities.graph.graph import Builder, Graph, fault_on

_QUOTED = r'"(?:[^"\\]++|\\.)*+"'
# A comment, a key with its value or opening brace, a closing brace, or anything else.
_TOKEN = re.compile(
    rf'//[^\n]*+|(\w++)\s*+:\s*+(\{{|{_QUOTED}|[^\s{{}}"]++)|(\}})|[^\s}}\w]++|\w++', re.S
)


def read_gdl(text: str) -> Graph:
    builder = Builder()
    blocks: list[tuple[str, dict[str, str]]] = [("", {})]  # those that are open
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
                    builder.call(values["sourcename"], values["targetname"])
                except KeyError as error:
                    line = text.count("\n", 0, token.start()) + 1
                    raise fault_on(line, f"the edge lacks {error}") from error
    if len(blocks) > 1:
        raise fault_on(text.count("\n") + 1, "truncated GDL")
    return builder.graph()
