"""Open-set AUROC when each class gets only the room that it would have among 1,000 classes."""

import sys

import numpy as np
from sklearn.metrics import roc_auc_score
from tasks import show, tasks_of

from openset import OpenSetClassifier
from openset.scorers.general import support
from openset.scorers.numerics.kernel import MOST_ROWS

CLASSES = 1000

show("", "All the room", f"As among {CLASSES:,}")
for folder in sys.argv[1:] or sys.exit("usage: crowded.py SET..."):
    results = []
    for known, train, labels, test, unknown in tasks_of(folder, "open-set"):
        for room in (MOST_ROWS, MOST_ROWS * len(known) // CLASSES):
            support.MOST_ROWS, rows = room, np.isin(labels, known)
            fitted = OpenSetClassifier(settings={"normalize": True}).fit(train[rows], labels[rows])
            results.append(roc_auc_score(unknown, [v.novelty for v in fitted.inspect(test)]))
    show(folder, *np.reshape(results, (-1, 2)).mean(axis=0))
