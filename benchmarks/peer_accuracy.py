"""PyOD's and pytorch-ood's detectors at their defaults, on the features that openset scores.

A cell is AUROC / share of unknowns caught, where the threshold flags 5% of the known test images.
Needs pyod and pytorch-ood.
"""

import sys
import warnings
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from pytorch_ood import detector
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.preprocessing import StandardScaler
from tasks import KINDS, show, tasks_of
from trials import RATE, fitted, trials_of

PYOD = ("LUNAR", "KNN", "LOF", "OCSVM", "IForest", "PCA", "ECOD", "HBOS")
FEWEST_NEIGHBOURS = 5


def pyod_scores(train, test):
    """Standardised first, as by PyOD's own EmbeddingOD."""
    scaler = StandardScaler().fit(train)
    for name in PYOD:
        few = {"n_neighbors": 2} if len(train) <= FEWEST_NEIGHBOURS else {}
        kind = getattr(import_module(f"pyod.models.{name.lower()}"), name)
        np.random.seed(0)
        torch.manual_seed(0)
        peer = kind(**{"LUNAR": {"n_neighbours": 2} if few else {}, "KNN": few}.get(name, {}))
        peer.fit(scaler.transform(train))
        yield f"PyOD {name}", peer.decision_function(scaler.transform(test))


def ood_scores(train, labels, test):
    head = LogisticRegression(max_iter=1000).fit(train, labels)
    arrays = train, test, head.coef_, head.intercept_
    train, test, weights, biases = (torch.tensor(each).float() for each in arrays)
    numbers = torch.tensor(np.unique(labels, return_inverse=True)[1])
    for peer in (
        detector.ViM(None, min(len(train), train.shape[1]) // 2, weights, biases),
        detector.KNN(None, k=1),
        detector.Mahalanobis(None),
        detector.RMD(None),
    ):
        scores = peer.fit_features(train, numbers).predict_features(test)
        yield f"pytorch-ood {type(peer).__name__}", scores.numpy()
    for kind in (detector.MaxSoftmax, detector.MaxLogit, detector.EnergyBased):
        scores = kind(None).predict_logits(test @ weights.T + biases)
        yield f"pytorch-ood {kind.__name__}", scores.detach().numpy()


def figures(unknown, scores):
    alarms, caught, _ = roc_curve(unknown, scores, drop_intermediate=False)
    return roc_auc_score(unknown, scores), caught[alarms <= RATE].max()


def means_on(folder, kind):
    found = defaultdict(list)
    tasks = zip(tasks_of(folder, kind), trials_of(folder, kind), strict=True)
    for (known, train, labels, test, unknown), (_, files, queries) in tasks:
        own = np.isin(labels, known)
        scores = dict(pyod_scores(train[own], test))
        if len(known) > 1:
            scores |= ood_scores(train[own], labels[own], test)
        verdicts = fitted(files.among(known)).inspect(queries.paths.tolist())
        scores["openset"] = [each.novelty for each in verdicts]
        for name, each in scores.items():
            found[name].append(figures(unknown, np.nan_to_num(each)))
    return {name: np.mean(each, axis=0) for name, each in found.items()}


def main(folders):
    warnings.simplefilter("ignore")
    for kind in KINDS:
        show(kind, *(Path(folder).name for folder in folders), "Mean")
        sets = [means_on(folder, kind) for folder in folders]
        rows = {name: [each[name] for each in sets] for name in sets[0]}
        peers = [row for name, row in rows.items() if name != "openset"]
        rows["Best peer for each set"] = np.max(peers, axis=0)
        for name, row in rows.items():
            show(name, *(f"{a:.3f} / {c:.0%}".lstrip("0") for a, c in [*row, np.mean(row, axis=0)]))


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit("usage: peer_accuracy.py SET..."))
