"""What bounding the examples costs, against searching them all with FAISS. Needs faiss-cpu.

exemplars.py DATA A,B SIZE    a large set, its known classes, and the side for DINOv2
"""

import sys
import time

import faiss
import numpy as np
from sklearn.metrics import roc_auc_score
from tasks import encoded, encoder_for, show

from openset import OpenSetClassifier
from openset.modalities.registry import FileSelector
from openset.samples.folders import find_classes
from openset.samples.splits import subsample
from openset.scorers.numerics.geometry import unit_length

if len(sys.argv) != 4:
    sys.exit(__doc__)
train = find_classes(sys.argv[1], FileSelector(), sys.argv[2].split(","))
test = find_classes(sys.argv[1], FileSelector(), part="test")
encoder = encoder_for(train, size=int(sys.argv[3]))
rows, queries = (unit_length(encoded(part, encoder).embeddings) for part in (train, test))
names, labels, known = np.array(train.classes), train.labels, test.among(train.classes)


def report(words, start, novelty, closest):
    accuracy = np.mean((names[closest] == test.label_names)[known])
    show(words, roc_auc_score(~known, novelty), accuracy, f"{time.perf_counter() - start:.0f} s")


show("", "AUROC", "Accuracy", "Fit and score")
for count in (len(rows), len(rows) // 10):
    start, some = time.perf_counter(), subsample(labels, np.random.default_rng(0), count)
    estimator = OpenSetClassifier(scorer="knn", settings={"normalize": True})
    verdicts = estimator.fit(rows[some], labels[some]).inspect(queries)
    answers = [v.novelty for v in verdicts], [v.closest_class for v in verdicts]
    report(f"knn, on {count:,}", start, *answers)
for kind in ("Flat", "HNSW32"):
    start, index = time.perf_counter(), faiss.index_factory(rows.shape[1], kind)
    index.add(rows)
    squared, nearest = index.search(queries, 2)
    report(f"FAISS {kind}, on all", start, np.sqrt(squared).mean(axis=1), labels[nearest[:, 0]])
