"""The default beside --tune, and the catch that fit expects beside the one that is measured.

tuning.py default SET...    the default, beside the support scorer alone
tuning.py tune SET...       the default and --tune, on each open-set task
tuning.py tune-one SET...   the same, on the first task alone
tuning.py losses SET...     what each of DOC's and FD's losses adds, within the training folders

Every model comes from the same fit as a user's, and is judged at its own threshold.
"""

import sys
import time
import warnings
from dataclasses import replace

import numpy as np
from guarantee import EXECUTOR, DataSet, outcome
from tasks import KINDS, show

from openset import OpensetWarning
from openset.encoders.encoder import encode
from openset.model.config import Config
from openset.samples.splits import turns_in_class
from openset.workflows.fit import fit

LOSSES = ["", ",triplet", ",pretext", ",compactness", ",descriptiveness"]
TASKS_FOR_LOSSES = 2
STEPS_FOR_LOSSES = 60


def fitted(data, train, **config):
    return fit(train.with_classes(), Config(**config), EXECUTOR, data.encoder)


def judged(model, test):
    """AUROC, the share caught, false alarms, and the share of known pictures named rightly."""
    if model.encoder.is_trained:
        test = encode(replace(test, outputs={}), model.encoder, EXECUTOR)
    known = test[test.among(model.classes)].with_classes(model.classes)
    return [*outcome(model, test), np.mean(model.scores_of(known).closest == known.labels)]


def default(folders):
    figures = "AUROC", "Caught", "False alarms", "Accuracy"
    show("", "", *figures, *(f"{name}, support" for name in figures), "Expected", "Its error")
    for data in map(DataSet, folders):
        for kind in KINDS:
            runs = []
            for known in data.tasks[kind]:
                train = data.train[data.train.among(known)]
                model = fitted(data, train)
                found = judged(model, data.test)
                # Naming the scorer that was chosen leaves the summaries out, and nothing else.
                plain = fitted(data, train, scorer=model.config.chosen_scorer)
                expected = np.nan if kind == "one-class" else model.expected_catch()
                runs.append([*found, *judged(plain, data.test), expected, abs(expected - found[1])])
            show(data.name, kind, *np.mean(runs, axis=0))


def tune(folders, tasks=None):
    figures = "AUROC", "Caught", "False alarms", "Accuracy"
    show("", *figures, *(f"{name}, tuned" for name in figures), "Share", "Expected", "Seconds")
    for data in map(DataSet, folders):
        for known in data.tasks["open-set"][:tasks]:
            train = data.train[data.train.among(known)]
            start = time.perf_counter()
            model = fitted(data, train, tune=True)
            seconds = time.perf_counter() - start
            before = judged(fitted(data, train), data.test)
            notes = model.encoder.tuned_share, model.expected_catch(), f"{seconds:.0f}"
            show(data.name, *before, *judged(model, data.test), *notes, *model.encoder.log.notes)


def losses(folders):
    """A cell is the AUROC of the tuned features alone, on a third of each training folder."""
    show("", "Frozen", *(f"cross-entropy{extra}" for extra in LOSSES))
    for data in map(DataSet, folders):
        labels = data.train.labels
        is_tried = 3 * turns_in_class(labels) >= 2 * np.bincount(labels)[labels]
        runs = []
        for known in data.tasks["open-set"][:TASKS_FOR_LOSSES]:
            train = data.train[~is_tried & data.train.among(known)]
            models = [fitted(data, train)]
            for extra in LOSSES:
                settings = {"mix": 1, "losses": f"cross-entropy{extra}"}
                models.append(
                    fitted(data, train, tune=True, steps=STEPS_FOR_LOSSES, settings=settings)
                )
            runs.append([judged(model, data.train[is_tried])[0] for model in models])
        show(data.name, *np.mean(runs, axis=0))


if __name__ == "__main__":
    warnings.simplefilter("ignore", OpensetWarning)
    match sys.argv[1:]:
        case ["default" | "tune" | "losses" as job, *folders] if folders:
            globals()[job](folders)
        case ["tune-one", *folders] if folders:
            tune(folders, tasks=1)
        case _:
            sys.exit(__doc__)
