"""Reading call graphs in Graphviz's DOT language, which LLVM and many other tools write."""

import re
from itertools import pairwise, product

from openset.base.errors import UnreadableError
from openset.modalities.graph.graph import CallGraphBuilder, Graph, error_on_line

# Any spaces and comments, then a word, a quoted string, an HTML string or a punctuation mark.
_TOKEN = re.compile(
    r"""(?:\s++|//.*+|\#.*+|/\*[\s\S]*?\*/)*+
    (?:(?P<word>-?[\w.]++)
      |"(?P<quoted>(?:[^"\\]++|\\[\s\S])*+)"
      |<(?P<html>(?:[^<>]++|<[^<>]*+>)*+)>
      |(?P<mark>->|--|\S|\Z))""",
    re.VERBOSE,
)
_KEYWORDS = ("strict", "graph", "digraph", "subgraph", "node", "edge")
# A keyword or a punctuation mark is its own kind of token. These are the two other kinds.
_NAME = "a name"
_END = ""
_MOST_NESTED = 100


def read_dot(text: str) -> Graph:
    """Read a call graph from DOT.

    Parameters
    ----------
    text : str
        The content of the file. Each node is a function, and each edge is a call.

    Returns
    -------
    Graph
        The calls, with the attributes that ``CallGraphBuilder.add_function`` keeps.

    Raises
    ------
    UnreadableError
        If the text is not valid DOT, or the graph has no calls or too many.

    Examples
    --------
    >>> graph = read_dot("digraph { main -> {parse run}; run -> parse }")
    >>> graph.size, len(graph.callers)
    (3, 3)
    """
    return _Parser(text).graph()


class _Parser:
    """A recursive-descent parser of DOT, which looks one token ahead."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = _TOKEN.finditer(text)
        self._builder = CallGraphBuilder()
        # The current token's kind and text, and where in the file it ends.
        self._kind = _NAME
        self._value = ""
        self._offset = 0
        self._advance()

    def graph(self) -> Graph:
        self._accept("strict")
        if not self._accept("graph"):
            self._expect("digraph")
        self._accept(_NAME)
        self._block(0)
        self._accept(";")
        self._expect(_END)
        return self._builder.graph()

    def _block(self, depth: int) -> list[str]:
        """Read a block in braces, and list its functions, since a subgraph may be an edge's end.

        The outermost block, at depth 0, lists none.
        """
        if depth > _MOST_NESTED:
            raise self._error(f"over {_MOST_NESTED} nested subgraphs")
        self._expect("{")
        # This is a set that keeps its order.
        named: dict[str, None] = {}
        while not self._accept("}"):
            if self._accept("graph") or self._accept("node") or self._accept("edge"):
                self._attributes()
            elif not self._accept(";"):
                names = self._statement(depth)
                if depth:
                    named.update(dict.fromkeys(names))
        return list(named)

    def _statement(self, depth: int) -> list[str]:
        """Read a node, a chain of edges or an assignment, and list the functions in it."""
        ends = [self._functions(depth)]
        directed = self._kind != "--"
        if self._accept("="):
            self._expect(_NAME)
            return []
        while self._accept("->") or self._accept("--"):
            ends.append(self._functions(depth))
        attributes = self._attributes()
        for callers, callees in pairwise(ends):
            for caller, callee in product(callers, callees):
                self._builder.add_call(caller, callee, directed=directed)
        if len(ends) == 1:  # without an arrow, the attributes belong to the nodes
            for name in ends[0]:
                self._builder.add_function(name, attributes)
        return [name for end in ends for name in end]

    def _functions(self, depth: int) -> list[str]:
        """Read one end of an edge: a subgraph, or names with commas between them."""
        if self._accept("subgraph") or self._kind == "{":
            self._accept(_NAME)
            return self._block(depth + 1)
        names: list[str] = []
        while not names or self._accept(","):
            names.append(self._expect(_NAME))
            while self._accept(":"):  # a port, which says only where an arrow is drawn
                self._expect(_NAME)
        return names

    def _attributes(self) -> dict[str, str]:
        """Read any lists in square brackets. A name with no value is taken to be true."""
        attributes = {}
        while self._accept("["):
            while not self._accept("]"):
                name = self._expect(_NAME)
                attributes[name] = self._expect(_NAME) if self._accept("=") else "true"
                if not self._accept(","):
                    self._accept(";")
        return attributes

    def _accept(self, kind: str) -> bool:
        """Move past the current token if it is of this kind, and tell whether it was."""
        found = self._kind == kind
        if found:
            self._advance()
        return found

    def _expect(self, kind: str) -> str:
        """Move past the current token, which must be of this kind, and give its text."""
        value = self._value
        if self._accept(kind):
            return value
        if self._kind == _END:
            raise self._error("truncated DOT")
        raise self._error(f"bad DOT ({value[:20]!r} in place of {kind or 'the end'})")

    def _advance(self) -> None:
        """Move to the next token. At the end of the text, the current one stays ``_END``."""
        token = next(self._tokens, None)
        if token is None:
            return
        group = str(token.lastgroup)
        self._value = token[group]
        self._offset = token.end()
        keyword = group == "word" and self._value.lower() in _KEYWORDS
        self._kind = self._value.lower() if keyword or group == "mark" else _NAME

    def _error(self, cause: str) -> UnreadableError:
        return error_on_line(self._text.count("\n", 0, self._offset) + 1, cause)
