"""What keeping only some examples costs, beside searching them all with FAISS.

The knn scorer is fitted to all the training pictures of the known classes, and then to a tenth of
them. FAISS searches all of them for two neighbours, exactly and with HNSW. A row gives the AUROC on
the whole test set, the closed-set accuracy, and the time to fit and score the class tokens.

It needs faiss-cpu, and a large set such as the whole of Fashion-MNIST.
"""

import time
from typing import Annotated

import numpy as np
from sklearn.metrics import roc_auc_score
from typer import Argument

from benchmarks.helpers.command_line import KnownClasses, WholeSet, command, require
from benchmarks.helpers.features import encode_cached, make_encoder
from benchmarks.helpers.markdown import print_row
from openset import OpenSetClassifier
from openset.modalities.registry import FileSelector
from openset.samples.folders import find_classes
from openset.samples.splits import subsample
from openset.scorers.numerics.geometry import unit_length

NEIGHBOURS = 2


@command(__doc__)
def main(
    data: WholeSet,
    classes: KnownClasses,
    size: Annotated[int, Argument(metavar="SIZE", help="The pictures' side for DINOv2, in px.")],
) -> None:
    require("faiss")
    import faiss

    train = find_classes(str(data), FileSelector(), classes.split(","))
    test = find_classes(str(data), FileSelector(), part="test")
    is_known = test.is_of_classes(train.classes)
    encoder = make_encoder(train, size=size)
    train_features = unit_length(encode_cached(train, encoder).embeddings)
    test_features = unit_length(encode_cached(test, encoder).embeddings)

    def report(name, start, novelty, closest_classes):
        is_right = np.array(train.classes)[closest_classes] == test.label_names
        auroc = roc_auc_score(~is_known, novelty)
        print_row(name, auroc, np.mean(is_right[is_known]), f"{time.perf_counter() - start:.0f} s")

    print_row("", "AUROC", "Accuracy", "Fit and score")
    for count in (len(train), len(train) // 10):
        start = time.perf_counter()
        kept = subsample(train.labels, np.random.default_rng(0), count)
        classifier = OpenSetClassifier(scorer="knn", settings={"normalize": True})
        verdicts = classifier.fit(train_features[kept], train.labels[kept]).inspect(test_features)
        novelty = [verdict.novelty for verdict in verdicts]
        closest_classes = [verdict.closest_class for verdict in verdicts]
        report(f"knn, on {count:,}", start, novelty, closest_classes)
    for kind in ("Flat", "HNSW32"):
        start = time.perf_counter()
        index = faiss.index_factory(train_features.shape[1], kind)
        index.add(train_features)
        squared_distances, nearest = index.search(test_features, NEIGHBOURS)
        mean_distances = np.sqrt(squared_distances).mean(axis=1)
        report(f"FAISS {kind}, on all", start, mean_distances, train.labels[nearest[:, 0]])
