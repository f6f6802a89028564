"""The default beside the detectors of PyOD and pytorch-ood.

The peers run with their defaults, on the class token of openset's default encoder. openset fits the
pictures as it does for a user, so it has its summaries as well. A cell is AUROC / share of unknowns
caught, as a mean over a set's tasks. Every threshold, openset's too, is set to flag 5% of the known
test pictures.

It needs pyod and pytorch-ood.
"""

import warnings
from collections import defaultdict
from importlib import import_module

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.preprocessing import StandardScaler

from benchmarks.helpers.command_line import Sets, command, require
from benchmarks.helpers.features import read_feature_tasks
from benchmarks.helpers.files import fit_files, read_file_tasks
from benchmarks.helpers.markdown import format_auroc_and_catch, print_row
from benchmarks.helpers.protocols import FALSE_ALARM, KINDS

PYOD_DETECTORS = ("LUNAR", "KNN", "LOF", "OCSVM", "IForest", "PCA", "ECOD", "HBOS")
# Two detectors fail unless there are more training rows than their default count of neighbours.
DEFAULT_NEIGHBOURS = 5
FEWER_NEIGHBOURS = {"LUNAR": {"n_neighbours": 2}, "KNN": {"n_neighbors": 2}}


def score_with_pyod(train, test):
    """Return each detector's scores. The features are standardised, as in PyOD's EmbeddingOD."""
    scaler = StandardScaler().fit(train)
    scores = {}
    for name in PYOD_DETECTORS:
        parameters = FEWER_NEIGHBOURS.get(name, {}) if len(train) <= DEFAULT_NEIGHBOURS else {}
        detector_class = getattr(import_module(f"pyod.models.{name.lower()}"), name)
        np.random.seed(0)
        torch.manual_seed(0)
        peer = detector_class(**parameters)
        peer.fit(scaler.transform(train))
        scores[f"PyOD {name}"] = peer.decision_function(scaler.transform(test))
    return scores


def score_with_pytorch_ood(train, labels, test):
    """Return each detector's scores. A logistic regression is the classifier that they guard."""
    from pytorch_ood import detector

    head = LogisticRegression(max_iter=1000).fit(train, labels)
    weights = torch.tensor(head.coef_).float()
    biases = torch.tensor(head.intercept_).float()
    train = torch.tensor(train).float()
    test = torch.tensor(test).float()
    class_numbers = torch.tensor(np.unique(labels, return_inverse=True)[1])
    scores = {}
    for peer in (
        detector.ViM(None, min(train.shape) // 2, weights, biases),
        detector.KNN(None, k=1),
        detector.Mahalanobis(None),
        detector.RMD(None),
    ):
        novelty = peer.fit_features(train, class_numbers).predict_features(test)
        scores[f"pytorch-ood {type(peer).__name__}"] = novelty.numpy()
    for detector_class in (detector.MaxSoftmax, detector.MaxLogit, detector.EnergyBased):
        novelty = detector_class(None).predict_logits(test @ weights.T + biases)
        scores[f"pytorch-ood {detector_class.__name__}"] = novelty.detach().numpy()
    return scores


def auroc_and_catch(is_unknown, scores):
    false_alarms, caught, _ = roc_curve(is_unknown, scores, drop_intermediate=False)
    return roc_auc_score(is_unknown, scores), caught[false_alarms <= FALSE_ALARM].max()


def measure_set(folder, kind):
    """Return each detector's mean AUROC and catch over a set's tasks of one kind."""
    figures = defaultdict(list)
    tasks = zip(read_feature_tasks(folder, kind), read_file_tasks(folder, kind), strict=True)
    for task, files in tasks:
        is_known = np.isin(task.labels, task.known)
        scores = score_with_pyod(task.train[is_known], task.test)
        if len(task.known) > 1:
            scores |= score_with_pytorch_ood(task.train[is_known], task.labels[is_known], task.test)
        verdicts = fit_files(files.train.among(task.known)).inspect(files.test.paths.tolist())
        scores["openset"] = [verdict.novelty for verdict in verdicts]
        for name, novelty in scores.items():
            figures[name].append(auroc_and_catch(task.is_unknown, np.nan_to_num(novelty)))
    return {name: np.mean(by_task, axis=0) for name, by_task in figures.items()}


@command(__doc__)
def main(sets: Sets) -> None:
    require("pyod", "pytorch_ood")
    warnings.simplefilter("ignore")
    for kind in KINDS:
        print_row(kind, *(folder.name for folder in sets), "Mean")
        columns = [measure_set(folder, kind) for folder in sets]
        rows = {name: [column[name] for column in columns] for name in columns[0]}
        peers = [row for name, row in rows.items() if name != "openset"]
        rows["Best peer for each set"] = np.max(peers, axis=0)
        for name, row in rows.items():
            pairs = [*row, np.mean(row, axis=0)]
            print_row(name, *(format_auroc_and_catch(*pair) for pair in pairs))
