"""Whether the app's "Worth answering" teaches more than other choices of as many photos.

asking.py SET...    Each SET holds train/CLASS/ and test/CLASS/.

A model knows two thirds of the classes from a few photos each, and checks a batch of all classes.
The chosen photos are answered with their true class, and the model is fitted again. The figure is
the share of other photos, from outside the batch, that then get their true class.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from tasks import encoded, encoder_for, show

from openset.encoders.encoder import Encoded
from openset.executors.executor import LocalExecutor
from openset.modalities.registry import FileSelector
from openset.model.config import Config
from openset.samples.folders import find_classes
from openset.samples.splits import turns_in_class
from openset.samples.table import Role
from openset.workflows.asking import QUESTIONS, worth_asking
from openset.workflows.fit import fit

SEEDS = range(5)
PHOTOS_A_CLASS = 50  # at most; they are parted among the examples, the batch and the test
EXAMPLES_A_CLASS = 10
FALSE_ALARM = 0.05


def at_random(predictions, rng):
    return rng.permutation(len(predictions))[:QUESTIONS]


def strangest(predictions, rng):
    return np.argsort([-each.verdict.novelty for each in predictions])[:QUESTIONS]


def worth_answering(predictions, rng):
    return worth_asking(predictions)


CHOICES = {"At random": at_random, "The strangest": strangest, "Worth answering": worth_answering}


def predicted(model, samples):
    rows = zip(*samples.outputs.values(), strict=True)
    stream = (Encoded(dict(zip(samples.outputs, row, strict=True))) for row in rows)
    return list(model.predict(stream, FALSE_ALARM))


def accuracy(model, samples):
    labels = [each.verdict.label for each in predicted(model, samples)]
    return np.mean(np.array(labels) == samples.label_names)


def trial(photos, encoder, seed):
    """Give the accuracy before any answer, and after those of each choice."""
    rng = np.random.default_rng(seed)
    photos = photos[rng.permutation(len(photos))]
    turns = turns_in_class(photos.labels)
    known = rng.permutation(photos.class_count)[: round(2 * photos.class_count / 3)]
    examples = photos[np.isin(photos.labels, known) & (turns < EXAMPLES_A_CLASS)].with_classes()
    batch = photos[(turns >= EXAMPLES_A_CLASS) & (turns % 2 == 0)]
    test = photos[(turns >= EXAMPLES_A_CLASS) & (turns % 2 == 1)]

    model = fit(examples, Config(), LocalExecutor(), encoder)
    predictions = predicted(model, batch)
    figures = [accuracy(model, test)]
    for choose in CHOICES.values():
        answers = batch[choose(predictions, rng)].with_classes()
        roles = np.full_like(answers.roles, Role.CORRECTION)
        answers = replace(answers, roles=roles, vouched=np.ones_like(answers.vouched))
        corrected = fit(examples.joined(answers), Config(), LocalExecutor(), encoder)
        figures.append(accuracy(corrected, test))
    return figures


def photos_of(folder):
    train, test = (find_classes(f"{folder}/{part}", FileSelector()) for part in ("train", "test"))
    photos = train.joined(test)
    photos = photos[turns_in_class(photos.labels) < PHOTOS_A_CLASS]
    encoder = encoder_for(photos)
    return encoded(photos, encoder), encoder


def main(*folders):
    show("Set", "No answers", *CHOICES)
    for folder in folders:
        photos, encoder = photos_of(folder)
        show(Path(folder).name, *np.mean([trial(photos, encoder, seed) for seed in SEEDS], axis=0))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 1 else sys.exit(__doc__)
