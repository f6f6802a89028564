"""Damaged inputs, under a cap on time and memory: each must give a result or an OpensetError.

python tests/fuzzing.py TARGET ROUNDS [FIRST_SEED]     prints each seed that does anything else
"""

import io
import json
import logging
import pickle
import random
import resource
import signal
import sys
import traceback
import warnings
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import networkx as nx
import numpy as np
import onnx
import pandas as pd
import tifffile
from PIL import Image

from openset.base.archive import pack_arrays, read_archive, unpack_arrays
from openset.base.errors import OpensetError
from openset.estimators.tables import frame_in
from openset.executors.executor import LocalExecutor
from openset.modalities.graph.modality import Graphs
from openset.modalities.graph.reading import read_graph
from openset.modalities.image.modality import Images
from openset.modalities.registry import FileSelector
from openset.model.file.reading import load_model
from openset.model.summary import summarise
from openset.samples.features.rows import TableRequest, samples_in_memory
from openset.samples.folders import find_classes
from openset.workflows.predict import verdicts

SECONDS, BYTES = 20, 6 * 2**30
VALUES = [
    None,
    True,
    -1,
    0,
    1,
    3,
    2047,
    10**9,
    10**30,
    0.5,
    1e308,
    "",
    "../x",
    [],
    [0],
    [10**6] * 2,
    {},
]
TOKENS = [
    *(bytes([each]) for each in b"\0\xff\"'\\{}[]<>&#;,=\n\r"),
    b"->",
    b"-1",
    b"9" * 5000,
    b"1e999",
    b"/*",
]


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(1 + min(len(content), rng.choice([40, 400, 10**9])))
        length = rng.choice([0, 1, 1, 4, 30])
        piece = content[rng.randrange(1 + len(content)) :][: rng.randrange(60)]
        content[at : at + length] = rng.choice(
            [rng.randbytes(length), b"\xff" * length, b"", rng.choice(TOKENS), piece, piece * 2000]
        )
    return bytes(content[: rng.randrange(1 + len(content))] if rng.random() < 0.1 else content)


def altered_json(content, rng):
    parent = whole = json.loads(content)
    while True:
        key = rng.choice([*parent] if isinstance(parent, dict) else range(len(parent)))
        if not (parent[key] and isinstance(parent[key], dict | list) and rng.random() < 0.9):
            parent[key] = rng.choice(VALUES)
            return json.dumps(whole).encode()
        parent = parent[key]


def altered_arrays(content, rng):
    arrays = unpack_arrays(content)
    array = arrays[name := rng.choice(sorted(arrays))]
    flat, odd = array.ravel(), array.copy()
    if odd.size:
        odd.flat[rng.randrange(odd.size)] = np.array(rng.choice([-1, 0, 99, 2**40])).astype(
            odd.dtype
        )
    kinds = [array.astype(kind) for kind in (bool, np.uint8, np.int64, np.float16, np.float64)]
    shapes = [flat[:0], flat[:1], flat, array[None], array.T, np.atleast_1d(array)[1:], np.array(1)]
    arrays[name] = rng.choice([odd, odd, odd, 0 * array, np.flip(array), *kinds, *shapes])
    return pack_arrays(arrays)


def altered_graph(content, rng):
    model = onnx.load_from_string(content)
    node, other = rng.choices(model.graph.node, k=2)
    match rng.randrange(3):
        case 0:
            node.op_type = rng.choice([other.op_type, "Expand", "Tile", "ConstantOfShape", "Range"])
        case 1:
            node.input[:1] = other.output[:1]
        case _:
            for entry in rng.choice(model.graph.initializer).external_data:
                entry.value = rng.choice([entry.value, entry.value, "0", "-1", "9" * 12, "../x"])
    return model.SerializeToString()


def model_cases(folder):
    files = sorted(Path(__file__).with_name("formats").glob("*/*.openset"))

    def make(rng):
        members, buffer = read_archive(file := rng.choice(files)), io.BytesIO()
        name = rng.choice([*members, *["manifest.json", "arrays.safetensors"] * 2])
        alter = {".json": altered_json, ".onnx": altered_graph}.get(
            Path(name).suffix, altered_arrays
        )
        members[name] = rng.choice([alter, alter, alter, damaged])(members[name], rng)
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        content = damaged(buffer.getvalue(), rng) if rng.random() < 0.1 else buffer.getvalue()
        (path := folder / "m").write_bytes(content)
        return path, np.array(json.loads(file.with_suffix(".json").read_text())["inputs"])

    def use(path, inputs):
        model = load_model(path)
        json.dumps(summarise(model))
        samples = inputs if inputs.ndim == 2 else list(inputs.astype(np.uint8))
        if model.schema and inputs.dtype.kind in "OU":  # a table with categories
            request = TableRequest(schema=model.schema)
            samples = samples_in_memory(frame_in(inputs), request, labelled=False).inputs
        for verdict in verdicts(model, samples, LocalExecutor()):
            json.dumps(vars(verdict), allow_nan=False)

    return make, use


