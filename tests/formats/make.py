"""Save a tiny model of every kind with one version's own ``fit`` and ``save``.

python tests/formats/make.py COMMIT   runs that release's source
python tests/formats/make.py          runs the installed source

It uses only the public interface, and writes to the folder of the format that comes out. It never
replaces a file, so to save an unreleased format anew, delete its folder first.
"""

import json
import os
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

HERE = Path(__file__).parent
SCORERS = "blend centroid cosine gmm iforest knfst knn mahalanobis ocnn ocsvm openmax prototype"
SCORERS += " rarity residual support svdd templates"


def weights_in(folder):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    for name in ("test_resnet", "test_vit"):
        save_file(
            timm.create_model(name, num_classes=0).state_dict(), folder / f"{name}.safetensors"
        )
    return "test_resnet.safetensors"


def write_classifier():
    import onnx

    graph = """
        <ir_version: 8, opset_import: ["": 17]>
        net (float[1, 4] x) => (float[1, 3] y)
        <float[4, 3] w = {1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0}> { y = MatMul(x, w) }
    """
    onnx.save(onnx.parser.parse_model(graph), "net.onnx")
    return "net.onnx"


def cases(weights):
    """Give each one's name, estimator, parameters, samples and labels."""
    rng, labels = np.random.default_rng(0), np.arange(18) % 3
    rows = rng.standard_normal((18, 4)) + 5 * np.eye(3, 4)[labels]
    special = {
        "centroid": {"clusters": 3},
        "knn": {"settings": {"neighbours": 3}},
        "mahalanobis": {"per_class": True},
    }
    for name in SCORERS.split():
        kind = "OneClassDetector" if name in ("ocsvm", "svdd") else "OpenSetClassifier"
        yield name, kind, {"scorer": name, **special.get(name, {})}, rows, labels
    yield "units", "OpenSetClassifier", {}, rows * [1, 1, 1, 1000], labels
    settings = {"held_out": True, "least_accuracy": 0}
    guard = {"classifier": write_classifier(), "settings": settings}
    yield "guarded", "OpenSetClassifier", guard, rows, labels
    table = np.column_stack([rows, np.array(["east", "west"])[labels % 2]]).astype(object)
    table[::4, 0] = None
    yield "table", "OpenSetClassifier", {}, table, labels
    names = np.array(["red", "green", "blue"])[labels]
    images = list(
        (rng.integers(0, 60, (18, 8, 8, 3)) + 180 * np.eye(3)[labels, None, None]).astype("u1")
    )
    tiny, small = {"backbone": weights, "size": 32}, {"dense": 4, "content": 2, "transformation": 2}
    doc = {"depth": 2, "adapter": 2, "layer": "fc8", "references": 8}
    solved = {"adapter": 3, "references": 8, "augment": True}
    transformer = {"backbone": "test_vit.safetensors", "size": 32}
    for name, parameters in {
        "images": tiny,
        "patches": {**tiny, "method": "patch", "settings": {"memory": 24}},
        "adapted": {**tiny, "method": "doc", "steps": 3, "settings": doc, "thumbnails": False},
        "solved": {**tiny, "method": "doc", "thumbnails": False, "settings": solved},
        "tuned": {**transformer, "tune": True, "steps": 3, "settings": {"mix": 0.5, "depth": 1}},
        "small": {"method": "fd", "preset": "paper", "steps": 3, "settings": small},
    }.items():
        yield name, "OpenSetClassifier", parameters, images, names
    graphs = [(rng.random((9, 9)) < 0.2 + 0.3 * label).astype("u1") for label in labels[:9]]
    parameters = {"scorer": "centroid", "settings": {"inputs": "graphs"}}
    yield "graphs", "OpenSetClassifier", parameters, graphs, names[:9]


def save_all():
    import openset

    warnings.simplefilter("ignore")
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, kind, parameters, samples, labels in cases(weights_in(Path(folder))):
            estimator = getattr(openset, kind)(0.2, cache=False, device="cpu", **parameters)
            estimator.fit(samples[:-3], labels[:-3]).save("model")
            manifest = json.loads(zipfile.ZipFile("model").read("manifest.json"))
            (target := HERE / f"v{manifest['format_version']}").mkdir(exist_ok=True)
            if (target / f"{name}.openset").exists():
                continue
            (target / f"{name}.openset").write_bytes(Path("model").read_bytes())
            saved = {
                "estimator": kind,
                "parameters": parameters,
                "inputs": np.array(samples[-3:]).tolist(),
                "verdicts": [vars(each) for each in estimator.inspect(samples[-3:])],
            }
            (target / f"{name}.json").write_text(json.dumps(saved) + "\n")


if __name__ == "__main__" and sys.argv[1:]:
    with TemporaryDirectory() as release:
        archive = subprocess.check_output(
            ["git", "archive", sys.argv[1], "src"], cwd=HERE.parents[1]
        )
        subprocess.run(["tar", "x", "-C", release], input=archive, check=True)
        environment = os.environ | {"PYTHONPATH": f"{release}/src"}
        subprocess.run([sys.executable, __file__], env=environment, check=True)
elif __name__ == "__main__":
    save_all()
