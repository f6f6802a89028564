"""What bounding the examples costs, against searching them all with FAISS. Needs faiss-cpu.

exemplars.py DATA A,B SIZE    a large set, its known classes, and the side for DINOv2
"""

import sys
import time
from itertools import product

import faiss
import numpy as np
from sklearn.metrics import roc_auc_score
from tasks import show

from openset import OpenSetClassifier
from openset.data.folders import find_classes
from openset.encoding.encoder import Runtime
from openset.methods.frozen import frozen_encoder
from openset.methods.plan import plan_of
from openset.methods.recipe import Recipe
from openset.scoring.geometry import unit_length
from openset.scoring.kernel import some_rows

if len(sys.argv) != 4:
    sys.exit(__doc__)
train = find_classes(sys.argv[1], sys.argv[2].split(","))
test, recipe = find_classes(sys.argv[1], part="test"), Recipe(size=int(sys.argv[3]))
encoder = frozen_encoder(train.paths[:1], recipe, plan_of(recipe, 1).settings)
rows, queries = (
    unit_length(np.stack([e.features for e in encoder.encode(p, Runtime.of("cpu", cache=True))]))
    for p in (train.paths, test.paths)
)
names, labels = np.unique(train.labels, return_inverse=True)
known = np.isin(test.labels, names)


def report(words, start, novelty, closest):
    accuracy = np.mean((names[closest] == test.labels)[known])
    show(words, roc_auc_score(~known, novelty), accuracy, f"{time.perf_counter() - start:.0f} s")


show("", "AUROC", "Accuracy", "Fit and score")
for scorer, count in product(("support", "knn"), (len(rows), len(rows) // 10)):
    start, some = time.perf_counter(), some_rows(labels, np.random.default_rng(0), count)
    estimator = OpenSetClassifier(scorer=scorer, settings={"normalize": True})
    verdicts = estimator.fit(rows[some], labels[some]).inspect(queries)
    answers = [v.novelty for v in verdicts], [v.closest_class for v in verdicts]
    report(f"{scorer}, on {count:,}", start, *answers)
for kind in ("Flat", "HNSW32"):
    start, index = time.perf_counter(), faiss.index_factory(rows.shape[1], kind)
    index.add(rows)
    squared, nearest = index.search(queries, 2)
    report(f"FAISS {kind}, on all", start, np.sqrt(squared).mean(axis=1), labels[nearest[:, 0]])
