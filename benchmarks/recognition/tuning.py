"""What the summaries, 'fit --tune' and each training loss add to the default.

Each set is encoded once. Every model comes from the same fit as a user's, and is judged at its own
threshold. The jobs that tune train the network's last blocks, which takes minutes for each task.
"""

import time
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.helpers.command_line import Sets, command_with_jobs
from benchmarks.helpers.encoded_sets import EncodedSet, judge_encoded
from benchmarks.helpers.markdown import print_row
from benchmarks.helpers.protocols import KINDS
from openset import OpensetWarning
from openset.encoders.encoding import encode
from openset.samples.splits import positions_in_class

HEADINGS = ("AUROC", "Caught", "False alarms", "Accuracy")
LOSSES = (
    "cross-entropy",
    "cross-entropy,triplet",
    "cross-entropy,pretext",
    "cross-entropy,compactness",
    "cross-entropy,descriptiveness",
)
TASKS_FOR_LOSSES = 2
STEPS_FOR_LOSSES = 60

main = command_with_jobs(__doc__)


class Figures(NamedTuple):
    """An Outcome, and the share of known pictures whose closest class is their own."""

    auroc: float
    caught: float
    false_alarms: float
    accuracy: float


def judge(model, test, executor):
    """Return a model's Figures. A tuned model encodes the test pictures anew."""
    if model.encoder.is_trained:
        test = encode(replace(test, outputs={}), model.encoder, executor)
    known = test[test.is_of_classes(model.classes)].with_classes(model.classes)
    outcome = judge_encoded(model, test)
    accuracy = np.mean(model.scores_of(known).closest == known.labels)
    return Figures(outcome.auroc, outcome.caught, outcome.false_alarms, accuracy)


def expected_catch_of(model):
    """Return the catch that fit expects, or NaN if there are too few classes for an estimate."""
    expected = model.expected_catch()
    return np.nan if expected is None else expected


def compare_with_tuning(sets, most_tasks=None):
    """Print a row for each open-set task, or for only the first few of each set."""
    tuned_headings = [f"{heading}, tuned" for heading in HEADINGS]
    print_row("", *HEADINGS, *tuned_headings, "Share", "Expected", "Seconds")
    for data in map(EncodedSet, sets):
        for known in data.tasks["open-set"][:most_tasks]:
            train = data.training_pictures_of(known)
            start = time.perf_counter()
            tuned = data.fit(train, tune=True)
            seconds = time.perf_counter() - start
            print_row(
                data.name,
                *judge(data.fit(train), data.test, data.executor),
                *judge(tuned, data.test, data.executor),
                tuned.encoder.tuned_share,
                expected_catch_of(tuned),
                f"{seconds:.0f}",
                *tuned.encoder.log.notes,
            )


@main.callback()
def hide_warnings() -> None:
    warnings.simplefilter("ignore", OpensetWarning)


@main.command()
def default(sets: Sets) -> None:
    """Compare the default with its scorer alone.

    The scorer alone has no summaries. The last two columns are the catch that fit expects, and its
    mean distance from the measured catch.
    """
    plain_headings = [f"{heading}, support" for heading in HEADINGS]
    print_row("", "", *HEADINGS, *plain_headings, "Expected", "Its error")
    for data in map(EncodedSet, sets):
        for kind in KINDS:
            runs = []
            for known in data.tasks[kind]:
                train = data.training_pictures_of(known)
                model = data.fit(train)
                figures = judge(model, data.test, data.executor)
                # Naming the scorer that was chosen leaves the summaries out, and nothing else.
                plain_model = data.fit(train, scorer=model.config.chosen_scorer)
                expected = expected_catch_of(model)
                plain_figures = judge(plain_model, data.test, data.executor)
                runs.append([*figures, *plain_figures, expected, abs(expected - figures.caught)])
            print_row(data.name, kind, *np.mean(runs, axis=0))


@main.command()
def tune(sets: Sets) -> None:
    """Compare the default with --tune, on each open-set task."""
    compare_with_tuning(sets)


@main.command()
def tune_one(sets: Sets) -> None:
    """Do as the tune job does, on each set's first task."""
    compare_with_tuning(sets, most_tasks=1)


@main.command()
def losses(sets: Sets) -> None:
    """Add each of DOC's and FD's losses to the cross-entropy.

    A cell is the AUROC of the tuned features alone, on the last third of each training folder. No
    test picture is judged.
    """
    print_row("", "Frozen", *LOSSES)
    for data in map(EncodedSet, sets):
        labels = data.train.labels
        class_sizes = np.bincount(labels)[labels]
        is_held_out = 3 * positions_in_class(labels) >= 2 * class_sizes
        held_out = data.train[is_held_out]
        runs = []
        for known in data.tasks["open-set"][:TASKS_FOR_LOSSES]:
            train = data.train[~is_held_out & data.train.is_of_classes(known)]
            models = [data.fit(train)]
            for names in LOSSES:
                settings = {"mix": 1, "losses": names}
                models.append(data.fit(train, tune=True, steps=STEPS_FOR_LOSSES, settings=settings))
            runs.append([judge(model, held_out, data.executor).auroc for model in models])
        print_row(data.name, *np.mean(runs, axis=0))
