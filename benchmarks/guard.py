"""Guarding a classifier, against pytorch-ood's detectors on that classifier. Needs pytorch-ood.

    guard.py SET...

A small CNN and an ImageNet ResNet-18 are trained on two thirds of the known training pictures of
each set's first open-set task. The peers and the default guard are fitted on all of those pictures.
The guard with held_out=true is fitted on the other third.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from pytorch_ood import detector
from sklearn.metrics import roc_auc_score
from tasks import show
from torch import nn
from torchvision import transforms

from openset import OpenSetClassifier
from openset.workflows.benchmark.splits import Choice, read_protocols

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
BATCH = 32


def small_cnn(classes):
    blocks = [
        nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(2))
        for a, b in ((3, 16), (16, 32), (32, 64))
    ]
    body = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(1024, 128), nn.ReLU())
    return nn.Sequential(body, nn.Linear(128, classes))


def resnet(classes):
    body = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)
    return nn.Sequential(body, nn.Linear(512, classes))


# How each network is made, the side of its pictures, and its steps of training.
NETWORKS = {"small CNN": (small_cnn, 32, 300), "ResNet-18": (resnet, 96, 60)}


def tensors(paths, side):
    steps = [
        transforms.Resize((side, side)),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
    prepare = transforms.Compose(steps)
    return torch.stack([prepare(Image.open(path).convert("RGB")) for path in paths])


def trained(network, pictures, labels, steps):
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=steps)
    for _ in range(steps):
        rows = torch.randperm(len(labels))[:BATCH]
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(pictures[rows]), labels[rows]).backward()
        optimiser.step()
        schedule.step()
    return network.eval().requires_grad_(False)


def peer_scores(network, train, labels, test):
    body, head = network
    train, test = (torch.cat([*map(body, each.split(BATCH))]) for each in (train, test))
    logits = head(test)
    scores = {"energy": detector.EnergyBased(None).predict_logits(logits)}
    peers = {
        "ViM": detector.ViM(None, min(train.shape) // 2, head.weight, head.bias),
        "Mahalanobis": detector.Mahalanobis(None),
        "KNN": detector.KNN(None, k=1),
    }
    for name, peer in peers.items():
        scores[name] = peer.fit_features(train, labels).predict_features(test)
    return scores, logits.argmax(dim=1).numpy()


def compare(folder, name):
    make, side, steps = NETWORKS[name]
    (protocol,) = read_protocols(folder, "open-set", Choice(), [0])
    task = protocol.task(protocol.tasks[0])
    paths = np.array(task.train.sources)
    names = np.array(task.train.label_names)
    labels = torch.tensor(task.train.labels)
    held_out = np.random.default_rng(0).permutation(len(paths)) % 3 == 0
    torch.manual_seed(0)
    train = tensors(paths, side)
    network = trained(make(len(task.known)), train[~held_out], labels[~held_out], steps)
    scores, answers = peer_scores(network, train, labels, tensors(task.test.sources, side))
    unknown = ~task.is_known
    areas = {peer: roc_auc_score(unknown, np.nan_to_num(each)) for peer, each in scores.items()}
    answers = np.array(task.train.classes)[answers]
    accuracy = (answers == task.test.label_names)[~unknown].mean()
    best = max(areas, key=areas.get)
    cells = [f"{accuracy:.0%}", f"{areas[best]:.3f} ({best})"]

    preprocess = {"resize": (side, side), "mean": MEAN, "std": STD}
    for rows, settings in ((held_out | True, {}), (held_out, {"held_out": True})):
        guard = OpenSetClassifier(
            classifier=network, preprocess=preprocess, settings=settings, cache=True
        )
        verdicts = guard.fit(paths[rows].tolist(), names[rows]).inspect(task.test.sources)
        flagged = np.array([each.is_unknown for each in verdicts])
        area = roc_auc_score(unknown, [each.novelty for each in verdicts])
        same = (answers == [each.closest_class for each in verdicts]).mean()
        rates = f"{flagged[unknown].mean():.0%} / {flagged[~unknown].mean():.1%}"
        cells += [f"{area:.3f} / {rates}", f"{same:.1%}"]
    show(f"{Path(folder).name}, {name}", *cells)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    show("", "Accuracy", "Best peer", "Guard", "Same answers", "With held_out", "Same answers")
    for folder in sys.argv[1:]:
        for name in NETWORKS:
            compare(folder, name)
