"""How often the drift test warns for no reason, and which drift it finds.

Each set's known pictures are dealt ten times between training and batches, so that nothing has
drifted. The test is then given 100 batches of each kind, some of them with pictures of new classes,
and ten streams of 1,000 inputs. Last come blurred pictures of the known classes, which have
drifted. Only the class token is scored.

It knows these sets, and by default measures them all: aerial, caltech101, clothing, fashion-mnist,
flowers, hand-signs, orl-faces and trashnet.
"""

import warnings
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import numpy as np
from PIL import Image, ImageFilter
from typer import Argument, BadParameter

from benchmarks.helpers.command_line import command
from benchmarks.helpers.features import features_of, fit_features
from benchmarks.helpers.markdown import print_row
from benchmarks.helpers.protocols import read_protocol
from openset.executors.executor import LocalExecutor
from openset.workflows.drift import Batch, Stream
from openset.workflows.predict import predict

DEALS = 10  # of the known pictures between training and batches
BATCHES_PER_DEAL = 10  # of each kind
STREAM_LENGTH = 1000
BLURRED_STREAM_LENGTH = 300
BLUR_RADIUS = 1.5  # pixels


class Setup(NamedTuple):
    """How one set is measured.

    Attributes
    ----------
    blurred_per_class, most_blurred : int
        How many test pictures are blurred: of each known class, and at most in all.
    known_classes : list of str or None
        None takes the known classes of the set's first open-set task.
    """

    blurred_per_class: int
    most_blurred: int
    known_classes: list[str] | None = None


SETUPS = {
    "aerial": Setup(12, 48),
    "caltech101": Setup(8, 48),
    "clothing": Setup(40, 120, ["pants", "shoes", "shirt"]),
    "fashion-mnist": Setup(10, 48),
    "flowers": Setup(12, 80),
    "hand-signs": Setup(8, 48),
    "orl-faces": Setup(3, 48),
    "trashnet": Setup(40, 80, ["metal", "paper"]),
}


def features_after_blur(paths):
    with TemporaryDirectory() as folder:
        targets = [f"{folder}/{number}.png" for number in range(len(paths))]
        for path, target in zip(paths, targets, strict=True):
            image = Image.open(path).convert("RGB").filter(ImageFilter.GaussianBlur(BLUR_RADIUS))
            image.save(target, compress_level=1)
        return features_of(tuple(targets))


def predict_all(model, features):
    return np.array(list(predict(model, features, LocalExecutor())))


def check_batch(model, rng, *parts):
    """Test a batch for drift. Each part is a pool of predictions, and the most to draw from it."""
    batch = Batch(model)
    for pool, count in parts:
        list(batch.watching(rng.permutation(pool)[:count]))
    return batch.result()


def inputs_until_warning(model, rng, pool, length):
    """Count the inputs of a stream until it is said to have drifted. None means it never is."""
    stream = Stream(model)
    for number, _ in enumerate(stream.watching(rng.choice(pool, length)), 1):
        if stream.latest.drifted:
            return number
    return None


def format_mean(shares):
    return f"{np.mean(list(shares)):.0%}"


def measure_without_drift(features, labels, training_count, new_features, rng):
    """Measure on known pictures that are dealt at random, and return each row's cell."""
    batches = defaultdict(list)
    streams = defaultdict(list)
    for _ in range(DEALS):
        is_training = rng.permutation(len(labels)) < training_count
        model = fit_features(features[is_training], labels[is_training])
        known = predict_all(model, features[~is_training])
        new = predict_all(model, new_features)
        half_new = np.r_[rng.permutation(known)[: len(new)], rng.permutation(new)[: len(known)]]
        streams["known"].append(inputs_until_warning(model, rng, known, STREAM_LENGTH))
        streams["half new"].append(inputs_until_warning(model, rng, half_new, STREAM_LENGTH))
        for _ in range(BATCHES_PER_DEAL):
            one_class = known[labels[~is_training] == rng.choice(np.unique(labels))]
            batches["40 known"].append(check_batch(model, rng, (known, 40)))
            batches["40 of one class"].append(check_batch(model, rng, (one_class, 40)))
            for known_count, new_count in ((60, 20), (60, 60), (30, 70)):
                result = check_batch(model, rng, (known, known_count), (new, new_count))
                batches[f"{known_count} known and {new_count} new"].append(result)

    cells = {}
    for kind, results in batches.items():
        cells[f"{kind}: taken for drift"] = format_mean(result.drifted for result in results)
    for kind, waits in streams.items():
        warned = sum(wait is not None for wait in waits)
        cells[f"streams, {kind}: warned"] = f"{warned} of {DEALS}"
    for kind in ("40 known", "60 known and 20 new", "60 known and 60 new"):
        said_unknowns = (result.diagnosis == "unknowns" for result in batches[kind])
        cells[f"{kind}: said `unknowns`"] = format_mean(said_unknowns)
    estimates = (result.unknown_share for result in batches["60 known and 20 new"])
    cells["60 known and 20 new: estimated share"] = format_mean(estimates)
    return cells


def measure_with_blur(model, paths, rng):
    """Measure on blurred pictures of the known classes, and return each row's cell."""
    pool = predict_all(model, features_after_blur(paths))
    results = [check_batch(model, rng, (pool, 40)) for _ in range(DEALS * BATCHES_PER_DEAL)]
    wait = inputs_until_warning(model, rng, pool, BLURRED_STREAM_LENGTH)
    return {
        "40 blurred: false alarms": format_mean(result.flagged_share for result in results),
        "40 blurred: drift found": format_mean(result.drifted for result in results),
        "blurred stream: warned after": "-" if wait is None else str(wait),
    }


def measure_set(folder, setup):
    """Return one set's cells, by the heading of their row."""
    rng = np.random.default_rng(0)
    protocol = read_protocol(folder, "open-set")
    classes = setup.known_classes or protocol.tasks[0]
    train = features_of(tuple(protocol.train.sources))
    test = features_of(tuple(protocol.test.sources))
    train_labels = np.array(protocol.train.label_names)
    test_labels = np.array(protocol.test.label_names)
    train_known = np.isin(train_labels, classes)
    test_known = np.isin(test_labels, classes)
    cells = measure_without_drift(
        features=np.r_[train[train_known], test[test_known]],
        labels=np.r_[train_labels[train_known], test_labels[test_known]],
        training_count=train_known.sum(),
        new_features=np.r_[test[~test_known], train[~train_known]],
        rng=rng,
    )
    paths = []
    for name in classes:
        paths += sorted((folder / "test" / name).iterdir())[: setup.blurred_per_class]
    model = fit_features(train[train_known], train_labels[train_known])
    return cells | measure_with_blur(model, paths[: setup.most_blurred], rng)


@command(__doc__)
def main(
    data: Annotated[
        Path, Argument(metavar="DATA", exists=True, help="The folder that holds the sets.")
    ],
    names: Annotated[
        list[str] | None, Argument(metavar="SET", help="Their names, not their paths.")
    ] = None,
) -> None:
    names = names or list(SETUPS)
    if not set(names) <= set(SETUPS):
        raise BadParameter(f"choose the sets among {', '.join(SETUPS)}")
    warnings.simplefilter("ignore")
    columns = {name: measure_set(data / name, SETUPS[name]) for name in names}
    print_row("", *columns)
    for heading in columns[names[0]]:
        print_row(heading, *(cells[heading] for cells in columns.values()))
