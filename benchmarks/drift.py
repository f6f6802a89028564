"""How often the drift test raises a false alarm, and what it finds, on the default encoder.

drift.py DATA [SET...]    DATA is the folder that holds the sets; by default all are measured
"""

import sys
import warnings
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter
from tasks import features_of, show

from openset.executors.executor import LocalExecutor
from openset.model.config import Config
from openset.samples.table import Samples
from openset.workflows.benchmark.splits import Choice, read_protocols
from openset.workflows.drift import Batch, Stream
from openset.workflows.fit import fit
from openset.workflows.predict import predict

DEALS = 10  # of the known images between training and batches
BATCHES_PER_DEAL = 10  # of each kind
STREAM_LENGTH = 1000
BLUR_RADIUS = 1.5  # pixels


class Setup(NamedTuple):
    blurred_per_class: int
    most_blurred: int
    known_classes: list[str] | None = None  # by default those of the set's first open-set task


SETS = {
    "aerial": Setup(12, 48),
    "caltech101": Setup(8, 48),
    "clothing": Setup(40, 120, ["pants", "shoes", "shirt"]),
    "fashion-mnist": Setup(10, 48),
    "flowers": Setup(12, 80),
    "hand-signs": Setup(8, 48),
    "orl-faces": Setup(3, 48),
    "trashnet": Setup(40, 80, ["metal", "paper"]),
}


def blurred_features(paths):
    with TemporaryDirectory() as folder:
        targets = [f"{folder}/{number}.png" for number in range(len(paths))]
        for path, target in zip(paths, targets, strict=True):
            image = Image.open(path).convert("RGB").filter(ImageFilter.GaussianBlur(BLUR_RADIUS))
            image.save(target, compress_level=1)
        return features_of(tuple(targets), "auto")


def fitted(features, labels):
    config = Config(settings={"normalize": True})
    return fit(Samples.of(features, labels.tolist()), config, LocalExecutor())


def predicted(model, features):
    return np.array([*predict(model, features, LocalExecutor())])


def tested(model, rng, *parts):
    """Test a batch. Each part is a pool of predictions, and the most to draw from it."""
    batch = Batch(model)
    for pool, count in parts:
        list(batch.watching(rng.permutation(pool)[:count]))
    return batch.result()


def first_warning(model, rng, pool, length):
    """Count the inputs of a stream until it is said to have drifted, or give None."""
    stream = Stream(model)
    for number, _ in enumerate(stream.watching(rng.choice(pool, length)), 1):
        if stream.latest.drifted:
            return number
    return None


def share(values):
    return f"{np.mean(list(values)):.0%}"


def without_drift(features, labels, training_count, new_features, rng):
    """Measure on known images that are dealt at random, so that nothing has drifted."""
    batches = defaultdict(list)
    streams = defaultdict(list)
    for _ in range(DEALS):
        trains = rng.permutation(len(labels)) < training_count
        model = fitted(features[trains], labels[trains])
        known = predicted(model, features[~trains])
        new = predicted(model, new_features)
        half_new = np.r_[rng.permutation(known)[: len(new)], rng.permutation(new)[: len(known)]]
        streams["known"].append(first_warning(model, rng, known, STREAM_LENGTH))
        streams["half new"].append(first_warning(model, rng, half_new, STREAM_LENGTH))
        for _ in range(BATCHES_PER_DEAL):
            one_class = known[labels[~trains] == rng.choice(np.unique(labels))]
            batches["40 known"].append(tested(model, rng, (known, 40)))
            batches["40 of one class"].append(tested(model, rng, (one_class, 40)))
            for known_count, new_count in ((60, 20), (60, 60), (30, 70)):
                result = tested(model, rng, (known, known_count), (new, new_count))
                batches[f"{known_count} known and {new_count} new"].append(result)
    figures = {}
    for kind, results in batches.items():
        figures[f"{kind}: taken for drift"] = share(each.drifted for each in results)
    for kind, warned in streams.items():
        figures[f"streams, {kind}: warned"] = f"{sum(map(bool, warned))} of {DEALS}"
    for kind in ("40 known", "60 known and 20 new", "60 known and 60 new"):
        said_unknowns = (each.diagnosis == "unknowns" for each in batches[kind])
        figures[f"{kind}: said `unknowns`"] = share(said_unknowns)
    estimates = (each.unknown_share for each in batches["60 known and 20 new"])
    figures["60 known and 20 new: estimated share"] = share(estimates)
    return figures


def with_blur(model, paths, rng):
    """Measure on blurred images of the known classes."""
    pool = predicted(model, blurred_features(paths))
    results = [tested(model, rng, (pool, 40)) for _ in range(DEALS * BATCHES_PER_DEAL)]
    return {
        "40 blurred: false alarms": share(each.flagged_share for each in results),
        "40 blurred: drift found": share(each.drifted for each in results),
        "blurred stream: warned after": str(first_warning(model, rng, pool, 300) or "-"),
    }


def measure(folder, setup):
    """Give one set's figures, by the heading of their row."""
    rng = np.random.default_rng(0)
    (protocol,) = read_protocols(folder, "open-set", Choice(), [0])
    classes = setup.known_classes or protocol.tasks[0]
    train = features_of(tuple(protocol.train.sources), "auto")
    test = features_of(tuple(protocol.test.sources), "auto")
    train_labels = np.array(protocol.train.label_names)
    test_labels = np.array(protocol.test.label_names)
    train_known = np.isin(train_labels, classes)
    test_known = np.isin(test_labels, classes)
    figures = without_drift(
        features=np.r_[train[train_known], test[test_known]],
        labels=np.r_[train_labels[train_known], test_labels[test_known]],
        training_count=train_known.sum(),
        new_features=np.r_[test[~test_known], train[~train_known]],
        rng=rng,
    )
    paths = []
    for name in classes:
        paths += sorted((folder / "test" / name).iterdir())[: setup.blurred_per_class]
    model = fitted(train[train_known], train_labels[train_known])
    return figures | with_blur(model, paths[: setup.most_blurred], rng)


if len(sys.argv) < 2:
    sys.exit(__doc__)
warnings.simplefilter("ignore")
columns = {name: measure(Path(sys.argv[1], name), SETS[name]) for name in sys.argv[2:] or SETS}
show("", *columns)
for heading in next(iter(columns.values())):
    show(heading, *(figures[heading] for figures in columns.values()))
