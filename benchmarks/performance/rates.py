"""Where the time of one picture goes, beside the processor's own limit.

It measures one core's rate of matrix products in float32 and in int8, the pictures a second of
predict, and those of the network alone. It then enlarges four photos to 24 megapixels, with and
without grain, and compares their rate with that of the small ones. It uses a GPU if there is one.

It needs a model of the default backbone, and a folder of photos, of which it takes 64.
"""

import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
from PIL import Image

from benchmarks.helpers.command_line import ModelFile, Photos, command
from openset.base.graph_builder import GraphBuilder
from openset.encoders.runners import OnnxRunner, TorchRunner
from openset.executors.executor import LocalExecutor
from openset.modalities.registry import FileSelector
from openset.model.file.reading import load_model
from openset.samples.inputs import find_inputs
from openset.workflows.predict import verdicts

PHOTOS = 64
LARGE_WIDTH, LARGE_HEIGHT = 6000, 4000
SECONDS_A_MEASUREMENT = 5
REPEATS_ON_A_GPU = 64  # of the list of photos, so that the GPU is kept busy


def measure_rate(work, count):
    """Return the items a second of a function that handles ``count`` items at each call."""
    work()  # the first call warms up
    start = time.perf_counter()
    calls = 0
    while time.perf_counter() - start < SECONDS_A_MEASUREMENT:
        work()
        calls += 1
    return calls * count / (time.perf_counter() - start)


def measure_matrix_products():
    """Print one core's operations a second, on the network's largest matrix product."""
    tokens = np.ones((257, 384), np.float32)
    weights = np.ones((384, 1536), np.float32)
    billions = 2 * len(tokens) * weights.size / 1e9
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for precision in ("float32", "int8"):
        builder = GraphBuilder()
        if precision == "int8":
            scales = weights[0]
            product = builder.DynamicQuantizeMatMul(
                "x", weights.astype(np.int8), scales, domain="com.microsoft"
            )
        else:
            product = builder.MatMul("x", weights)
        builder.add_alias(product, "y")
        graph = builder.model({"x": (np.float32, None)}, {"y": (np.float32, None)})
        session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
        rate = measure_rate(partial(session.run, None, {"x": tokens}), billions)
        print(f"{precision}: {rate:.0f} billion a second")


def rate_of_predict(model, paths, executor):
    if executor.device != "cpu":
        paths = paths * REPEATS_ON_A_GPU
    return measure_rate(lambda: verdicts(model, paths, executor), len(paths))


def rate_of_network(trunk, device):
    runner = OnnxRunner(trunk) if device == "cpu" else TorchRunner(trunk, device)
    batch = np.zeros((runner.batch_size, trunk.spec.size, trunk.spec.size, 3), np.uint8)
    return measure_rate(lambda: runner.run(batch), len(batch))


def write_large_photos(paths, folder, grain):
    """Write the photos at 24 megapixels, and return their paths.

    ``grain`` is the standard deviation of a sensor's noise. It decides the size of a file, and so
    how much the decoder must read.
    """
    noise = np.random.default_rng(0).normal(0, grain, (LARGE_HEIGHT, LARGE_WIDTH, 1))
    noise = noise.astype(np.float32)
    targets = [str(Path(folder, f"{number}.jpg")) for number in range(len(paths))]
    for path, target in zip(paths, targets, strict=True):
        large = Image.open(path).convert("RGB").resize((LARGE_WIDTH, LARGE_HEIGHT))
        pixels = np.asarray(large) + noise
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(target, quality=90)
    return targets


@command(__doc__)
def main(model_file: ModelFile, folder: Photos) -> None:
    model = load_model(model_file)
    executor = LocalExecutor.on("auto", cache=False)
    measure_matrix_products()
    photos = find_inputs([str(folder)], FileSelector()).sources[:PHOTOS]
    small_rate = rate_of_predict(model, photos, executor)
    print(f"predict on {executor.device}: {small_rate:,.1f} images a second")
    network_rate = rate_of_network(model.encoder.trunk, executor.device)
    print(f"the network alone, one batch at a time: {network_rate:,.1f}")
    for grain in (0, 4):
        with TemporaryDirectory() as scratch:
            large = write_large_photos(photos[:4], scratch, grain)
            megabytes = np.mean([Path(path).stat().st_size for path in large]) / 1e6
            share = rate_of_predict(model, large * 8, executor) / small_rate
            print(f"24 megapixels in {megabytes:.1f} MB: {share:.0%} as fast")
