"""The default with few examples of each class, and with no labels.

It fits each task to 2, 5, 20 and all of the training pictures of each known class, and prints the
mean AUROC. The false alarms stand beside the rate that so few examples let a model promise.

The last row is for --clusters auto on all the training pictures. It gives the count of clusters
that were found, the count of classes, and the adjusted Rand index between the two. Only the class
token is scored.
"""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from benchmarks.helpers.command_line import Sets, command
from benchmarks.helpers.features import fit_features, read_feature_tasks
from benchmarks.helpers.markdown import print_row
from benchmarks.helpers.protocols import KINDS
from openset.scorers.numerics.geometry import unit_length

EXAMPLES_A_CLASS = (2, 5, 20, None)  # None takes them all


class Run(NamedTuple):
    auroc: float
    false_alarms: float
    promised_false_alarms: float


def run_task(task, examples, rng):
    """Fit so many examples of each known class, drawn at random, and judge the test pictures."""
    rows = np.concatenate(
        [rng.permutation(np.flatnonzero(task.labels == name))[:examples] for name in task.known]
    )
    model = fit_features(task.train[rows], task.labels[rows])
    novelty = model.scorer.score(model.normalized(task.test)).novelty
    rate = model.config.false_alarm
    return Run(
        auroc=roc_auc_score(task.is_unknown, novelty),
        false_alarms=np.mean(novelty[~task.is_unknown] > model.calibration.threshold(rate)),
        promised_false_alarms=model.calibration.expected_rate(rate),
    )


def describe_clusters(folder):
    task = read_feature_tasks(folder, "one-class")[0]  # any task holds all the training pictures
    model = fit_features(task.train, task.labels, clusters="auto")
    clusters = model.scorer.score(unit_length(task.train)).probabilities.argmax(axis=1)
    agreement = adjusted_rand_score(task.labels, clusters)
    return f"{len(model.classes)} of {len(set(task.labels))}, {agreement:.2f}"


@command(__doc__)
def main(sets: Sets) -> None:
    print_row("", *(folder.name for folder in sets), "Mean", "False alarms")
    for kind in KINDS:
        for examples in EXAMPLES_A_CLASS:
            rng = np.random.default_rng(0)
            runs_by_set = [
                [run_task(task, examples, rng) for task in read_feature_tasks(folder, kind)]
                for folder in sets
            ]
            aurocs = [Run(*np.mean(runs, axis=0)).auroc for runs in runs_by_set]
            mean = Run(*np.concatenate(runs_by_set).mean(axis=0))
            rates = f"{mean.false_alarms:.1%} of {mean.promised_false_alarms:.1%}"
            print_row(f"{kind}, {examples or 'all'}", *aurocs, np.mean(aurocs), rates)
    print_row("clusters, and adjusted Rand index", *map(describe_clusters, sets))
