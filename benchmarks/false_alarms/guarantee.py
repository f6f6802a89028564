"""The false alarms and the catch at a model's own threshold, clean or messy.

Each set is encoded once. Every model comes from the same fit and add as a user's, with no flags, so
5% false alarms are asked for.
"""

import warnings
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated

import numpy as np
from scipy.stats import binom
from typer import Argument

from benchmarks.helpers.command_line import Sets, command_with_jobs
from benchmarks.helpers.encoded_sets import EncodedSet, judge_encoded
from benchmarks.helpers.markdown import print_row
from benchmarks.helpers.protocols import FALSE_ALARM, KINDS
from openset import OpensetWarning
from openset.samples.table import Samples
from openset.workflows import update

# How often a set's known pictures are dealt anew between training and testing.
DEALS = {"one-class": 100, "open-set": 30}
SMALL_FOLDER = 25  # pictures
# A count of false alarms is outside a range if the range's end would give it less often than this.
UNLIKELY = 0.25
STRAY_SHARE = 0.05
DRAWS_OF_THREE = 20
POOR_CATCH = 0.3

main = command_with_jobs(__doc__)


@main.callback()
def hide_warnings() -> None:
    warnings.simplefilter("ignore", OpensetWarning)


def deal(data, known, rng, class_size=None):
    """Deal the known classes' pictures at random, and return the training and the test pictures.

    A class trains on ``class_size`` pictures, or by default on as many as its own folder holds.
    """
    is_training = np.zeros(len(data.all), bool)
    for name in known:
        count = class_size or data.train.is_of_classes([name]).sum()
        is_training[rng.permutation(np.flatnonzero(data.all.is_of_classes([name])))[:count]] = True
    return data.all[is_training], data.all[~is_training & data.all.is_of_classes(known)]


def is_outside_printed_range(model, rate, test_count):
    """Tell whether a rate that was measured on so many pictures contradicts what fit prints."""
    alarms = round(rate * test_count)
    low, high = model.calibration.rate_range(FALSE_ALARM)
    is_under = binom.cdf(alarms, test_count, low) < UNLIKELY
    is_over = binom.sf(alarms - 1, test_count, high) < UNLIKELY
    return is_under or is_over


def describe_rate(data, kind, class_size=None):
    """Deal a set many times, and write one cell of the rates job. It is empty for a small set."""
    if class_size and np.bincount(data.train.labels).min() < class_size:
        return ""
    runs = []
    for seed, known in enumerate(islice(cycle(data.tasks[kind]), DEALS[kind])):
        train, test = deal(data, known, np.random.default_rng(seed), class_size)
        model = data.fit(train)
        rate = judge_encoded(model, test).false_alarms
        runs.append([rate, is_outside_printed_range(model, rate, len(test))])
    mean_rate, share_outside = np.mean(runs, axis=0)
    standard_error = np.std(runs, axis=0)[0] / np.sqrt(len(runs))
    return f"{mean_rate:.1%} ± {standard_error:.1%} ({share_outside:.0%})"


@main.command()
def rates(sets: Sets) -> None:
    """Deal the pictures anew between training and testing.

    A cell is the mean rate of false alarms and its standard error. In brackets is the share of
    deals whose own rate lay outside the range that fit prints. A deal has few test pictures, so it
    counts as outside only if a rate at the range's end would give such a count of false alarms
    under one time in four.
    """
    print_row("", "One class", f"One class of {SMALL_FOLDER}", "Open set")
    for data in map(EncodedSet, sets):
        print_row(
            data.name,
            describe_rate(data, "one-class"),
            describe_rate(data, "one-class", SMALL_FOLDER),
            describe_rate(data, "open-set"),
        )


def add_strays(clean, others, rng):
    """Add pictures of other things, each under one of the known classes at random."""
    chosen = others[rng.permutation(len(others))[: round(STRAY_SHARE * len(clean))]]
    labels = rng.integers(len(clean.classes), size=len(chosen))
    return clean.joined(replace(chosen, classes=clean.classes, labels=labels))


