"""FD as its paper trained it, with four ways of deciding what is unknown.

The network is trained with and without pre-training. The row "no labels" is the pre-trained network
before it sees labels, with k-means clusters for classes. A figure is the AUROC of the distance to
the nearest class, which is Euclidean as in the paper, or Mahalanobis. The last two columns
normalise each batch by its own statistics, unknown samples included, as the authors' code does.

It needs a whole set, such as Fashion-MNIST. Training takes hours, unless 'openset benchmark
open-set --method fd --preset paper --pretext fd,none' has left its checkpoints in the cache.
"""

import numpy as np
import torch
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import roc_auc_score

from benchmarks.helpers.command_line import KnownClasses, WholeSet, command
from benchmarks.helpers.markdown import print_row
from benchmarks.helpers.protocols import read_protocol
from openset.encoders.pytorch.rebuilding import rebuild
from openset.executors.executor import LocalExecutor
from openset.methods.plan import make_plan
from openset.model.config import Config
from openset.workflows.fit import prepare

CENTROID_SAMPLES = 12_000  # the training samples from which the classes' centroids are taken
BATCH = 256


@torch.no_grad()
def extract_features(network, rows, batch_statistics):
    network.train(batch_statistics)
    for layer in network.modules():
        layer.momentum = 0  # so that the stored statistics stay as they are
    return torch.cat([network(batch) for batch in torch.tensor(rows).split(BATCH)]).numpy()


def distances_to_nearest_class(train, labels, test):
    """Return each test row's least Euclidean distance to a centroid, and its least Mahalanobis."""
    classes = [train[labels == label] for label in np.unique(labels)]
    euclidean = cdist(test, [rows.mean(axis=0) for rows in classes])
    mahalanobis = [
        cdist(test, [rows.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(np.cov(rows.T)))
        for rows in classes
    ]
    return euclidean.min(axis=1), np.hstack(mahalanobis).min(axis=1)


def compare(networks, train, labels, test, is_unknown):
    print_row("", "Euclidean", "Mahalanobis by class", "With batch statistics", "and by class")
    for name, network in networks.items():
        aurocs = []
        for batch_statistics in (False, True):
            train_features = extract_features(network, train, batch_statistics)
            test_features = extract_features(network, test, batch_statistics)
            classes = labels
            if name == "no labels":
                k_means = KMeans(len(set(labels)), n_init=10, random_state=0)
                classes = k_means.fit_predict(train_features)
            for novelty in distances_to_nearest_class(train_features, classes, test_features):
                aurocs.append(roc_auc_score(is_unknown, novelty))
        print_row(name, *aurocs)


def read_rows(modality, sources):
    """Return the pictures as the network takes them, with each one flattened into a row."""
    return np.stack([modality.row(modality.load(source)).ravel() for source in sources])


@command(__doc__)
def main(data: WholeSet, classes: KnownClasses) -> None:
    protocol = read_protocol(data, "open-set", [classes.split(",")])
    task = protocol.task(protocol.tasks[0])
    networks = {}
    for pretext in ("fd", "none"):
        plan = make_plan(Config(method="fd", preset="paper", pretext=pretext), len(task.known))
        encoder = prepare(task.train, plan, LocalExecutor.on("cpu", cache=True))[1]
        networks[pretext] = rebuild(encoder.tail)
        pretrained = encoder.log.earlier.get("pre-trained")
        if pretrained:
            networks["no labels"] = rebuild(pretrained.tail)
    train = read_rows(encoder.modality, task.train.sources[:CENTROID_SAMPLES])
    test = read_rows(encoder.modality, task.test.sources)
    compare(networks, train, task.train.labels[:CENTROID_SAMPLES], test, ~task.is_known)
