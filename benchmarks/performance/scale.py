"""Time and memory with up to 100,000 files, or any number of rows.

The pictures and the features are made up, so it needs no data. The files and rows jobs measure
whole processes, on Linux or macOS.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
from PIL import Image
from typer import Argument

from benchmarks.helpers.command_line import ModelFile, command_with_jobs
from benchmarks.helpers.processes import OPENSET, run_measured
from openset import OpenSetClassifier, load

CLASSES = 1000
FILES_A_CLASS = 100
FEATURES = 384  # as many as the default encoder gives

RowCount = Annotated[int, Argument(metavar="N", help="How many rows there are.")]
ClassCount = Annotated[int, Argument(metavar="CLASSES", help="How many classes they fall into.")]

main = command_with_jobs(__doc__)


def print_cost(name, cost):
    print(f"{name}: {cost.seconds:.1f} s, {cost.megabytes:,.0f} MB", flush=True)


def write_pictures(data):
    """Write pictures of 32 px, each of which is its class's pattern of squares with noise."""
    rng = np.random.default_rng(0)
    for label in range(CLASSES):
        folder = data / f"{label:03}"
        folder.mkdir(parents=True)
        pattern = np.kron(rng.uniform(40, 215, (4, 4, 3)), np.ones((8, 8, 1)))
        for number in range(FILES_A_CLASS):
            pixels = (pattern + rng.normal(0, 12, pattern.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"{number:02}.jpg")


def make_rows(count, classes):
    """Return normal features around a random centre for each class, and their labels."""
    rng = np.random.default_rng(0)
    features = rng.standard_normal((count, FEATURES), np.float32)
    labels = np.arange(count) % classes
    for label in range(classes):
        features[label::classes] += rng.standard_normal(FEATURES, np.float32)
    return features, labels


def seconds_a_sample(estimator, samples):
    estimator.predict(samples[:2])  # to warm up
    start = time.perf_counter()
    estimator.predict(samples)
    return (time.perf_counter() - start) / len(samples)


@main.command()
def files() -> None:
    """Predict and fit up to 100,000 files, with ResNet-18 at 32 px."""
    with TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        model = Path(scratch, "model")
        out = Path(scratch, "out.csv")
        write_pictures(data)
        class_folders = sorted(data.iterdir())
        fit = [*OPENSET, "fit", "-o", model, "--backbone", "resnet18", "--size", 32, "--no-cache"]
        run_measured(*fit, data, "--classes", "000,001,002")
        for folders in (class_folders[: CLASSES // 10], [data]):
            cost = run_measured(*OPENSET, "predict", model, *folders, "-o", out)
            file_count = len(out.read_text().splitlines()) - 1
            print_cost(f"predict {file_count:,} files", cost)
        cost = run_measured(*fit, data)
        print_cost(f"fit {CLASSES * FILES_A_CLASS:,} files in {CLASSES:,} classes", cost)
        cost = run_measured(*OPENSET, "predict", model, class_folders[-1] / "00.jpg")
        print_cost("predict one file with that model", cost)


@main.command()
def rows(count: RowCount, classes: ClassCount) -> None:
    """Fit N ready rows of 384 features."""
    cost = run_measured(sys.executable, "-m", "benchmarks", "scale", "fit", count, classes)
    print_cost(f"fit {count:,} rows in {classes:,} classes", cost)


@main.command("fit", hidden=True)
def fit_rows(count: RowCount, classes: ClassCount) -> None:
    """Be the process that the rows job measures."""
    OpenSetClassifier().fit(*make_rows(count, classes))


@main.command()
def scoring(model: ModelFile) -> None:
    """Compare scoring among 100,000 examples with MODEL's encoding."""
    encoding_seconds = seconds_a_sample(load(model), [np.zeros((224, 224, 3), np.uint8)] * 200)
    for count, classes in ((600, 10), (100_000, 10), (100_000, CLASSES)):
        features, labels = make_rows(count, classes)
        classifier = OpenSetClassifier(settings={"normalize": True}).fit(features, labels)
        share = seconds_a_sample(classifier, features[:2000]) / encoding_seconds
        print(f"{count:,} examples in {classes:,} classes: scoring adds {share:.1%}", flush=True)
