"""Check every path that runs on a GPU against the CPU, and time it. It downloads nothing.

    python benchmarks/gpu.py [cuda|mps]

The networks have random weights, and the pictures are drawn. Each model is fitted on the GPU, which
trains there if it trains at all, and is saved. That file then judges the same pictures on the GPU
and on the CPU. The exit status is 1 if any path fails, or if the two disagree.
"""

import os
import sys
import time
import traceback
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

from openset import OpenSetClassifier, load

CLASSES = 4
PICTURES_A_CLASS = 32
SIZE = 112
LEAST_COSINE = 0.99  # between a picture's embeddings on the two devices
LEAST_CORRELATION = 0.9  # between the novelties


def write_pictures(folder, seed):
    rng = np.random.default_rng(seed)
    for label in range(CLASSES):
        (folder / str(label)).mkdir(parents=True)
        pattern = np.random.default_rng(label).uniform(60, 200, (4, 4, 3))
        for number in range(PICTURES_A_CLASS):
            cells = (pattern + rng.normal(0, rng.uniform(5, 40), pattern.shape)).clip(0, 255)
            picture = Image.fromarray(cells.astype(np.uint8)).resize((SIZE, SIZE))
            picture.save(folder / f"{label}/{number}.png")
    return folder


def write_weights(folder, architecture, **arguments):
    path = folder / f"{architecture}.safetensors"
    save_file(timm.create_model(architecture, num_classes=0, **arguments).state_dict(), path)
    return {"backbone": str(path), "size": SIZE, "settings": {"architecture": architecture}}


def paths_to_check(scratch):
    """Give the parameters of a model for each way in which a GPU is used."""
    vit = write_weights(scratch, "vit_tiny_patch16_224", img_size=SIZE)
    cnn = write_weights(scratch, "resnet18")
    reference = str(write_pictures(scratch / "reference", 2))

    def using(network, **settings):
        return network | {"settings": network["settings"] | settings}

    trained = {"reference": reference, "steps": 20}
    return {
        "transformer, with summaries": using(vit, precision="float32"),
        "transformer in int8": using(vit, precision="int8"),
        "CNN": cnn,
        "patches of a transformer": vit | {"method": "patch"},
        "patches of a CNN": cnn | {"method": "patch"},
        "tuning": using(vit, mix=0.5) | {"tune": True, "steps": 10},
        "DOC, in steps": cnn | trained | {"method": "doc"},
        "binary baseline": cnn | trained | {"method": "binary"},
        "FD": {"method": "fd", "size": 32, "steps": 20},
        "FD with triplets": {"method": "fd", "size": 32, "steps": 20, "loss": "triplet"},
        "autoencoder": {"method": "autoencoder", "size": 32, "steps": 20},
    }


def judged(path, pictures, device):
    """Give the embeddings, the novelties, and the pictures a second once the network runs."""
    model = load(path).set_params(device=device)
    embeddings = model.transform(pictures)
    start = time.perf_counter()
    novelty = -model.score_samples(pictures)
    return embeddings, novelty, len(novelty) / (time.perf_counter() - start)


def agrees(name, parameters, scratch, device):
    start = time.perf_counter()
    model = OpenSetClassifier(device=device, cache=False, **parameters).fit(scratch / "train")
    seconds = time.perf_counter() - start
    model.save(path := scratch / "model")
    on_gpu, gpu_novelty, gpu_rate = judged(path, scratch / "test", device)
    on_cpu, cpu_novelty, cpu_rate = judged(path, scratch / "test", "cpu")
    lengths = np.linalg.norm(on_gpu, axis=1) * np.linalg.norm(on_cpu, axis=1)
    cosine = ((on_gpu * on_cpu).sum(axis=1) / lengths).min()
    correlation = np.corrcoef(gpu_novelty, cpu_novelty)[0, 1]
    passed = cosine >= LEAST_COSINE and correlation >= LEAST_CORRELATION
    print(
        f"| {name} | {'agrees' if passed else 'DISAGREES'} | {cosine:.5f} | {correlation:.4f} "
        f"| {seconds:.1f} s | {gpu_rate:,.0f} | {cpu_rate:,.0f} |",
        flush=True,
    )
    return passed


def main(device="cuda"):
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    print(f"| | | Least cosine | Correlation | Fit | Pictures a second, {device} | On the CPU |")
    failures = 0
    with TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["OPENSET_CACHE"] = str(scratch / "cache")
        write_pictures(scratch / "train", 0)
        write_pictures(scratch / "test", 1)
        for name, parameters in paths_to_check(scratch).items():
            try:
                failures += not agrees(name, parameters, scratch, device)
            except Exception:  # noqa: BLE001 - the other paths are still worth checking
                traceback.print_exc()
                print(f"| {name} | FAILS |", flush=True)
                failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
