"""The tasks of a set, on the default encoder's cached features."""

from functools import cache

import numpy as np

from openset.encoders.encoder import encode
from openset.executors.executor import LocalExecutor
from openset.methods.registry import METHODS, resolve
from openset.modalities.image.modality import Images
from openset.model.config import Config
from openset.samples.table import Samples
from openset.workflows.benchmark.splits import Choice, read_protocols

KINDS = ("one-class", "open-set")


def encoder_for(samples, **config):
    config = resolve(Config(**config), 1)
    return METHODS[config.method].make_encoder(samples, Images, config)


def encoded(samples, encoder):
    return encode(samples, encoder, LocalExecutor.on("cpu", cache=True))


@cache
def features_of(paths, precision):
    samples = Samples.of(paths)
    return encoded(samples, encoder_for(samples, settings={"precision": precision})).embeddings


def tasks_of(folder, kind, precision="auto"):
    """The known classes; all training features and labels; test features and which are unknown."""
    (protocol,) = read_protocols(folder, kind, Choice(), [0])
    train, test = (
        features_of(tuple(part.sources), precision) for part in (protocol.train, protocol.test)
    )
    for known in protocol.tasks:
        yield known, train, np.array(protocol.train.label_names), test, ~protocol.test.among(known)


def show(*cells):
    words = (cell if isinstance(cell, str) else f"{cell:.3f}".removeprefix("0") for cell in cells)
    print("|", " | ".join(words), "|", flush=True)
