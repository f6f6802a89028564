"""Where the time of one image goes, each figure beside its yardstick from the same run.

rates.py MODEL FOLDER    a model of the default backbone, and photos
"""

import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
from PIL import Image

from openset.base.graph_builder import GraphBuilder
from openset.encoders.runners import OnnxRunner, TorchRunner
from openset.executors.executor import LocalExecutor
from openset.modalities.registry import FileSelector
from openset.model.file import load_model
from openset.samples.folders import find_inputs
from openset.workflows.predict import verdicts

LARGE, SECONDS = (6000, 4000), 5


def rate(work, count):
    work()
    start, rounds = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS:
        work()
        rounds += 1
    return rounds * count / (time.perf_counter() - start)


def products():
    """One core's rate on the network's largest matrix product."""
    tokens, weights = np.ones((257, 384), np.float32), np.ones((384, 1536), np.float32)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for name, ours in (("float32", None), ("int8", {"domain": "com.microsoft"})):
        g = GraphBuilder()
        whole = "x", weights.astype(np.int8), weights[0]
        g.call(g.DynamicQuantizeMatMul(*whole, **ours) if ours else g.MatMul("x", weights), "y")
        graph = g.model({"x": (np.float32, None)}, {"y": (np.float32, None)}).SerializeToString()
        run = partial(onnxruntime.InferenceSession(graph, options).run, None, {"x": tokens})
        print(f"{name}: {rate(run, 2 * len(tokens) * weights.size / 1e9):.0f} billion a second")


def predicted(paths):
    paths = paths * (1 if runtime.device == "cpu" else 64)
    return rate(lambda: verdicts(model, paths, runtime), len(paths))


def enlarged(paths, folder, grain):
    """A sensor's grain, which the decoder must read through, decides the size of a file."""
    noise = np.random.default_rng(0).normal(0, grain, (*LARGE[::-1], 1)).astype(np.float32)
    for number, path in enumerate(paths):
        pixels = np.asarray(Image.open(path).convert("RGB").resize(LARGE)) + noise
        target = Path(folder, f"{number}.jpg")
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(target, quality=90)
        yield str(target)


if len(sys.argv) != 3:
    sys.exit(__doc__)
model, runtime = load_model(Path(sys.argv[1])), LocalExecutor.on("auto", cache=False)
products()
photos, trunk = find_inputs([sys.argv[2]], FileSelector()).sources[:64], model.encoder.trunk
small = predicted(photos)
print(f"predict on {runtime.device}: {small:,.1f} images a second")
runner = OnnxRunner(trunk) if runtime.device == "cpu" else TorchRunner(trunk, runtime.device)
batch = np.zeros((runner.batch_size, trunk.spec.size, trunk.spec.size, 3), np.uint8)
print(f"the network alone, in one lane: {rate(lambda: runner.run(batch), len(batch)):,.1f}")
for grain in (0, 4):
    with TemporaryDirectory() as folder:
        large = list(enlarged(photos[:4], folder, grain))
        megabytes = np.mean([Path(path).stat().st_size for path in large]) / 1e6
        print(f"24 megapixels in {megabytes:.1f} MB: {predicted(large * 8) / small:.0%} as fast")
