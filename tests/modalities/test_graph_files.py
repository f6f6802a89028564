"""Every form of one graph gives one matrix, and a broken file gives its line."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from openset import OpensetWarning
from openset.base.errors import UnreadableError
from openset.modalities.graph.modality import Graphs
from openset.modalities.graph.reading import read_graph

MADE = Path(__file__).with_name("exports")
GRAPH = nx.gnm_random_graph(30, 90, seed=0, directed=True)
GRAPH.add_edges_from([(3, 3), (0, 30)])
NAMED = nx.relabel_nodes(GRAPH, lambda number: f"ns::f{number}")
SPACED = nx.relabel_nodes(GRAPH, lambda number: f"int f{number}(a, b)")
ADDRESSED = nx.relabel_nodes(GRAPH, lambda number: f"{0x401000 + 16 * number:08x}")


def radare2(graph):
    return json.dumps([{"name": f, "size": 9, "imports": [*graph[f]]} for f in graph if graph[f]])


def rizin(graph):
    """As `agC json` writes it: a node for each function, followed by a new one for each call."""
    offsets = {name: 0x401000 + 16 * number for number, name in enumerate(graph)}
    nodes = []
    for function in graph:
        calls = [len(nodes) + 1 + place for place in range(len(graph[function]))]
        own = {"title": f"dbg.{function}", "offset": offsets[function], "out_nodes": calls}
        nodes.append({"id": len(nodes), **own})
        for number, callee in zip(calls, graph[function], strict=True):
            nodes.append(
                {"id": number, "title": callee, "offset": offsets[callee], "out_nodes": []}
            )
    return json.dumps({"nodes": nodes})


def row_of(source, functions="structure"):
    return Graphs(functions=functions).row(read_graph(source))


def lines(form, graph=NAMED):
    return "".join(form.format(*edge) for edge in graph.edges)


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(tmp_path / name)

    return write


FORMS = {
    "plain.edgelist": lines("{} {}\n"),
    "numbers.txt": "# Nodes: 31\n" + lines("{}\t{}\n", GRAPH),
    "windows.edgelist": "\ufeff" + lines("{} {}\r\n"),
    "mac.edges": lines("  {}   {} \r\r"),
    "twice.edgelist": 2 * lines("{} {}\n", GRAPH),
    "weights.edgelist": "% asym\n" + lines("{} {} 2.5\n", GRAPH),
    "networkx.edgelist": lines("{} {} {{'weight': 1}}\n"),
    "headed.edgelist": "Source Target\n" + lines("{} {}\n"),
    "tabs.edgelist": lines("{}\t{}\n", SPACED),
    "commas.txt": lines("{}, {}\n"),
    "dalvik.edgelist": lines("La;->{}()V La;->{}()V\n"),
    "attributes.edgelist": lines("{} {} {{'a': 1, 'b': 2}}\n"),
    "bare.csv": lines("{},{}\n"),
    "numbers.csv": "a,b\n" + lines("{},{}\n", GRAPH),
    "excel.CSV": "\ufeffsep=;\r\nCalls;;\r\n\r\nCaller;Callee;\r\n" + lines("{};{};\r\n", SPACED),
    "swapped.csv": "kind,CALLEE,CALLER\n" + lines('direct,"{1}","{0}"\n', SPACED),
    "table.tsv": "from\tto\n" + lines("{}\t{}\n", SPACED),
    "calls.graphml": "\n".join(nx.generate_graphml(SPACED)),
    "wide.graphml": "\n".join(nx.generate_graphml(SPACED)).encode("utf-16"),
    "calls.gexf": "\n".join(nx.generate_gexf(SPACED)),
    "calls.gml": "# made here\n" + "\n".join(nx.generate_gml(SPACED)),
    "links.json": json.dumps(nx.node_link_data(SPACED, edges="links")),
    "wide.json": json.dumps(nx.node_link_data(GRAPH, edges="edges")).encode("utf-16"),
    "radare2.json": radare2(NAMED),
    "rizin.json": rizin(NAMED),
    "ghidra.csv": "".join(",".join([f, *ADDRESSED[f]]) + "\n" for f in ADDRESSED),
    "ghidra.tsv": "".join("\t".join([f, *ADDRESSED[f]]) + "\n" for f in ADDRESSED),
    "ghidra-edges.csv": lines("{},{}\n", ADDRESSED),
    "ida.gdl": 'graph: {\ntitle: "Call flow of a"\n// palette }\ncolorentry 32: 0 0 0\n'
    + 'node: { title: "0" label: "f<{\\"edge: {}>" color: green}\n'
    + lines('edge: {{ sourcename: "{}" targetname: "{}" }}\n', GRAPH)
    + "}",
    "calls.dot": "digraph { alone; " + lines('"{}" -> "{}" [label="a -> b"];\n', SPACED) + "}",
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_same_matrix(name, file):
    np.testing.assert_array_equal(row_of(file(name, FORMS[name])), row_of(GRAPH))


def test_so_does_each_form_in_memory():
    dense, sparse = nx.to_numpy_array(GRAPH), nx.to_scipy_sparse_array(GRAPH)
    for source in (nx.MultiDiGraph([*NAMED.edges] * 2), 3 * dense, dense > 0, sparse):
        np.testing.assert_array_equal(row_of(source), row_of(GRAPH))


def test_the_whole_of_dot(file):
    text = r"""/* a -> z */ STRICT DiGraph "g" { rankdir = LR  node [shape=box; color=red][a=b]
        a:p:n -> b -> "c \" d" // b -> z
        subgraph cluster { label=<<b>x; z</b>>; e; f -> e } -> {a b}
    # z -> a
        1.5 -> -2 }"""
    calls = ["ab", "bc", "fe", "ea", "eb", "fa", "fb", "12"]
    np.testing.assert_array_equal(row_of(file("a.gv", text)), row_of(nx.DiGraph(map(tuple, calls))))


@pytest.mark.parametrize("kind", ["gml", "graphml", "gexf", "json"])
def test_names_and_opcodes_are_read(kind, file):
    graph = nx.DiGraph([("main", "a&b"), ("main", "puts"), ("a&b", "x<y>")])
    nx.set_node_attributes(graph, {name: name[0] in "px" for name in graph}, "external")
    nx.set_node_attributes(graph, {"main": "push call ret", "a&b": "jmp"}, "opcodes")
    if kind == "json":
        graph.nodes["main"]["opcodes"] = ["push", "call", "ret"]
        text = json.dumps(nx.node_link_data(graph, edges="edges"))
    else:
        text = "\n".join(getattr(nx, f"generate_{kind}")(graph))
    read = read_graph(file(f"a.{kind}", text))
    assert sorted(read.externals.values()) == ["puts", "x<y>"]
    assert sorted(read.opcodes.values()) == [["jmp"], ["push", "call", "ret"]]


@pytest.mark.parametrize("kind", ["gml", "graphml", "gexf"])
def test_an_undirected_edge_is_a_call_both_ways(kind, file):
    text = "\n".join(getattr(nx, f"generate_{kind}")(nx.Graph(GRAPH)))
    with pytest.warns(OpensetWarning, match="undirected"):
        row = row_of(file(f"a.{kind}", text))
    np.testing.assert_array_equal(row, row_of(nx.Graph(GRAPH).to_directed()))


@pytest.mark.parametrize("tool", [radare2, rizin])
def test_imports_are_external(tool, file):
    graph = nx.DiGraph([("main", "sym.imp.puts"), ("main", "sym.f"), ("sym.f", "reloc.free")])
    read = read_graph(file("a.json", tool(graph)))
    assert sorted(read.externals.values()) == ["free", "puts"]


@pytest.mark.parametrize("first", ["004010a0,00401020", "entry,FUN_004010a0", "0x4010a0,puts"])
@pytest.mark.parametrize("rest", ["00402000,00402010\n00402000,00402020\n", "a,b\na,c\n"])
def test_an_address_is_no_header(first, rest, file):
    assert len(read_graph(file("a.csv", f"{first}\n{rest}")).callers) == 3


def test_an_address_above_numbers_is_a_call_in_an_edge_list_too(file):
    assert len(read_graph(file("a.edgelist", "FUN_004010a0 1\n1 2\n1 3\n")).callers) == 3


@pytest.mark.parametrize(
    ("text", "calls"), [("1,2,3\n2,3\n3,1\n", 4), ("1,2,3\n2,3,1\n3,1,2\n", 3)]
)
def test_a_third_cell_is_a_callee_in_uneven_rows_and_else_a_weight(text, calls, file):
    assert len(read_graph(file("a.csv", text)).callers) == calls


def test_what_llvm_writes():
    """Of count.c."""
    calls = [("main", "show"), ("main", "factorial"), ("main", "atoi"), ("show", "printf")]
    expected = nx.DiGraph([*calls, ("factorial", "factorial")])
    np.testing.assert_array_equal(row_of(str(MADE / "llvm.dot")), row_of(expected))


def test_what_androguard_writes():
    """Of Hello.smali."""
    library = ["Ljava/lang/Math;->abs(I)I", "Ljava/io/PrintStream;->println(I)V"]
    expected = nx.DiGraph([(0, "show"), (0, "twice"), (0, library[0]), ("show", library[1])])
    nx.set_node_attributes(expected, dict.fromkeys(library, True), "external")
    read = row_of(str(MADE / "androguard.gml"), "names")
    np.testing.assert_array_equal(read, row_of(expected, "names"))


LAUGHS = '<!DOCTYPE g [\n<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><graphml>&b;</graphml>'
BROKEN = {
    "empty.edgelist": (" \n", "empty file"),
    "comments.edgelist": ("# Nodes: 0\n", "no calls"),
    "short.edgelist": ("1 2\n\n3\n4 5\n", "a missing name on line 3"),
    "spaced.edgelist": ("a b\nint main b\n", "more than two names on line 2"),
    "adjacency.txt": ("0 1 0 0\n0 0 1 1\n1 0 0 0\n0 0 0 0\n", "more than two names on line 1"),
    "blank.csv": ("caller,callee\na,b\nc,\n", "a missing name on line 3"),
    "unquoted.csv": ("caller,callee\nf(a,b),g\n", "more cells than the header has on line 2"),
    "open.csv": ('caller,callee\na,b\n"c,d\n', "not closed on line 3"),
    "word.csv": ("main,1\n1,2\n1,3\n", "may be a call or a header on line 1"),
    "count.edgelist": ("nodes 3\n1 2\n1 3\n", "may be a call or a header on line 1"),
    "indexed.csv": (",0,1\n0,5,7\n1,5,8\n", "may be a call or a header on line 1"),
    "header.csv": ("func,called\nmain,func1\nmain,func2\n", "unknown header on line 1"),
    "latin.csv": (b"a,b\nb,caf\xe9\n", "not UTF-8 on line 2"),
    "cut.graphml": ("<graphml>\n<graph><edge sou", "truncated XML on line 2"),
    "laughs.graphml": (LAUGHS, "entity.* on line 2"),
    "half.gexf": ('<gexf>\n\n<edge source="a"/></gexf>', "lacks 'target' on line 3"),
    "page.gexf": ("<html></html>", "not GraphML or GEXF"),
    "cut.gml": ("graph [\n node [ id 1 ]\n", "truncated GML on line 3"),
    "half.gml": ("graph [\n edge [ source 1 ] ]", "lacks 'target' on line 2"),
    "cut.gdl": ('graph: {\nedge: { sourcename: "0" targetname: "1" }', "truncated GDL on line 2"),
    "half.gdl": ('graph: {\nedge: { sourcename: "0" } }', "lacks 'targetname' on line 2"),
    "cut.csv": ("a,b,c\nb\n", "on line"),
    "word.json": ('[{"name": "a", "imports": "bc"}]', "not node-link JSON"),
    "cut.dot": ("digraph {\na -> b", "truncated DOT on line 2"),
    "bad.dot": ("digraph {\na -> ; }", "bad DOT .* on line 2"),
    "deep.dot": ("digraph " + "{" * 999, "nested subgraphs"),
    "cut.json": ('{\n"edges": [', "bad JSON .* on line 2"),
    "other.json": ('{"name": 1}', "lacks 'edges'"),
    "list.json": ("[1, 2]", "not node-link JSON"),
    "program.exe": ("MZ", "not named like a graph"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_says_why_and_where(name, file):
    content, words = BROKEN[name]
    with pytest.raises(UnreadableError, match=words):
        read_graph(file(name, content))


@pytest.mark.parametrize("name", ["plain.edgelist", "numbers.txt", "calls.gml", "calls.dot"])
@pytest.mark.parametrize("limit", ["graph.MAX_CALLS", "reading.MAX_BYTES"])
def test_a_graph_past_a_limit_is_refused(name, limit, file, monkeypatch):
    monkeypatch.setattr(f"openset.modalities.graph.{limit}", 50)
    with pytest.raises(UnreadableError, match="the limit for one graph"):
        read_graph(file(name, FORMS[name]))


@pytest.mark.filterwarnings("ignore::openset.OpensetWarning")
@pytest.mark.parametrize("name", FORMS)
def test_damage_is_never_a_fault_of_ours(name, file):
    rng, refused = np.random.default_rng(0), 0
    content = FORMS[name] if isinstance(FORMS[name], bytes) else FORMS[name].encode()
    for _ in range(30):
        damaged = bytearray(content[: rng.integers(len(content) // 2, 2 * len(content))])
        for place in rng.integers(len(damaged), size=2):
            damaged[place] = rng.choice(list(b'\0\n\xff "[]{}<>,;#-9'))
        try:
            assert read_graph(file(name, bytes(damaged))).size > 0
        except UnreadableError:
            refused += 1
    assert refused
