"""The tasks of a set, on the default encoder's cached features."""

from functools import cache

import numpy as np

from openset.benchmark.splits import Choice, read_protocols
from openset.encoding.encoder import Runtime
from openset.methods.frozen import frozen_encoder
from openset.methods.plan import plan_of
from openset.methods.recipe import Recipe

KINDS = ("one-class", "open-set")


@cache
def features_of(paths, precision):
    recipe = Recipe(settings={"precision": precision})
    encoder = frozen_encoder(paths, recipe, plan_of(recipe, 1).settings)
    return np.stack(
        [each.features for each in encoder.encode(paths, Runtime.of("cpu", cache=True))]
    )


def tasks_of(folder, kind, precision="auto"):
    """The known classes; all training features and labels; test features and which are unknown."""
    (protocol,) = read_protocols(folder, kind, Choice(), [0])
    train, test = (
        features_of(tuple(part.paths), precision) for part in (protocol.train, protocol.test)
    )
    for known in protocol.tasks:
        unknown = np.isin(protocol.test.labels, known, invert=True)
        yield known, train, np.array(protocol.train.labels), test, unknown


def show(*cells):
    words = (cell if isinstance(cell, str) else f"{cell:.3f}".removeprefix("0") for cell in cells)
    print("|", " | ".join(words), "|", flush=True)
