"""A graph's matrix, its views, and models of graphs."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter

import networkx as nx
import numpy as np
import pytest

from openset import OneClassDetector, OpenSetClassifier, OpensetError, OpensetWarning, load
from openset.modalities.graph.matrix import min_hash
from openset.modalities.graph.modality import Graphs
from openset.modalities.graph.reading import read_graph
from openset.modalities.views import view_orders


def family(name, seed):
    if name == "trees":
        return nx.gn_graph(80, seed=seed).reverse()
    return nx.gnm_random_graph(60, {"sparse": 120, "dense": 500}[name], seed, directed=True)


def matrix_of(graph, functions="structure"):
    return Graphs(functions=functions).row(read_graph(graph)).reshape(64, 64)


def annotated(graph, seed=0):
    rng = np.random.default_rng(seed)
    for number, attributes in graph.nodes(data=True):
        attributes["opcodes"] = list(rng.choice(["mov", "add", "call", "ret"], 5))
        attributes |= {"external": number % 7 == 0, "name": f"f{number}"}
    return graph


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    for part, names, seeds in (
        ("train", ["sparse", "trees"], range(30)),
        ("test", ["dense", "sparse", "trees"], range(100, 110)),
    ):
        for name in names:
            (folder / part / name).mkdir(parents=True)
            for seed in seeds:
                nx.write_edgelist(family(name, seed), folder / part / name / f"{seed}.txt")
    (folder / "train" / "README.txt").write_text("Two families.")
    return folder


def test_a_cell_counts_the_calls_between_two_buckets_of_degrees():
    graph = nx.DiGraph(nx.scale_free_graph(900, seed=0))
    assert max(degree for _, degree in graph.in_degree) > 128

    def cluster(node):
        made, received = graph.out_degree(node), graph.in_degree(node)
        return 8 * min(made.bit_length(), 7) + min(received.bit_length(), 7)

    expected = np.zeros((64, 64))
    for cell, count in Counter((cluster(a), cluster(b)) for a, b in graph.edges).items():
        expected[cell] = np.log(1 + count)
    np.testing.assert_allclose(matrix_of(graph), expected, rtol=1e-6)


@pytest.mark.parametrize("functions", ["structure", "names", "opcodes"])
@pytest.mark.parametrize("seed", range(4))
def test_neither_numbering_nor_order_changes_the_matrix(functions, seed):
    graph, rng, other = annotated(family("sparse", seed)), np.random.default_rng(seed), nx.DiGraph()
    new = rng.permutation(1000).tolist()
    other.add_nodes_from((new[n], graph.nodes[n]) for n in rng.permutation(graph.nodes))
    other.add_edges_from((new[a], new[b]) for a, b in rng.permutation(graph.edges))
    np.testing.assert_array_equal(matrix_of(other, functions), matrix_of(graph, functions))


def test_names_and_opcodes_count_only_when_they_are_asked_for():
    first, codes, names = (annotated(family("sparse", 0), seed) for seed in (0, 1, 0))
    nx.set_node_attributes(names, "puts", "name")
    same = {
        kind: [np.array_equal(matrix_of(first, kind), matrix_of(g, kind)) for g in (codes, names)]
        for kind in ("structure", "names", "opcodes")
    }
    assert same == {"structure": [True, True], "names": [True, False], "opcodes": [False, False]}


def test_min_hashes_agree_as_often_as_the_sets_overlap():
    """Each has 10 pairs, and they share 6 of 14."""
    codes = [[f"{trial}-{number}" for number in range(14)] for trial in range(2000)]
    agreed = np.mean([min_hash(each[:10]) == min_hash(each[:6] + each[10:]) for each in codes])
    assert agreed == pytest.approx(6 / 14, abs=0.03)


def test_pythons_hash_seed_changes_nothing(tmp_path):
    graph = annotated(family("sparse", 0))
    (tmp_path / "a.json").write_text(json.dumps(nx.node_link_data(graph, edges="edges")))
    code = (
        "from openset.modalities.graph import matrix, reading;"
        "graph = reading.read_graph('a.json');"
        "print(matrix.call_matrix(graph, 'opcodes').tolist())"
    )
    environment = os.environ | {"PYTHONHASHSEED": "12345"}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    np.testing.assert_array_equal(json.loads(printed), matrix_of(graph, "opcodes").ravel())


@pytest.mark.parametrize("views", ["shift", "random"])
def test_a_view_renumbers_rows_and_columns_alike(views):
    matrix = np.random.default_rng(0).random((9, 9))
    seen = matrix.ravel()[view_orders(views, 9)].reshape(4, 9, 9)
    orders = [[matrix.diagonal().tolist().index(cell) for cell in view.diagonal()] for view in seen]
    assert orders[0] == list(range(9))
    assert len(set(map(tuple, orders))) == 4
    for view, order in zip(seen, orders, strict=True):
        np.testing.assert_array_equal(view, matrix[order][:, order])
    assert all((np.diff(order) % 9 == 1).all() for order in orders) == (views == "shift")


@pytest.mark.parametrize(
    "flags", [[], ["--method", "fd", "--steps", 20, "--set", "batch=8", "--set", "views=shift"]]
)
def test_the_main_job(flags, openset, graphs, tmp_path):
    assert "from 60 graphs" in openset("fit", graphs / "train", "-o", tmp_path / "m", *flags).out
    figures = json.loads(openset("evaluate", tmp_path / "m", graphs / "test", "--json").out)
    assert figures["auroc"] > 0.95
    assert (figures["closed_set_accuracy"], figures["copies_of_training"]) == (1, 0)

    (tmp_path / "new" / "trees").mkdir(parents=True)
    renumbered = nx.relabel_nodes(family("trees", 7), lambda number: f"sub_{-number}")
    nx.write_gml(renumbered, tmp_path / "new" / "trees" / "again.gml")
    (row,) = openset("predict", tmp_path / "m", tmp_path / "new").rows
    assert row["closest_example"] == str(graphs / "train" / "trees" / "7.txt")
    out = openset("evaluate", tmp_path / "m", tmp_path / "new").out
    assert "Also in training, which flatters the figures: 1 graph." in out


def test_renumbered_graphs_are_copies(openset, graphs, tmp_path):
    data = shutil.copytree(graphs / "train" / "trees", tmp_path / "trees")
    nx.write_graphml(nx.relabel_nodes(family("trees", 3), str), data / "again.graphml")
    assert "Left out 1 copy of other graphs: " in openset("fit", data, "-o", tmp_path / "m").out


@pytest.mark.parametrize("form", [nx.DiGraph, nx.to_scipy_sparse_array, nx.to_numpy_array])
def test_graphs_in_memory(form, tmp_path):
    names = ["sparse", "trees"] * 20
    samples = [form(family(name, seed)) for seed, name in enumerate(names)]
    OpenSetClassifier().fit(samples, names).save(tmp_path / "m")
    new = [form(family(name, 99)) for name in ("trees", "dense")]
    assert load(tmp_path / "m").predict(new).tolist() == ["trees", "unknown"]


def test_square_arrays_of_one_size_could_be_either():
    matrices = [nx.to_numpy_array(family("sparse", seed)) for seed in range(20)]
    with pytest.raises(OpensetError, match="inputs=graphs or inputs=images"):
        OneClassDetector().fit(matrices)
    detector = OneClassDetector(settings={"inputs": "graphs"}).fit(matrices)
    assert detector.predict(family("dense", 0)).tolist() == [-1]


def test_a_model_uses_what_all_its_graphs_have_and_then_needs_it():
    samples = [annotated(family("sparse", seed)) for seed in range(20)]
    detector = OneClassDetector().fit(samples)
    assert "no opcodes" in detector.inspect([family("sparse", 0)])[0].error
    with pytest.warns(OpensetWarning, match="going on without names and opcodes"):
        detector.fit([*samples, family("sparse", 50)])
    assert detector.inspect([family("sparse", 0)])[0].error is None


def test_mixtures_and_the_wrong_kind_are_refused(openset, graphs, photos, model_file, tmp_path):
    model = tmp_path / "m"
    for flags, words in (
        (["--method", "doc"], "needs images, and these are graphs"),
        (["--size", 64], "--size"),
    ):
        openset("fit", graphs / "train", "-o", model, *flags).refused(words)
    openset("fit", graphs / "train", "-o", model)
    openset("predict", model, photos / "test").refused("is for graphs", "00.png")
    openset("evaluate", model, photos / "test").refused("is for graphs", "00.png")
    mixed = shutil.copytree(photos / "train", tmp_path / "mixed")
    nx.write_gml(family("trees", 0), mixed / "red" / "calls.gml")
    openset("predict", model_file, mixed / "red" / "calls.gml").refused(
        "is for images", "calls.gml"
    )
    openset("fit", mixed, "-o", model).refused("mixed", "00.png", "calls.gml")
