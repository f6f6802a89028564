"""The default with few examples, with wrong ones mixed in, and with no labels."""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from tasks import KINDS, show, tasks_of

from openset.executors.executor import LocalExecutor
from openset.model.config import Config
from openset.samples.table import Samples
from openset.scorers.geometry import unit_length
from openset.workflows.fit import fit as fit_model

WRONG = 0.05
CASES = {"2": (2, 0), "5": (5, 0), "20": (20, 0), "all": (None, 0), "5% wrong": (None, WRONG)}


def fit(features, labels, **config):
    config = Config(settings={"normalize": True}, **config)
    return fit_model(Samples.of(features, labels.tolist()), config, LocalExecutor())


def run(task, examples, wrong, rng):
    """AUROC; false alarms, and those promised; wrong files listed and all; right ones too."""
    known, train, labels, test, unknown = task
    rows = np.concatenate([rng.permutation(np.flatnonzero(labels == k))[:examples] for k in known])
    others = np.flatnonzero(np.isin(labels, known, invert=True))
    extra = rng.permutation(others)[: round(wrong * len(rows))]
    given = np.concatenate([labels[rows], rng.choice(known, len(extra))])
    fitted = fit(train[np.concatenate([rows, extra])], given)
    novelty = fitted.scorer.score(unit_length(test)).novelty
    found = sum(int(each.path[1:]) >= len(rows) for each in fitted.suspects)
    counts = found, len(extra), len(fitted.suspects) - found, len(rows)
    calibration, rate = fitted.calibration, fitted.config.false_alarm
    alarms = np.mean(novelty[~unknown] > calibration.threshold(rate))
    return roc_auc_score(unknown, novelty), alarms, calibration.expected_rate(rate), *counts


def clusters_of(folder):
    _, train, labels, *_ = next(tasks_of(folder, KINDS[0]))
    model = fit(train, labels, clusters="auto")
    named = model.scorer.score(unit_length(train)).probabilities.argmax(axis=1)
    found = len(model.classes)
    return f"{found} of {len(set(labels))}, {adjusted_rand_score(labels, named):.2f}"


def main(folders):
    names = [Path(folder).name for folder in folders]
    show("", *names, "Mean", "False alarms", "Wrong listed", "Right listed")
    for kind in KINDS:
        for name, case in CASES.items():
            rng = np.random.default_rng(0)
            sets = [[run(task, *case, rng) for task in tasks_of(each, kind)] for each in folders]
            areas = [np.mean(runs, axis=0)[0] for runs in sets]
            _, alarms, promised, found, wrong, false, right = np.concatenate(sets).mean(axis=0)
            listed = f"{found / wrong:.0%}" if wrong else "", f"{false / right:.1%}"
            show(
                f"{kind}, {name}",
                *areas,
                np.mean(areas),
                f"{alarms:.1%} of {promised:.1%}",
                *listed,
            )
    show("clusters, and adjusted Rand index", *map(clusters_of, folders))


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit("usage: scarce.py SET..."))
