"""Time and memory as the inputs grow, on made-up data.

scale.py files              fit and predict with ResNet-18 at 32 px, up to 100,000 files
scale.py rows N CLASSES     fit N ready rows of 384 features
scale.py scoring MODEL      the scoring of 100,000 examples, against that model's encoding
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from processes import OPENSET, measure

from openset import OpenSetClassifier, load

CLASSES, WIDTH = 1000, 384


def say(words, cost):
    print(f"{words}: {cost.seconds:.1f} s, {cost.megabytes:,.0f} MB", flush=True)


def files():
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as scratch:
        data, model, out = (Path(scratch, name) for name in ("data", "model", "out.csv"))
        for label in range(CLASSES):
            (folder := data / f"{label:03}").mkdir(parents=True)
            pattern = np.kron(rng.uniform(40, 215, (4, 4, 3)), np.ones((8, 8, 1)))
            for number in range(100):
                pixels = (pattern + rng.normal(0, 12, pattern.shape)).clip(0, 255).astype(np.uint8)
                Image.fromarray(pixels).save(folder / f"{number:02}.jpg")
        fit = [*OPENSET, "fit", "-o", model, "--backbone", "resnet18", "--size", 32, "--no-cache"]
        measure(*fit, data, "--classes", "000,001,002")
        for folders in (sorted(data.iterdir())[: CLASSES // 10], [data]):
            cost = measure(*OPENSET, "predict", model, *folders, "-o", out)
            say(f"predict {len(out.read_text().splitlines()) - 1:,} files", cost)
        say(f"fit 100,000 files in {CLASSES:,} classes", measure(*fit, data))
        say(
            "predict one file with that model",
            measure(*OPENSET, "predict", model, folder / "00.jpg"),
        )


def made_up(count, classes):
    rng = np.random.default_rng(0)
    rows, labels = rng.standard_normal((count, WIDTH), np.float32), np.arange(count) % classes
    for label in range(classes):
        rows[label::classes] += rng.standard_normal(WIDTH, np.float32)
    return rows, labels


def seconds_each(estimator, samples):
    estimator.predict(samples[:2])
    start = time.perf_counter()
    estimator.predict(samples)
    return (time.perf_counter() - start) / len(samples)


def scoring(model):
    encoding = seconds_each(load(model), [np.zeros((224, 224, 3), np.uint8)] * 200)
    for count, classes in ((600, 10), (100_000, 10), (100_000, CLASSES)):
        rows, labels = made_up(count, classes)
        estimator = OpenSetClassifier(settings={"normalize": True}).fit(rows, labels)
        share = seconds_each(estimator, rows[:2000]) / encoding
        print(f"{count:,} examples in {classes:,} classes: scoring adds {share:.1%}", flush=True)


match sys.argv[1:]:
    case ["files"]:
        files()
    case ["rows", count, classes]:
        cost = measure(sys.executable, __file__, "fit", count, classes)
        say(f"fit {int(count):,} rows in {int(classes):,} classes", cost)
    case ["fit", count, classes]:
        OpenSetClassifier().fit(*made_up(int(count), int(classes)))
    case ["scoring", model]:
        scoring(model)
    case _:
        sys.exit(__doc__)
