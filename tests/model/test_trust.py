"""A model file is a stranger's input, and so is every file that is read."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.external_data_helper import uses_external_data

from openset.base.archive import pack_arrays, read_archive, unpack_arrays, write_archive
from openset.base.errors import UnreadableError
from openset.base.graph_builder import GraphBuilder
from openset.encoders.networks.network import Network
from openset.encoders.networks.specs import SmallSpec
from openset.encoders.pytorch.rebuilding import rebuild
from openset.modalities.graph.reading import read_graph


@pytest.mark.parametrize("target", ["models", "graphs", "images", "sets"])
def test_damaged_inputs_give_a_result_or_a_clear_error(target):
    command = [sys.executable, Path(__file__).parents[1] / "fuzzing.py", target, "400"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    tally = json.loads(result.stdout)
    assert not tally["faults"], result.stderr
    assert min(tally["results"], tally["refusals"]) > 10


def test_odd_numbers_and_encodings_in_graphs(tmp_path):
    (path := tmp_path / "a.json").write_text(f'{{"edges": [[1, {"9" * 5000}]]}}')
    assert read_graph(str(path)).size == 2
    (path := tmp_path / "a.gexf").write_text("<?xml version='1.0' encoding='shift_jis'?><gexf/>")
    with pytest.raises(UnreadableError, match="save it as UTF-8"):
        read_graph(str(path))


@pytest.fixture
def predict_with(openset, model_file, photos, tmp_path, monkeypatch):
    """With the model's members changed, in a folder that holds a secret."""
    monkeypatch.chdir(tmp_path)
    Path("secret").write_bytes(bytes(2**20))

    def predict(members):
        write_archive(Path("m"), read_archive(model_file) | members)
        return openset("predict", "m", photos / "test/red/00.png", "-o", "v.csv")

    return predict


def graph_of(g, result):
    g.add_alias(result, "embedding")
    ports = {"image": (np.uint8, None)}, {"embedding": (np.float32, None)}
    return {"encoder.onnx": g.model(*ports).SerializeToString()}


@pytest.mark.parametrize("where", ["weight", "attribute"])
@pytest.mark.parametrize("place", ["secret", "../secret", "*/_ORT_MEM_ADDR_/*"])
def test_a_graph_cannot_read_another_file(where, place, predict_with, model_file):
    model = onnx.load_from_string(read_archive(model_file)["encoder.onnx"])
    tensor = next(filter(uses_external_data, model.graph.initializer))
    tensor.external_data.add(key="location", value=place)
    if where == "attribute":
        model.graph.node.append(onnx.helper.make_node("Constant", [], ["c"], value=tensor))
        del tensor.external_data[-1]
    predict_with({"encoder.onnx": model.SerializeToString()}).refused("another file")


def test_a_graph_cannot_loop_or_call_out(predict_with):
    loop, foreign = GraphBuilder(), GraphBuilder()
    predict_with(graph_of(loop, loop.Loop(body=GraphBuilder().graph({}, {})))).refused("a loop")
    result = foreign.EPContext("image", domain="com.microsoft")
    predict_with(graph_of(foreign, result)).refused("outside ONNX")


@pytest.mark.parametrize("folded", [True, False])
def test_a_graph_cannot_take_all_the_memory(folded, predict_with):
    g = GraphBuilder()
    seed = 1.0 if folded else g.ReduceMax(g.cast("image", np.float32), keepdims=0)
    predict_with(graph_of(g, g.Expand(seed, [1, 2**32]))).refused("cannot run the network")


def test_a_network_of_another_width_is_refused(predict_with):
    g = GraphBuilder()
    predict_with(graph_of(g, g.cast("image", np.float32))).refused("fit the model again")


def test_members_are_never_written_out_and_thumbnails_cannot_multiply(predict_with, model_file):
    assert predict_with({"../escaped": b"x", "escaped": b"x"}).status == 0
    assert not any(map(Path.exists, map(Path, ["escaped", "../escaped"])))
    packed = unpack_arrays(read_archive(model_file)["thumbnails.safetensors"])
    packed["offsets"] = np.tile([0, len(packed["jpegs"])], 1000)
    predict_with({"thumbnails.safetensors": pack_arrays(packed)}).refused("overlap")


@pytest.mark.parametrize("name", ["spacing.spacing", "spacing.points.labels", "own", "centres"])
def test_an_array_that_lacks_a_row_is_refused_on_loading(name, predict_with, model_file):
    arrays = unpack_arrays(read_archive(model_file)["arrays.safetensors"])
    arrays[f"scorer.{name}"] = arrays[f"scorer.{name}"][:-1]
    predict_with({"arrays.safetensors": pack_arrays(arrays)}).refused("damaged")


def test_pytorch_builds_no_more_than_the_file_holds():
    spec = SmallSpec(side=0, colours=10**6, dense=(10**6,), content=1, transformation=0)
    with pytest.raises(ValueError, match="too few"):
        rebuild(Network(spec, b"", bytes(1000)))
