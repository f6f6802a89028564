"""Fitting on some of a set's files, and judging the model as a user does."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score
from tasks import show

from openset import OpenSetClassifier, OpensetWarning
from openset.workflows.benchmark.splits import Choice, read_protocols

warnings.simplefilter("ignore", OpensetWarning)
RATE = 0.05


class Files(NamedTuple):
    paths: np.ndarray
    labels: np.ndarray

    def where(self, rows):
        return Files(self.paths[rows], self.labels[rows])

    def among(self, classes, invert=False):
        return self.where(np.isin(self.labels, classes, invert=invert))

    def drawn(self, count, rng):
        return self.where(rng.permutation(len(self.paths))[:count])

    def plus(self, other):
        return Files(*map(np.append, self, other))


class Outcome(NamedTuple):
    auroc: float
    caught: float
    false_alarms: float
    known: int  # test samples; 0 if there were too few training samples for the rate


def trials_of(folder, kind):
    """Give each task's known classes, with all of the set's training and test files."""
    (protocol,) = read_protocols(folder, kind, Choice(), [0])
    parts = protocol.train, protocol.test
    train, test = (Files(np.array(each.sources), np.array(each.label_names)) for each in parts)
    return [(known, train, test) for known in protocol.tasks]


def fitted(files, unknown=None, **parameters):
    model = OpenSetClassifier(cache=True, device="cpu", **parameters)
    return model.fit(files.paths.tolist(), files.labels, unknown=unknown)


def outcome(model, files, **choices):
    verdicts = model.inspect(files.paths.tolist(), **choices)
    novelty, flagged = np.array([(each.novelty, each.is_unknown) for each in verdicts]).T
    new = np.isin(files.labels, model.classes_, invert=True)
    enough = model._model.calibration.expected_rate(RATE) <= RATE
    of_new = (roc_auc_score(new, novelty), flagged[new].mean()) if new.any() else (np.nan,) * 2
    return Outcome(*of_new, flagged[~new].mean(), (~new).sum() * enough)


def show_outcomes(folders, rows):
    """``rows`` maps a case to each set's outcomes. A cell is AUROC / share caught."""
    show("", *(Path(folder).name for folder in folders), "Mean", "False alarms")
    for case, sets in rows.items():
        means = [np.mean(each, axis=0)[:2] for each in sets]
        cells = [f"{a:.3f} / {c:.0%}".lstrip("0") for a, c in [*means, np.mean(means, axis=0)]]
        *_, alarms, known = np.concatenate(sets).T
        show(case, *cells, f"{alarms @ known / max(known.sum(), 1):.1%}")
