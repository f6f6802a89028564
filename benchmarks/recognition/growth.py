"""The default beside other scorers, as the examples of each class grow.

Each scorer is fitted to the first COUNT training pictures of each known class. A figure is its
AUROC on 3,000 test pictures of all the classes, on the class token alone. It needs a large set,
such as the whole of Fashion-MNIST.
"""

import warnings
from typing import Annotated

import numpy as np
from sklearn.metrics import roc_auc_score
from typer import Argument

from benchmarks.helpers.command_line import KnownClasses, WholeSet, command
from benchmarks.helpers.features import encode_cached, make_encoder
from benchmarks.helpers.markdown import print_row
from openset import OpenSetClassifier, OpensetWarning
from openset.modalities.registry import FileSelector
from openset.samples.folders import find_classes
from openset.samples.splits import positions_in_class

SCORERS = (None, "support", "blend", "knn", "mahalanobis")  # None leaves the choice to openset
TEST_PICTURES = 3000


@command(__doc__)
def main(
    data: WholeSet,
    classes: KnownClasses,
    size: Annotated[int, Argument(metavar="SIZE", help="The pictures' side for DINOv2, in px.")],
    counts: Annotated[list[int], Argument(metavar="COUNT", help="Examples of each class.")],
) -> None:
    warnings.simplefilter("ignore", OpensetWarning)
    train = find_classes(str(data), FileSelector(), classes.split(","))
    train = train[positions_in_class(train.labels) < max(counts)]
    test = find_classes(str(data), FileSelector(), part="test")
    test = test[np.sort(np.random.default_rng(0).permutation(len(test))[:TEST_PICTURES])]
    is_unknown = ~test.is_of_classes(train.classes)
    encoder = make_encoder(train, size=size)
    train_features = encode_cached(train, encoder).embeddings
    test_features = encode_cached(test, encoder).embeddings

    print_row("Examples a class", *(scorer or "auto" for scorer in SCORERS))
    for count in counts:
        is_example = positions_in_class(train.labels) < count
        aurocs = []
        for scorer in SCORERS:
            classifier = OpenSetClassifier(scorer=scorer, settings={"normalize": True})
            classifier.fit(train_features[is_example], train.labels[is_example])
            novelty = [verdict.novelty for verdict in classifier.inspect(test_features)]
            aurocs.append(roc_auc_score(is_unknown, novelty))
        print_row(f"{count:,}", *aurocs)