def graph_cases(folder):
    graph = nx.gnm_random_graph(6, 9, seed=0, directed=True)
    nx.set_node_attributes(graph, {0: {"external": True, "name": "open"}, 1: {"opcodes": "a b"}})
    for suffix in ("graphml", "gexf", "gml", "edgelist"):
        getattr(nx, f"write_{suffix}")(graph, folder / f"a.{suffix}")
    (folder / "a.json").write_text(json.dumps(nx.node_link_data(graph)))
    (folder / "a.csv").write_text('caller,callee\nmain,"a, b"\nmain,c\n')
    (folder / "a.dot").write_text(
        'digraph g { a [label="x"]; a:p -> {b c} -> <d>; subgraph { e } }'
    )
    preprocessing = Graphs(functions="structure")
    return from_files(folder), lambda path: preprocessing.row(read_graph(str(path)))


def image_cases(folder):
    deep = np.random.default_rng(0).integers(0, 2**16, (9, 7, 3), np.uint16)
    for suffix in ("png", "jpg", "webp", "bmp", "gif", "tif"):
        Image.fromarray(deep.astype(np.uint8)).save(folder / f"a.{suffix}")
    Image.fromarray(deep[..., 0]).save(folder / "deep.png")
    tifffile.imwrite(folder / "deep.tif", deep)
    tifffile.imwrite(folder / "tiled.tif", deep[..., 0] / 7, tile=(16, 16), compression="zlib")
    (folder / "deep.ppm").write_bytes(b"P6 7 9 65535\n" + deep.tobytes())
    preprocessing = Images(size=8)
    return from_files(folder), lambda path: preprocessing.row(preprocessing.load(str(path)))


def set_cases(folder):
    table = pd.DataFrame({"path": ["a.png", "b, c.png"], "label": [1, 2], "group": ["g", None]})
    table.to_csv(folder / "a.csv")
    table.to_parquet(folder / "a.parquet")
    np.savez(folder / "a.npz", x=np.zeros((3, 4, 4), np.uint8), y=[0, 1, 0])
    np.savez_compressed(folder / "b.npz", x_train=np.ones((2, 3, 5, 5)), y_train=["a", "b"])
    (folder / "data_batch_1.bin").write_bytes(bytes(2 * 3073))
    (folder / "data_batch_2").write_bytes(pickle.dumps({b"labels": [1], b"data": bytes(3072)}, 3))
    (folder / "t-images-idx3-ubyte").write_bytes(np.array([0x803, 1, 2, 2, 0], ">u4").tobytes())
    make = from_files(folder)
    (folder / "t-labels-idx1-ubyte").write_bytes(np.array([0x801, 1], ">u4").tobytes() + b"\1")
    return make, lambda path: find_classes(str(path), FileSelector())


def from_files(folder):
    clean = {path: path.read_bytes() for path in sorted(folder.iterdir())}

    def make(rng):
        path = rng.choice([*clean])
        structured = path.suffix == ".json" and rng.random() < 0.5
        path.write_bytes((altered_json if structured else damaged)(clean[path], rng))
        return [path]

    return make


TARGETS = {"models": model_cases, "graphs": graph_cases, "images": image_cases, "sets": set_cases}


class TooSlow(BaseException):
    pass


def give_up(*_):
    raise TooSlow


def main(target, rounds, first=0):
    resource.setrlimit(resource.RLIMIT_DATA, (BYTES, BYTES))
    signal.signal(signal.SIGALRM, give_up)
    warnings.simplefilter("ignore")
    logging.disable()
    tally = {"results": 0, "refusals": 0, "faults": 0}
    with TemporaryDirectory() as folder:
        make, use = TARGETS[target](Path(folder))
        for seed in range(int(first), int(first) + int(rounds)):
            case = make(random.Random(seed))
            signal.alarm(SECONDS)
            try:
                use(*case)
                tally["results"] += 1
            except OpensetError:
                tally["refusals"] += 1
            except (Exception, TooSlow) as error:  # noqa: BLE001 - these are what is sought
                tally["faults"] += 1
                ours = [f for f in traceback.extract_tb(error.__traceback__) if "src" in f.filename]
                place = f"{Path(ours[-1].filename).name}:{ours[-1].lineno}" if ours else ""
                print(f"{place} {error!r:.100} {case[0].name} seed {seed}", file=sys.stderr)
            signal.alarm(0)
    print(json.dumps(tally))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
