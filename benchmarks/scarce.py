"""The default with few examples, and with no labels."""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from tasks import KINDS, show, tasks_of

from openset.executors.executor import LocalExecutor
from openset.model.config import Config
from openset.samples.table import Samples
from openset.scorers.numerics.geometry import unit_length
from openset.workflows.fit import fit as fit_model

EXAMPLES = (2, 5, 20, None)


def fit(features, labels, **config):
    config = Config(settings={"normalize": True}, **config)
    return fit_model(Samples.of(features, labels.tolist()), config, LocalExecutor())


def run(task, examples, rng):
    """AUROC; false alarms, and those promised."""
    known, train, labels, test, unknown = task
    rows = np.concatenate([rng.permutation(np.flatnonzero(labels == k))[:examples] for k in known])
    fitted = fit(train[rows], labels[rows])
    novelty = fitted.scorer.score(fitted.normalized(test)).novelty
    calibration, rate = fitted.calibration, fitted.config.false_alarm
    alarms = np.mean(novelty[~unknown] > calibration.threshold(rate))
    return roc_auc_score(unknown, novelty), alarms, calibration.expected_rate(rate)


def clusters_of(folder):
    _, train, labels, *_ = next(tasks_of(folder, KINDS[0]))
    model = fit(train, labels, clusters="auto")
    named = model.scorer.score(unit_length(train)).probabilities.argmax(axis=1)
    found = len(model.classes)
    return f"{found} of {len(set(labels))}, {adjusted_rand_score(labels, named):.2f}"


def main(folders):
    names = [Path(folder).name for folder in folders]
    show("", *names, "Mean", "False alarms")
    for kind in KINDS:
        for examples in EXAMPLES:
            rng = np.random.default_rng(0)
            sets = [[run(task, examples, rng) for task in tasks_of(each, kind)] for each in folders]
            areas = [np.mean(runs, axis=0)[0] for runs in sets]
            _, alarms, promised = np.concatenate(sets).mean(axis=0)
            rates = f"{alarms:.1%} of {promised:.1%}"
            show(f"{kind}, {examples or 'all'}", *areas, np.mean(areas), rates)
    show("clusters, and adjusted Rand index", *map(clusters_of, folders))


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit("usage: scarce.py SET..."))
