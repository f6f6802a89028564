"""Graphviz's DOT language, which LLVM and many other tools write."""

import re
from itertools import pairwise, product

from openset.base.errors import UnreadableError
from openset.modalities.graph.graph import Builder, Graph, fault_on

_TOKEN = re.compile(
    r"""(?:\s++|//.*+|\#.*+|/\*[\s\S]*?\*/)*+
    (?:(?P<word>-?[\w.]++)
      |"(?P<quoted>(?:[^"\\]++|\\[\s\S])*+)"
      |<(?P<html>(?:[^<>]++|<[^<>]*+>)*+)>
      |(?P<mark>->|--|\S|\Z))""",
    re.VERBOSE,
)
_KEYWORDS = ("strict", "graph", "digraph", "subgraph", "node", "edge")
_NAME, _END = "a name", ""
_MOST_NESTED = 100


def read_dot(text: str) -> Graph:
    return _Parser(text).graph()


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._tokens, self._builder = text, _TOKEN.finditer(text), Builder()
        self._kind, self._value, self._place = _NAME, "", 0
        self._advance()

    def graph(self) -> Graph:
        self._took("strict")
        if not self._took("graph"):
            self._expect("digraph")
        self._took(_NAME)
        self._block(0)
        self._took(";")
        self._expect(_END)
        return self._builder.graph()

    def _block(self, depth: int) -> list[str]:
        """Read a block, and list its functions unless it is the top one, which needs none."""
        if depth > _MOST_NESTED:
            raise self._fault(f"over {_MOST_NESTED} nested subgraphs")
        self._expect("{")
        named: dict[str, None] = {}
        while not self._took("}"):
            if self._took("graph") or self._took("node") or self._took("edge"):
                self._attributes()
            elif not self._took(";"):
                names = self._statement(depth)
                named.update(dict.fromkeys(names) if depth else {})
        return list(named)

    def _statement(self, depth: int) -> list[str]:
        ends, directed = [self._functions(depth)], self._kind != "--"
        if self._took("="):
            self._expect(_NAME)
            return []
        while self._took("->") or self._took("--"):
            ends.append(self._functions(depth))
        attributes = self._attributes()
        for callers, callees in pairwise(ends):
            for caller, callee in product(callers, callees):
                self._builder.call(caller, callee, directed=directed)
        for name in ends[0] if len(ends) == 1 else ():
            self._builder.function(name, attributes)
        return [name for end in ends for name in end]

    def _functions(self, depth: int) -> list[str]:
        if self._took("subgraph") or self._kind == "{":
            self._took(_NAME)
            return self._block(depth + 1)
        names: list[str] = []
        while not names or self._took(","):
            names.append(self._expect(_NAME))
            while self._took(":"):  # a port
                self._expect(_NAME)
        return names

    def _attributes(self) -> dict[str, str]:
        attributes = {}
        while self._took("["):
            while not self._took("]"):
                name = self._expect(_NAME)
                attributes[name] = self._expect(_NAME) if self._took("=") else "true"
                if not self._took(","):
                    self._took(";")
        return attributes

    def _took(self, kind: str) -> bool:
        if found := self._kind == kind:
            self._advance()
        return found

    def _expect(self, kind: str) -> str:
        value = self._value
        if self._took(kind):
            return value
        if self._kind == _END:
            raise self._fault("truncated DOT")
        raise self._fault(f"bad DOT ({value[:20]!r} in place of {kind or 'the end'})")

    def _advance(self) -> None:
        if (token := next(self._tokens, None)) is None:
            return
        group = str(token.lastgroup)
        self._value, self._place = token[group], token.end()
        keyword = group == "word" and self._value.lower() in _KEYWORDS
        self._kind = self._value.lower() if keyword or group == "mark" else _NAME

    def _fault(self, cause: str) -> UnreadableError:
        return fault_on(self._text.count("\n", 0, self._place) + 1, cause)
