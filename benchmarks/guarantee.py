"""The false-alarm rate and the catch at a model's own threshold, with no flags.

guarantee.py rates SET...            clean folders, dealt anew many times
guarantee.py strays PHOTOS SET...    with 5% strays, from PHOTOS or from the set's other classes
guarantee.py three SET...            three examples of one class
guarantee.py corrections SET...      after the strangest false alarm, or a miss, is corrected

Each set is encoded once, and every model comes from the same fit and add as a user's.
"""

import sys
import warnings
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import binom
from sklearn.metrics import roc_auc_score
from tasks import KINDS, encoder_for, show

from openset import OpensetWarning
from openset.encoders.encoder import encode
from openset.executors.executor import LocalExecutor
from openset.model.config import Config
from openset.samples.table import Samples
from openset.workflows import update
from openset.workflows.benchmark.splits import Choice, read_protocols
from openset.workflows.fit import fit

RATE = 0.05
DEALS = {"one-class": 100, "open-set": 30}
SMALL_FOLDER = 25
STRAY_SHARE = 0.05
DRAWS_OF_THREE = 20
EXECUTOR = LocalExecutor.on("cpu", cache=True)


class Outcome(NamedTuple):
    auroc: float
    caught: float
    false_alarms: float


class DataSet:
    """A set's encoded pictures, with its training rows first, and its tasks."""

    def __init__(self, folder):
        protocols = {kind: read_protocols(folder, kind, Choice(), [0])[0] for kind in KINDS}
        self.name = Path(folder).name
        self.tasks = {kind: each.tasks for kind, each in protocols.items()}
        train, test = protocols["one-class"].train, protocols["one-class"].test
        self.encoder = encoder_for(train)
        self.train = self.encoded(train)
        self.test = self.encoded(test)
        self.all = self.train.joined(self.test)

    def encoded(self, samples):
        return encode(samples, self.encoder, EXECUTOR, thumbnails=True)

    def fit(self, samples):
        return fit(samples.with_classes(), Config(), EXECUTOR, self.encoder)


def outcome(model, test):
    scores = model.scores_of(test)
    flagged = model.flagged(scores)
    new = ~test.among(model.classes)
    if not new.any():
        return Outcome(np.nan, np.nan, flagged.mean())
    return Outcome(roc_auc_score(new, scores.novelty), flagged[new].mean(), flagged[~new].mean())


def dealt(data, known, rng, each=None):
    """Deal the known classes' pictures anew, into folders as large as the set's own."""
    training = np.zeros(len(data.all), bool)
    for name in known:
        count = each or data.train.among([name]).sum()
        training[rng.permutation(np.flatnonzero(data.all.among([name])))[:count]] = True
    return data.all[training], data.all[~training & data.all.among(known)]


def rates(folders):
    """A cell is the mean rate, and how often a deal's own lay outside the printed range.

    Its few test pictures measure a deal's rate roughly, so it counts as outside only if a rate at
    the range's end would give such a count under one time in four.
    """
    cases = [("one-class", None), ("one-class", SMALL_FOLDER), ("open-set", None)]
    show("", "One class", f"One class of {SMALL_FOLDER}", "Open set")
    for data in map(DataSet, folders):
        cells = []
        for kind, each in cases:
            if each and np.bincount(data.train.labels).min() < each:
                cells.append("")
                continue
            runs = []
            for seed, known in enumerate(islice(cycle(data.tasks[kind]), DEALS[kind])):
                train, test = dealt(data, known, np.random.default_rng(seed), each)
                model = data.fit(train)
                share = outcome(model, test).false_alarms
                alarms = round(share * len(test))
                low, high = model.calibration.rate_range(RATE)
                under = binom.cdf(alarms, len(test), low) < 0.25
                over = binom.sf(alarms - 1, len(test), high) < 0.25
                runs.append([share, under or over])
            share, outside = np.mean(runs, axis=0)
            error = np.std(runs, axis=0)[0] / np.sqrt(len(runs))
            cells.append(f"{share:.1%} ± {error:.1%} ({outside:.0%})")
        show(data.name, *cells)


