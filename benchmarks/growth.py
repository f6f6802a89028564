"""Open-set AUROC of the default and of other scorers, as the examples of each class grow.

growth.py DATA A,B SIZE COUNT...    a large set, its known classes, the side for DINOv2, examples
"""

import sys
import warnings

import numpy as np
from sklearn.metrics import roc_auc_score
from tasks import encoded, encoder_for, show

from openset import OpenSetClassifier, OpensetWarning
from openset.modalities.registry import FileSelector
from openset.samples.folders import find_classes
from openset.samples.splits import turns_in_class

SCORERS = (None, "support", "blend", "knn", "mahalanobis")
QUERIES = 3000
warnings.simplefilter("ignore", OpensetWarning)


def main(folder, classes, size, *counts):
    counts = [int(count) for count in counts]
    train = find_classes(folder, FileSelector(), classes.split(","))
    train = train[turns_in_class(train.labels) < max(counts)]
    test = find_classes(folder, FileSelector(), part="test")
    test = test[np.sort(np.random.default_rng(0).permutation(len(test))[:QUERIES])]
    encoder, unknown = encoder_for(train, size=int(size)), ~test.among(train.classes)
    rows, queries = (encoded(part, encoder).embeddings for part in (train, test))

    def auroc(scorer, some):
        estimator = OpenSetClassifier(scorer=scorer, settings={"normalize": True})
        verdicts = estimator.fit(rows[some], train.labels[some]).inspect(queries)
        return roc_auc_score(unknown, [each.novelty for each in verdicts])

    show("Examples a class", *(scorer or "auto" for scorer in SCORERS))
    for count in counts:
        some = turns_in_class(train.labels) < count
        show(f"{count:,}", *(auroc(scorer, some) for scorer in SCORERS))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 4 else sys.exit(__doc__)
