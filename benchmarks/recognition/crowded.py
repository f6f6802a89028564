"""What a class loses when it shares a model with 999 others.

The support scorer keeps a bounded number of examples, so each class keeps fewer where there are
many. This lowers the bound until each known class has the room that it would have among 1,000. A
figure is the mean AUROC over a set's open-set tasks, on the class token alone.
"""

import warnings
from unittest.mock import patch

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.helpers.command_line import Sets, command
from benchmarks.helpers.features import read_feature_tasks
from benchmarks.helpers.markdown import print_row
from openset import OpenSetClassifier, OpensetWarning
from openset.scorers.general import support
from openset.scorers.numerics.kernel import MOST_ROWS

CLASSES = 1000


def auroc_with_bound(task, most_rows):
    is_known = np.isin(task.labels, task.known)
    with patch.object(support, "MOST_ROWS", most_rows):
        classifier = OpenSetClassifier(settings={"normalize": True})
        verdicts = classifier.fit(task.train[is_known], task.labels[is_known]).inspect(task.test)
    return roc_auc_score(task.is_unknown, [verdict.novelty for verdict in verdicts])


@command(__doc__)
def main(sets: Sets) -> None:
    warnings.simplefilter("ignore", OpensetWarning)
    print_row("", "All the room", f"As among {CLASSES:,}")
    for folder in sets:
        aurocs = []
        for task in read_feature_tasks(folder, "open-set"):
            lowered = MOST_ROWS * len(task.known) // CLASSES
            aurocs.append([auroc_with_bound(task, bound) for bound in (MOST_ROWS, lowered)])
        print_row(folder.name, *np.mean(aurocs, axis=0))
