"""GraphML and GEXF, read as a stream."""

from xml.parsers import expat

from openset.base.errors import UnreadableError
from openset.modalities.graph.graph import Builder, Graph, fault_on

_CUT_SHORT = {
    expat.errors.codes[text]
    for text in (expat.errors.XML_ERROR_NO_ELEMENTS, expat.errors.XML_ERROR_UNCLOSED_TOKEN)
}


def read_xml(content: bytes) -> Graph:
    reader = _Reader()
    try:
        reader.parser.Parse(content, True)
    except expat.ExpatError as error:
        cause = f"bad XML ({expat.ErrorString(error.code)})"
        raise fault_on(
            error.lineno, "truncated XML" if error.code in _CUT_SHORT else cause
        ) from error
    except UnreadableError:
        raise
    except (LookupError, ValueError) as error:  # an encoding that expat does not know
        raise fault_on(1, str(error), "save it as UTF-8") from error
    return reader.builder.graph()


class _Reader:
    """It reads both formats, which differ mainly in how a node's attributes are given."""

    def __init__(self) -> None:
        self.builder, self.parser = Builder(), expat.ParserCreate()
        self._titles: dict[str, str] = {}  # of attributes, by their ids
        self._defaults: dict[str, str] = {}
        self._nodes: list[tuple[str, dict[str, str]]] = []  # those that are open
        self._directed, self._of_nodes, self._rooted = True, True, False
        self._title = ""  # of the attribute whose text is being read
        self._text: list[str] = []
        self.parser.buffer_text = True
        self.parser.StartElementHandler, self.parser.EndElementHandler = self._start, self._end
        self.parser.CharacterDataHandler = self._text.append
        self.parser.EntityDeclHandler = self._refuse_entity

    def _refuse_entity(self, *_: object) -> None:
        raise self._fault("an XML entity, which could expand without bound, is declared")

    def _start(self, name: str, given: dict[str, str]) -> None:
        tag = name.rpartition(":")[2]
        self._text.clear()
        if not self._rooted and tag not in ("graphml", "gexf"):
            raise self._fault(f"<{tag}>, not GraphML or GEXF,")
        self._rooted = True
        try:
            self._open(tag, given)
        except KeyError as error:
            raise self._fault(f"<{tag}> lacks {error}") from error

    def _open(self, tag: str, given: dict[str, str]) -> None:
        if tag == "edge":
            own = given.get("directed") or given.get("type")
            directed = own in ("true", "1", "directed") if own else self._directed
            self.builder.call(given["source"], given["target"], directed=directed)
        elif tag == "node":
            self._nodes.append((given["id"], self._defaults | {"label": given.get("label", "")}))
        elif tag == "graph":
            self._directed = (
                given.get("edgedefault") or given.get("defaultedgetype") or "directed"
            ) == "directed"
        elif tag == "attributes":
            self._of_nodes = given.get("class") == "node"
        elif tag in ("key", "attribute"):
            of_nodes = self._of_nodes and given.get("for", "all") in ("node", "all")
            self._title = given.get("attr.name") or given.get("title") or given["id"]
            self._title *= of_nodes
            if of_nodes:
                self._titles[given["id"]] = self._title
        elif tag == "data":
            self._title = self._titles.get(given["key"], given["key"])
        elif tag == "attvalue" and self._nodes:
            key = given.get("for") or given["id"]
            self._nodes[-1][1][self._titles.get(key, key)] = given["value"]

    def _end(self, name: str) -> None:
        tag = name.rpartition(":")[2]
        if tag == "node":
            self.builder.function(*self._nodes.pop())
        elif tag == "data" and self._nodes:
            self._nodes[-1][1][self._title] = "".join(self._text).strip()
        elif tag == "default":
            self._defaults[self._title] = "".join(self._text).strip()

    def _fault(self, cause: str) -> UnreadableError:
        return fault_on(self.parser.CurrentLineNumber, cause)
