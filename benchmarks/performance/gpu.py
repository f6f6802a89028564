"""Whether every way of using a GPU agrees with the CPU, and how fast it is.

Each model is fitted on the GPU, which trains there if it trains at all, and is saved. That file
then judges the same pictures on the GPU and on the CPU. The exit status is 1 if any model fails, or
if the two disagree.

The networks have random weights, and the pictures are drawn, so it needs no data and downloads
nothing.
"""

import os
import sys
import time
import traceback
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from typer import Argument

from benchmarks.helpers.command_line import command
from benchmarks.helpers.markdown import print_row
from openset import OpenSetClassifier, load

CLASSES = 4
PICTURES_A_CLASS = 32
SIZE = 112
LEAST_COSINE = 0.99  # between a picture's embeddings on the two devices
LEAST_CORRELATION = 0.9  # between the novelty scores on the two devices


class Judgement(NamedTuple):
    """What a model gives on one device, and its pictures a second once the network has started."""

    embeddings: np.ndarray
    novelty: np.ndarray
    rate: float


def write_pictures(folder, seed):
    """Write class folders, in which each picture is its class's pattern with noise."""
    rng = np.random.default_rng(seed)
    for label in range(CLASSES):
        (folder / str(label)).mkdir(parents=True)
        pattern = np.random.default_rng(label).uniform(60, 200, (4, 4, 3))
        for number in range(PICTURES_A_CLASS):
            cells = (pattern + rng.normal(0, rng.uniform(5, 40), pattern.shape)).clip(0, 255)
            picture = Image.fromarray(cells.astype(np.uint8)).resize((SIZE, SIZE))
            picture.save(folder / f"{label}/{number}.png")


def write_weights(folder, architecture, **arguments):
    """Write a network's random weights, and return the estimator's parameters that choose it."""
    path = folder / f"{architecture}.safetensors"
    save_file(timm.create_model(architecture, num_classes=0, **arguments).state_dict(), path)
    return {"backbone": str(path), "size": SIZE, "settings": {"architecture": architecture}}


def add_settings(parameters, **settings):
    return parameters | {"settings": parameters["settings"] | settings}


def prepare_models(scratch):
    """Return the parameters of a model for each way in which a GPU is used."""
    transformer = write_weights(scratch, "vit_tiny_patch16_224", img_size=SIZE)
    cnn = write_weights(scratch, "resnet18")
    write_pictures(scratch / "reference", seed=2)
    trained_cnn = cnn | {"reference": str(scratch / "reference"), "steps": 20}
    return {
        "transformer, with summaries": add_settings(transformer, precision="float32"),
        "transformer in int8": add_settings(transformer, precision="int8"),
        "CNN": cnn,
        "patches of a transformer": transformer | {"method": "patch"},
        "patches of a CNN": cnn | {"method": "patch"},
        "tuning": add_settings(transformer, mix=0.5) | {"tune": True, "steps": 10},
        "DOC, in steps": trained_cnn | {"method": "doc"},
        "binary baseline": trained_cnn | {"method": "binary"},
        "FD": {"method": "fd", "size": 32, "steps": 20},
        "FD with triplets": {"method": "fd", "size": 32, "steps": 20, "loss": "triplet"},
        "autoencoder": {"method": "autoencoder", "size": 32, "steps": 20},
    }


def judge(model_file, pictures, device):
    estimator = load(model_file).set_params(device=device)
    embeddings = estimator.transform(pictures)
    start = time.perf_counter()
    novelty = -estimator.score_samples(pictures)
    return Judgement(embeddings, novelty, rate=len(novelty) / (time.perf_counter() - start))


def check_model(name, parameters, scratch, device):
    """Print one model's row, and tell whether the two devices agree."""
    start = time.perf_counter()
    classifier = OpenSetClassifier(device=device, cache=False, **parameters).fit(scratch / "train")
    fit_seconds = time.perf_counter() - start
    classifier.save(scratch / "model")
    gpu = judge(scratch / "model", scratch / "test", device)
    cpu = judge(scratch / "model", scratch / "test", "cpu")
    lengths = np.linalg.norm(gpu.embeddings, axis=1) * np.linalg.norm(cpu.embeddings, axis=1)
    least_cosine = ((gpu.embeddings * cpu.embeddings).sum(axis=1) / lengths).min()
    correlation = np.corrcoef(gpu.novelty, cpu.novelty)[0, 1]
    agrees = least_cosine >= LEAST_COSINE and correlation >= LEAST_CORRELATION
    print_row(
        name,
        "agrees" if agrees else "DISAGREES",
        f"{least_cosine:.5f}",
        f"{correlation:.4f}",
        f"{fit_seconds:.1f} s",
        f"{gpu.rate:,.0f}",
        f"{cpu.rate:,.0f}",
    )
    return agrees


@command(__doc__)
def main(
    device: Annotated[str, Argument(metavar="cuda|mps", help="The kind of GPU.")] = "cuda",
) -> None:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    print_row(
        "", "", "Least cosine", "Correlation", "Fit", f"Pictures a second, {device}", "On the CPU"
    )
    all_agree = True
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["OPENSET_CACHE"] = str(scratch / "cache")
        write_pictures(scratch / "train", seed=0)
        write_pictures(scratch / "test", seed=1)
        for name, parameters in prepare_models(scratch).items():
            try:
                if not check_model(name, parameters, scratch, device):
                    all_agree = False
            except Exception:  # noqa: BLE001 - the other models are still worth checking
                traceback.print_exc()
                print_row(name, "FAILS")
                all_agree = False
    if not all_agree:
        sys.exit(1)
