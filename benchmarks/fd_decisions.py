"""FD as its paper ran it, and then other decisions on the same content features.

fd_decisions.py PACKED_SET A,B,C

Training takes hours, unless `openset benchmark open-set --preset paper` has left its checkpoints.
The authors' code normalises each batch by its own statistics, unknown samples included.
"""

import sys

import numpy as np
import torch
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import roc_auc_score
from tasks import show

from openset.encoders.pytorch.rebuilding import rebuild
from openset.executors.executor import LocalExecutor
from openset.methods.plan import make_plan
from openset.model.config import Config
from openset.workflows.benchmark.splits import Choice, read_protocols
from openset.workflows.fit import prepare

TAKEN, BATCH = 12_000, 256  # training samples that the centroids rest on


@torch.no_grad()
def features(tail, rows, by_batch):
    tail.train(by_batch)
    for layer in tail.modules():
        layer.momentum = 0  # so that the stored statistics stay
    return torch.cat([tail(batch) for batch in torch.tensor(rows).split(BATCH)]).numpy()


def decisions(train, labels, test, clustered):
    if clustered:
        labels = KMeans(len(set(labels)), n_init=10, random_state=0).fit_predict(train)
    classes = [train[labels == label] for label in np.unique(labels)]
    yield cdist(test, [each.mean(axis=0) for each in classes]).min(axis=1)
    yield np.hstack(
        [
            cdist(test, [c.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(np.cov(c.T)))
            for c in classes
        ]
    ).min(axis=1)


def compare(tails, train, labels, test, unknown):
    show("", "Euclidean", "Mahalanobis by class", "With batch statistics", "and by class")
    for name, tail in tails.items():
        scores = [
            novelty
            for by_batch in (False, True)
            for novelty in decisions(
                features(tail, train, by_batch),
                labels,
                features(tail, test, by_batch),
                name == "no labels",
            )
        ]
        show(name, *(roc_auc_score(unknown, novelty) for novelty in scores))


def main(data, classes):
    (protocol,) = read_protocols(data, "open-set", Choice([classes.split(",")]), [0])
    task, tails = protocol.task(protocol.tasks[0]), {}
    for pretext in ("fd", "none"):
        plan = make_plan(Config(method="fd", preset="paper", pretext=pretext), len(task.known))
        encoder = prepare(task.train, plan, LocalExecutor.on("cpu", cache=True))[1]
        tails[pretext] = rebuild(encoder.tail)
        if pretrained := encoder.log.earlier.get("pre-trained"):
            tails["no labels"] = rebuild(pretrained.tail)
    train, test = (
        np.stack([encoder.modality.row(encoder.modality.load(each)).ravel() for each in sources])
        for sources in (task.train.sources[:TAKEN], task.test.sources)
    )
    compare(tails, train, task.train.labels[:TAKEN], test, ~task.is_known)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
