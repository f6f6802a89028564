"""How often the drift test cries wolf, and what it finds, on the default encoder's features.

drift.py DATA    the folder that holds the sets
"""

import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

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

ROUNDS, DRAWS, SIZE, STREAMED = 10, 10, 40, 2000
# The images of each known class that are blurred, the most in all, and the known classes.
SETS = {
    "clothing": (40, 120, ["pants", "shoes", "shirt"]),
    "trashnet": (40, 80, ["metal", "paper"]),
    "caltech101": (8, 48, None),
    "flowers": (12, 80, None),
    "orl-faces": (3, 48, None),
    "fashion-mnist": (10, 48, None),
}


def blurred(paths):
    with TemporaryDirectory() as folder:
        targets = [f"{folder}/{number}.png" for number in range(len(paths))]
        for path, target in zip(paths, targets, strict=True):
            image = Image.open(path).convert("RGB").filter(ImageFilter.GaussianBlur(1.5))
            image.save(target, compress_level=1)
        return features_of(tuple(targets), "auto")


def fitted(features, labels):
    config = Config(settings={"normalize": True})
    return fit(Samples.of(features, labels.tolist()), config, LocalExecutor())


def predicted(model, features):
    return np.array([*predict(model, features, LocalExecutor())])


def tested(model, *parts):
    """Test a batch of so many draws from each of the pools."""
    batch = Batch(model)
    list(batch.watching(each for pool, count in parts for each in rng.permutation(pool)[:count]))
    return batch.result()


def warned_at(model, pool, count):
    stream = Stream(model)
    seen = enumerate(stream.watching(rng.choice(pool, count)), 1)
    return next((number for number, _ in seen if stream.latest.drifted), None)


def share(results, *diagnoses):
    return f"{np.mean([each.diagnosis in diagnoses for each in results]):.0%}"


if len(sys.argv) != 2:
    sys.exit(__doc__)
warnings.simplefilter("ignore")
rng, DRIFTED = np.random.default_rng(0), ("shift", "unlike")
for name, (each, most, known) in SETS.items():
    folder = Path(sys.argv[1], name)
    (protocol,) = read_protocols(folder, "open-set", Choice(), [0])
    known, parts = known or protocol.tasks[0], (protocol.train, protocol.test)
    train, test = (features_of(tuple(part.sources), "auto") for part in parts)
    names, truth = (np.array(part.label_names) for part in parts)
    ours, fresh = np.isin(names, known), np.isin(truth, known)
    features, labels = np.r_[train[ours], test[fresh]], np.r_[names[ours], truth[fresh]]
    clean, single, mixed, streams = [], [], [], []
    for _ in range(ROUNDS):  # the known images are dealt anew between training and batches
        trains = rng.permutation(len(labels)) < ours.sum()
        model = fitted(features[trains], labels[trains])
        pool, aliens = predicted(model, features[~trains]), predicted(model, test[~fresh])
        streams.append(warned_at(model, pool, STREAMED))
        for _ in range(DRAWS):
            clean.append(tested(model, (pool, SIZE)))
            single.append(tested(model, (pool[labels[~trains] == rng.choice(known)], SIZE)))
            mixed.append(tested(model, (pool, 60), (aliens, 20)))
    model = fitted(train[ours], names[ours])
    paths = [path for kind in known for path in sorted((folder / "test" / kind).iterdir())[:each]]
    pool = predicted(model, blurred(paths[:most]))
    blur = [tested(model, (pool, SIZE)) for _ in range(ROUNDS * DRAWS)]
    estimates = [result.unknown_share for result in mixed]
    show(
        f"{name} ({len(known)} classes, {ours.sum()})",
        *(share(results, *DRIFTED) for results in (clean, single, mixed)),
        f"{sum(map(bool, streams))} of {ROUNDS}",
        *(share(results, "unknowns") for results in (clean, mixed)),
        f"{np.mean(estimates):.0%} ± {100 * np.std(estimates):.0f}",
        f"{np.mean([result.flagged_share for result in blur]):.0%}",
        share(blur, *DRIFTED),
        str(warned_at(model, pool, 300) or "-"),
    )
