"""Reading call graphs in GraphML and GEXF, without building a tree of their XML in memory."""

from xml.parsers import expat

from openset.base.errors import UnreadableError
from openset.modalities.graph.graph import CallGraphBuilder, Graph, error_on_line

_CUT_SHORT = {
    expat.errors.codes[text]
    for text in (expat.errors.XML_ERROR_NO_ELEMENTS, expat.errors.XML_ERROR_UNCLOSED_TOKEN)
}


def read_xml(content: bytes) -> Graph:
    """Read a call graph from GraphML or GEXF.

    Parameters
    ----------
    content : bytes
        The content of the file, in the encoding that it declares.

    Returns
    -------
    Graph
        The calls, with the attributes that ``CallGraphBuilder.add_function`` keeps.

    Raises
    ------
    UnreadableError
        If the XML is broken or of another kind, or the graph has no calls or too many. XML that
        declares an entity is refused too, since an entity can expand until it fills the memory.
    """
    reader = _Reader()
    try:
        reader.parser.Parse(content, True)
    except expat.ExpatError as error:
        if error.code in _CUT_SHORT:
            cause = "truncated XML"
        else:
            cause = f"bad XML ({expat.ErrorString(error.code)})"
        raise error_on_line(error.lineno, cause) from error
    except UnreadableError:  # it is a ValueError, which the next clause would catch
        raise
    except (LookupError, ValueError) as error:  # an encoding that expat does not know
        raise error_on_line(1, str(error), "save it as UTF-8") from error
    return reader.builder.graph()


class _Reader:
    """The handlers for expat's events. The two formats differ mainly in a node's attributes.

    GraphML declares an attribute in <key>, and gives its value in <data>. GEXF uses <attribute>
    and <attvalue>.
    """

    def __init__(self) -> None:
        self.builder = CallGraphBuilder()
        self.parser = expat.ParserCreate()
        self._attribute_names: dict[str, str] = {}  # those of the nodes' attributes, by their ids
        self._defaults: dict[str, str] = {}  # the default values of those attributes, by name
        self._open_nodes: list[tuple[str, dict[str, str]]] = []  # each one's id and attributes
        self._directed = True  # unless an edge says otherwise
        self._declares_for_nodes = True  # False while GEXF declares the attributes of edges
        self._has_root = False
        self._attribute_name = ""  # the name of the attribute whose text is being read
        self._text: list[str] = []
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self._text.append
        self.parser.EntityDeclHandler = self._refuse_entity

    def _refuse_entity(self, *_: object) -> None:
        raise self._error("an XML entity, which is unsafe to read, is declared")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        """Handle an opening tag: check the root, and report any XML attribute that it lacks."""
        tag = name.rpartition(":")[2]
        self._text.clear()
        if not self._has_root and tag not in ("graphml", "gexf"):
            raise self._error(f"<{tag}>, not GraphML or GEXF,")
        self._has_root = True
        try:
            self._open(tag, attributes)
        except KeyError as error:
            raise self._error(f"<{tag}> lacks {error}") from error

    def _open(self, tag: str, attributes: dict[str, str]) -> None:
        """Take in what an opening tag says: a call, a function, a declaration or a value."""
        if tag == "edge":
            stated = attributes.get("directed") or attributes.get("type")
            directed = stated in ("true", "1", "directed") if stated else self._directed
            self.builder.add_call(attributes["source"], attributes["target"], directed=directed)
        elif tag == "node":
            self._open_nodes.append(
                (attributes["id"], self._defaults | {"label": attributes.get("label", "")})
            )
        elif tag == "graph":
            default = (
                attributes.get("edgedefault") or attributes.get("defaultedgetype") or "directed"
            )
            self._directed = default == "directed"
        elif tag == "attributes":
            self._declares_for_nodes = attributes.get("class") == "node"
        elif tag in ("key", "attribute"):
            of_nodes = self._declares_for_nodes and attributes.get("for", "all") in ("node", "all")
            title = attributes.get("attr.name") or attributes.get("title") or attributes["id"]
            self._attribute_name = title if of_nodes else ""
            if of_nodes:
                self._attribute_names[attributes["id"]] = self._attribute_name
        elif tag == "data":
            self._attribute_name = self._attribute_names.get(attributes["key"], attributes["key"])
        elif tag == "attvalue" and self._open_nodes:
            key = attributes.get("for") or attributes["id"]
            self._open_nodes[-1][1][self._attribute_names.get(key, key)] = attributes["value"]

    def _end(self, name: str) -> None:
        """Handle a closing tag, at which a function or an attribute's text is complete."""
        tag = name.rpartition(":")[2]
        if tag == "node":
            self.builder.add_function(*self._open_nodes.pop())
        elif tag == "data" and self._open_nodes:
            self._open_nodes[-1][1][self._attribute_name] = "".join(self._text).strip()
        elif tag == "default":
            self._defaults[self._attribute_name] = "".join(self._text).strip()

    def _error(self, cause: str) -> UnreadableError:
        return error_on_line(self.parser.CurrentLineNumber, cause)