def catch_before_and_after_removal(data, train):
    """Return the catch of a model of messy folders, and its catch after 'remove --suspects'."""
    model = data.fit(train)
    has_learned_a_suspect = any(not suspect.set_aside for suspect in model.suspects)
    cleaned = update.remove_suspects(model) if has_learned_a_suspect else model
    return judge_encoded(model, data.test).caught, judge_encoded(cleaned, data.test).caught


@main.command()
def strays(
    photos: Annotated[
        Path, Argument(metavar="PHOTOS", exists=True, help="Subfolders of unrelated photos.")
    ],
    sets: Sets,
) -> None:
    """Add 5% of stray pictures to the training folders.

    The strays come from PHOTOS, or from the set's unknown classes. A cell is the share of unknowns
    caught. In brackets is the share after the files that fit lists as suspects are removed.
    """
    print_row("", "", "Clean", "Unrelated strays", "Strays of other classes", "AUROC when clean")
    paths = sorted(map(str, photos.glob("*/*")))
    for data in map(EncodedSet, sets):
        unrelated = data.encode(Samples.of(paths, ["photo"] * len(paths)))
        for kind in KINDS:
            rng = np.random.default_rng(0)
            runs = []
            for known in data.tasks[kind]:
                clean = data.training_pictures_of(known).with_classes()
                outcome = judge_encoded(data.fit(clean), data.test)
                run = [outcome.auroc, outcome.caught]
                for others in (unrelated, data.train[~data.train.is_of_classes(known)]):
                    run.extend(catch_before_and_after_removal(data, add_strays(clean, others, rng)))
                runs.append(run)
            clean_auroc, clean_catch, *messy_catches = np.mean(runs, axis=0)
            pairs = np.reshape(messy_catches, (2, 2))
            cells = [f"{before:.1%} ({after:.1%})" for before, after in pairs]
            print_row(data.name, kind, f"{clean_catch:.1%}", *cells, clean_auroc)


@main.command()
def three(sets: Sets) -> None:
    """Learn one class from three examples, drawn 20 times."""
    print_row("", "Caught", "False alarms", f"Draws under {POOR_CATCH:.0%} caught")
    for data in map(EncodedSet, sets):
        rng = np.random.default_rng(0)
        runs = []
        for known in data.tasks["one-class"] * DRAWS_OF_THREE:
            rows = rng.permutation(np.flatnonzero(data.train.is_of_classes(known)))[:3]
            outcome = judge_encoded(data.fit(data.train[rows]), data.test)
            runs.append([outcome.caught, outcome.false_alarms, outcome.caught < POOR_CATCH])
        print_row(data.name, *(f"{share:.1%}" for share in np.mean(runs, axis=0)))


def catch_left_by_corrections(data, known):
    """Return the catch after each of a task's two corrections, as a share of the catch before."""
    model = data.fit(data.training_pictures_of(known))
    test = data.test
    novelty = model.scores_of(test).novelty
    is_known = test.is_of_classes(known)
    worst_alarm = np.where(is_known, novelty, -np.inf).argmax()
    worst_miss = np.where(is_known, np.inf, novelty).argmin()
    rest = test[np.setdiff1d(np.arange(len(test)), [worst_alarm, worst_miss])]
    as_known = Samples.of([test.ids[worst_alarm]], [test.label_names[worst_alarm]])
    as_unknown = Samples.of([test.ids[worst_miss]], ["unknown"]).as_unknown()
    catches = [
        judge_encoded(update.add(model, correction, data.executor), rest).caught
        for correction in (as_known, as_unknown)
    ]
    return np.divide(catches, judge_encoded(model, rest).caught)


@main.command()
def corrections(sets: Sets) -> None:
    """Correct the worst false alarm, or the worst miss, with 'add'.

    A cell is the catch of the other unknowns after the correction, as a share of the catch before
    it. It gives the mean over a set's tasks, and then the least.
    """
    print_row("", "", "The strangest known picture", "The least strange unknown")
    for data in map(EncodedSet, sets):
        for kind in KINDS:
            shares = [catch_left_by_corrections(data, known) for known in data.tasks[kind]]
            pairs = zip(np.mean(shares, axis=0), np.min(shares, axis=0), strict=True)
            print_row(data.name, kind, *(f"{mean:.0%}, {least:.0%}" for mean, least in pairs))
