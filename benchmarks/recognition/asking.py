"""Whether the app's "Worth answering" picks the photos that teach the most.

A model knows two thirds of a set's classes from ten photos each, and checks a batch of all the
classes. Some photos of the batch are chosen: at random, the strangest, or as the app does. They are
answered with their true class, and the model is fitted again.

A figure is the share of other photos, from outside the batch, that then get their true class. It is
the mean over five seeds.
"""

from dataclasses import replace

import numpy as np

from benchmarks.helpers.command_line import Sets, command
from benchmarks.helpers.features import encode_cached, make_encoder
from benchmarks.helpers.markdown import print_row
from benchmarks.helpers.protocols import FALSE_ALARM
from openset.encoders.encoder import Encoded
from openset.executors.executor import LocalExecutor
from openset.modalities.registry import FileSelector
from openset.model.config import Config
from openset.samples.folders import find_classes
from openset.samples.splits import positions_in_class
from openset.samples.table import Role
from openset.workflows.asking import QUESTIONS, choose_questions
from openset.workflows.fit import fit

SEEDS = range(5)
MOST_PHOTOS_A_CLASS = 50  # which are parted among the examples, the batch and the test
EXAMPLES_A_CLASS = 10


def choose_at_random(predictions, rng):
    return rng.permutation(len(predictions))[:QUESTIONS]


def choose_strangest(predictions, rng):
    return np.argsort([-prediction.verdict.novelty for prediction in predictions])[:QUESTIONS]


def choose_as_the_app_does(predictions, rng):
    return choose_questions(predictions)


CHOICES = {
    "At random": choose_at_random,
    "The strangest": choose_strangest,
    "Worth answering": choose_as_the_app_does,
}


def predict_encoded(model, samples):
    """Return the model's prediction for each of some samples that are already encoded."""
    rows = zip(*samples.outputs.values(), strict=True)
    stream = (Encoded(dict(zip(samples.outputs, row, strict=True))) for row in rows)
    return list(model.predict(stream, FALSE_ALARM))


def accuracy_of(model, samples):
    labels = [prediction.verdict.label for prediction in predict_encoded(model, samples)]
    return np.mean(np.array(labels) == samples.label_names)


def run_trial(photos, encoder, seed):
    """Return the accuracy before any answer, and then after the answers of each choice."""
    rng = np.random.default_rng(seed)
    photos = photos[rng.permutation(len(photos))]
    places = positions_in_class(photos.labels)
    known = rng.permutation(photos.class_count)[: round(2 * photos.class_count / 3)]
    examples = photos[np.isin(photos.labels, known) & (places < EXAMPLES_A_CLASS)].with_classes()
    batch = photos[(places >= EXAMPLES_A_CLASS) & (places % 2 == 0)]
    test = photos[(places >= EXAMPLES_A_CLASS) & (places % 2 == 1)]

    model = fit(examples, Config(), LocalExecutor(), encoder)
    predictions = predict_encoded(model, batch)
    accuracies = [accuracy_of(model, test)]
    for choose in CHOICES.values():
        answers = batch[choose(predictions, rng)].with_classes()
        roles = np.full_like(answers.roles, Role.CORRECTION)
        answers = replace(answers, roles=roles, vouched=np.ones_like(answers.vouched))
        corrected = fit(examples.joined(answers), Config(), LocalExecutor(), encoder)
        accuracies.append(accuracy_of(corrected, test))
    return accuracies


def find_photos(folder):
    """Return the first photos of each class, from the training folder and then the test folder."""
    train = find_classes(str(folder / "train"), FileSelector())
    test = find_classes(str(folder / "test"), FileSelector())
    photos = train.joined(test)
    return photos[positions_in_class(photos.labels) < MOST_PHOTOS_A_CLASS]


@command(__doc__)
def main(sets: Sets) -> None:
    print_row("Set", "No answers", *CHOICES)
    for folder in sets:
        photos = find_photos(folder)
        encoder = make_encoder(photos)
        photos = encode_cached(photos, encoder)
        trials = [run_trial(photos, encoder, seed) for seed in SEEDS]
        print_row(folder.name, *np.mean(trials, axis=0))