def with_strays(clean, others, rng):
    """Add pictures of other things, each under one of the known classes at random."""
    strays = others[rng.permutation(len(others))[: round(STRAY_SHARE * len(clean))]]
    labels = rng.integers(len(clean.classes), size=len(strays))
    return clean.joined(replace(strays, classes=clean.classes, labels=labels))


def strays(photos, folders):
    """A cell is the share caught, and in brackets after the listed files are removed."""
    show("", "", "Clean", "Unrelated strays", "Strays of other classes", "AUROC when clean")
    paths = sorted(map(str, Path(photos).glob("*/*")))
    for data in map(DataSet, folders):
        unrelated = data.encoded(Samples.of(paths, ["photo"] * len(paths)))
        for kind in KINDS:
            rng = np.random.default_rng(0)
            runs = []
            for known in data.tasks[kind]:
                clean = data.train[data.train.among(known)].with_classes()
                plain = outcome(data.fit(clean), data.test)
                runs.append([plain.auroc, plain.caught])
                for others in (unrelated, data.train[~data.train.among(known)]):
                    model = data.fit(with_strays(clean, others, rng))
                    learned = any(not each.set_aside for each in model.suspects)
                    confirmed = update.remove_suspects(model) if learned else model
                    runs[-1] += [outcome(each, data.test).caught for each in (model, confirmed)]
            auroc, plain, *messy = np.mean(runs, axis=0)
            cells = (f"{a:.1%} ({b:.1%})" for a, b in np.reshape(messy, (2, 2)))
            show(data.name, kind, f"{plain:.1%}", *cells, auroc)


def three(folders):
    show("", "Caught", "False alarms", "Draws under 30% caught")
    for data in map(DataSet, folders):
        rng = np.random.default_rng(0)
        runs = []
        for known in data.tasks["one-class"] * DRAWS_OF_THREE:
            rows = rng.permutation(np.flatnonzero(data.train.among(known)))[:3]
            found = outcome(data.fit(data.train[rows]), data.test)
            runs.append([found.caught, found.false_alarms, found.caught < 0.3])
        show(data.name, *(f"{share:.1%}" for share in np.mean(runs, axis=0)))


def corrections(folders):
    """A cell is the catch of the other unknowns after, over that before: the mean and the least."""
    show("", "", "The strangest known picture", "The least strange unknown")
    for data in map(DataSet, folders):
        for kind in KINDS:
            ratios = []
            for known in data.tasks[kind]:
                model = data.fit(data.train[data.train.among(known)])
                novelty = model.scores_of(data.test).novelty
                is_known = data.test.among(known)
                alarm = np.where(is_known, novelty, -np.inf).argmax()
                miss = np.where(is_known, np.inf, novelty).argmin()
                rest = data.test[np.setdiff1d(np.arange(len(data.test)), [alarm, miss])]
                good = Samples.of([data.test.ids[alarm]], [data.test.label_names[alarm]])
                bad = Samples.of([data.test.ids[miss]], ["unknown"]).as_unknown()
                corrected = (update.add(model, each, EXECUTOR) for each in (good, bad))
                after = [outcome(each, rest).caught for each in corrected]
                ratios.append(np.divide(after, outcome(model, rest).caught))
            cells = zip(np.mean(ratios, axis=0), np.min(ratios, axis=0), strict=True)
            show(data.name, kind, *(f"{mean:.0%}, {least:.0%}" for mean, least in cells))


if __name__ == "__main__":
    warnings.simplefilter("ignore", OpensetWarning)
    match sys.argv[1:]:
        case ["strays", photos, *folders] if folders:
            strays(photos, folders)
        case ["rates" | "three" | "corrections" as job, *folders] if folders:
            globals()[job](folders)
        case _:
            sys.exit(__doc__)
