"""The guard of a classifier, beside pytorch-ood's detectors on that classifier.

A small CNN and an ImageNet ResNet-18 are trained on two thirds of the known training pictures of
each set's first open-set task. The peers and the default guard are fitted on all of those pictures.
The guard with held_out=true is fitted on the other third. A guard's cell is AUROC / share caught /
false alarms. "Same answers" is the share of pictures whose closest class is the network's answer.

It needs pytorch-ood, and downloads ResNet-18.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score
from torch import nn

from benchmarks.helpers.command_line import Sets, command, require
from benchmarks.helpers.markdown import print_row
from benchmarks.helpers.protocols import Outcome, read_protocol
from openset import OpenSetClassifier

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
BATCH = 32


class Recipe(NamedTuple):
    """How a network is built for so many classes, its pictures' side, and its steps of training."""

    build: Callable[[int], nn.Sequential]
    side: int
    steps: int


def build_small_cnn(class_count):
    blocks = [
        nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, padding=1),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.MaxPool2d(2),
        )
        for inputs, outputs in ((3, 16), (16, 32), (32, 64))
    ]
    body = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(1024, 128), nn.ReLU())
    return nn.Sequential(body, nn.Linear(128, class_count))


def build_resnet(class_count):
    import timm

    body = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)
    return nn.Sequential(body, nn.Linear(512, class_count))


NETWORKS = {
    "small CNN": Recipe(build_small_cnn, side=32, steps=300),
    "ResNet-18": Recipe(build_resnet, side=96, steps=60),
}


def read_tensors(paths, side):
    from torchvision import transforms

    steps = [
        transforms.Resize((side, side)),
        transforms.ToTensor(),
        transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD),
    ]
    prepare = transforms.Compose(steps)
    return torch.stack([prepare(Image.open(path).convert("RGB")) for path in paths])


def train_network(network, pictures, labels, steps):
    """Train a classifier on random batches, and then freeze it."""
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=steps)
    for _ in range(steps):
        rows = torch.randperm(len(labels))[:BATCH]
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(pictures[rows]), labels[rows]).backward()
        optimiser.step()
        schedule.step()
    network.eval().requires_grad_(False)


def run_in_batches(body, pictures):
    return torch.cat([body(batch) for batch in pictures.split(BATCH)])


def score_with_peers(head, train_features, labels, test_features):
    """Return each of pytorch-ood's detectors' novelty scores, by its name."""
    from pytorch_ood import detector

    scores = {"energy": detector.EnergyBased(None).predict_logits(head(test_features))}
    peers = {
        "ViM": detector.ViM(None, min(train_features.shape) // 2, head.weight, head.bias),
        "Mahalanobis": detector.Mahalanobis(None),
        "KNN": detector.KNN(None, k=1),
    }
    for name, peer in peers.items():
        scores[name] = peer.fit_features(train_features, labels).predict_features(test_features)
    return scores


def describe_guard(verdicts, is_unknown, network_answers):
    """Write a guard's two cells."""
    outcome = Outcome.of(
        is_unknown,
        novelty=[verdict.novelty for verdict in verdicts],
        flagged=np.array([verdict.is_unknown for verdict in verdicts]),
    )
    agreement = (network_answers == [verdict.closest_class for verdict in verdicts]).mean()
    return [
        f"{outcome.auroc:.3f} / {outcome.caught:.0%} / {outcome.false_alarms:.1%}",
        f"{agreement:.1%}",
    ]


def compare(folder, recipe):
    """Train one network on a set, and write the cells of its row."""
    protocol = read_protocol(folder, "open-set")
    task = protocol.task(protocol.tasks[0])
    is_unknown = ~task.is_known
    paths = np.array(task.train.sources)
    label_names = np.array(task.train.label_names)
    labels = torch.tensor(task.train.labels)
    is_held_out = np.random.default_rng(0).permutation(len(paths)) % 3 == 0

    torch.manual_seed(0)
    pictures = read_tensors(paths, recipe.side)
    network = recipe.build(len(task.known))
    train_network(network, pictures[~is_held_out], labels[~is_held_out], recipe.steps)
    body, head = network
    train_features = run_in_batches(body, pictures)
    test_features = run_in_batches(body, read_tensors(task.test.sources, recipe.side))
    answers = np.array(task.train.classes)[head(test_features).argmax(dim=1).numpy()]
    accuracy = (answers == task.test.label_names)[~is_unknown].mean()

    aurocs = {
        peer: roc_auc_score(is_unknown, np.nan_to_num(scores))
        for peer, scores in score_with_peers(head, train_features, labels, test_features).items()
    }
    best_peer = max(aurocs, key=lambda peer: aurocs[peer])
    cells = [f"{accuracy:.0%}", f"{aurocs[best_peer]:.3f} ({best_peer})"]

    preprocess = {"resize": (recipe.side, recipe.side), "mean": IMAGENET_MEAN, "std": IMAGENET_STD}
    every_row = np.ones(len(paths), bool)
    for rows, settings in ((every_row, {}), (is_held_out, {"held_out": True})):
        guard = OpenSetClassifier(
            classifier=network, preprocess=preprocess, settings=settings, cache=True
        )
        verdicts = guard.fit(paths[rows].tolist(), label_names[rows]).inspect(task.test.sources)
        cells += describe_guard(verdicts, is_unknown, answers)
    return cells


@command(__doc__)
def main(sets: Sets) -> None:
    require("pytorch_ood")
    warnings.simplefilter("ignore")
    print_row("", "Accuracy", "Best peer", "Guard", "Same answers", "With held_out", "Same answers")
    for folder in sets:
        for name, recipe in NETWORKS.items():
            print_row(f"{folder.name}, {name}", *compare(folder, recipe))
