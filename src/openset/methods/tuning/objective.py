"""The losses that the last blocks are trained with.

Cross-entropy and the triplet loss are those of FD's second stage, and the pretext task of telling
how a picture was turned stands for its first. Compactness and descriptiveness are DOC's. For
descriptiveness, generated pictures must stay recognisable by their features from before training.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot

from openset.base.arrays import Ints
from openset.methods.doc.losses import compactness_loss, descriptiveness_loss
from openset.methods.fd.losses import triplet_loss
from openset.methods.tuning.branch import Branch
from openset.methods.tuning.settings import Loss
from openset.samples.splits import subsample
from openset.training.batches import Stored, draw, on

# The pictures in one step: of the classes, turned, and generated.
_BATCH = 16
_TURNED_BATCH = 8
_REFERENCE_BATCH = 4
# A logit is a cosine times this.
_SCALE = 30
_TRIPLET_MARGIN = 0.5
_DESCRIPTIVENESS_WEIGHT = 0.3
# A head starts at its classes' mean features, over so many pictures in all.
_STARTING_PICTURES = 96


class Lesson(NamedTuple):
    """What one run learns from.

    ``tokens`` holds every picture, also in its turned views if the pretext task is used. Only
    ``rows`` of it are learned, and ``labels`` numbers their classes from 0.
    """

    tokens: Stored
    rows: Ints
    labels: Ints
    reference: Stored | None


class CosineHead(nn.Module):
    """It classifies features at unit length by their cosine with a direction for each class."""

    def __init__(self, features: Tensor, labels: Tensor) -> None:
        super().__init__()
        self.directions = nn.Parameter(normalize(one_hot(labels).T.float() @ features))

    def forward(self, features: Tensor) -> Tensor:
        return _SCALE * features @ normalize(self.directions).T


class Objective(nn.Module):
    """It holds all that is trained, and gives one step's losses."""

    def __init__(
        self, branch: Branch, lesson: Lesson, losses: Collection[Loss], rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.branch = branch
        self._lesson = lesson
        self._losses = losses
        some = subsample(lesson.labels, rng, _STARTING_PICTURES)
        self.class_head = self._head(
            lesson.tokens, lesson.rows[some], _unturned(some), lesson.labels[some]
        )
        if "pretext" in losses:
            turns = np.arange(_STARTING_PICTURES) % lesson.tokens.count
            self.turn_head = self._head(
                lesson.tokens, rng.choice(lesson.rows, len(turns)), turns, turns
            )
        if lesson.reference:
            each = np.arange(lesson.reference.samples)
            self.reference_head = self._head(lesson.reference, each, _unturned(each), each)
            self.reference_head.requires_grad_(False)

    def forward(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        if of_classes := self._class_losses(rng):
            yield of_classes
        if "pretext" in self._losses:
            yield {"pretext": self._pretext_loss(rng)}
        if reference := self._lesson.reference:
            rows = draw(rng, reference.samples, _REFERENCE_BATCH)
            logits = self.reference_head(self.branch(reference.take(rows, _unturned(rows)), rng))
            loss = descriptiveness_loss(logits, on(logits.device, rows))
            yield {"descriptiveness": _DESCRIPTIVENESS_WEIGHT * loss}

    def _class_losses(self, rng: np.random.Generator) -> dict[str, Tensor]:
        lesson = self._lesson
        drawn = draw(rng, len(lesson.rows), _BATCH)
        features = self.branch(lesson.tokens.take(lesson.rows[drawn], _unturned(drawn)), rng)
        labels = on(features.device, lesson.labels[drawn])
        losses = {}
        if "cross-entropy" in self._losses:
            losses["cross-entropy"] = cross_entropy(self.class_head(features), labels)
        if "triplet" in self._losses:
            losses["triplet"] = triplet_loss(features, labels, _TRIPLET_MARGIN)
        if "compactness" in self._losses:
            offsets = features - normalize(self.class_head.directions)[labels].detach()
            losses["compactness"] = features.shape[1] * compactness_loss(offsets)
        return losses

    def _pretext_loss(self, rng: np.random.Generator) -> Tensor:
        lesson = self._lesson
        rows = rng.choice(lesson.rows, _TURNED_BATCH)
        turns = rng.integers(lesson.tokens.count, size=_TURNED_BATCH)
        logits = self.turn_head(self.branch(lesson.tokens.take(rows, turns), rng))
        return cross_entropy(logits, on(logits.device, turns))

    def _head(self, tokens: Stored, rows: Ints, views: Ints, labels: Ints) -> CosineHead:
        """Start a head at the mean features that these pictures have before training."""
        rng = np.random.default_rng(0)
        batches = np.array_split(np.arange(len(rows)), len(rows) // _BATCH + 1)
        with torch.no_grad():
            parts = [self.branch(tokens.take(rows[each], views[each]), rng) for each in batches]
        return CosineHead(torch.cat(parts), on(parts[0].device, labels))


def _unturned(rows: Ints) -> Ints:
    """Ask for view 0 of each of these rows, which is the picture as it is."""
    return np.zeros_like(rows)
