"""The losses that ``--tune`` trains a backbone's last blocks with.

Cross-entropy and the triplet loss come from FD's second stage. The pretext task, which is to tell
how a picture was rotated, stands for its first. Compactness and descriptiveness come from DOC. For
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
from openset.training.batches import StoredViews, draw_distinct, to_device

# How many pictures one step takes: as they are, rotated for the pretext task, and generated.
_BATCH = 16
_TURNED_BATCH = 8
_REFERENCE_BATCH = 4
# A logit is a cosine times this.
_LOGIT_SCALE = 30
_TRIPLET_MARGIN = 0.5
_DESCRIPTIVENESS_WEIGHT = 0.3
# A head starts at its classes' mean features, which are measured on this many pictures in all.
_STARTING_PICTURES = 96


class Lesson(NamedTuple):
    """The data that one training run learns from.

    Attributes
    ----------
    tokens : StoredViews
        The frozen blocks' tokens for every picture, also in its rotations if the pretext task is
        used.
    rows : ndarray of shape (n_learned,)
        The positions in ``tokens`` of the pictures that this run learns.
    labels : ndarray of shape (n_learned,)
        Those pictures' classes, numbered from 0.
    reference : StoredViews or None
        The tokens of the generated pictures. None unless the descriptiveness loss is used.
    """

    tokens: StoredViews
    rows: Ints
    labels: Ints
    reference: StoredViews | None


class CosineHead(nn.Module):
    """A classifier that compares features, by their cosine, with a direction for each class.

    Parameters
    ----------
    features : Tensor of shape (n_samples, n_features)
        Some features at unit length. Each class's direction starts at the mean of its own.
    labels : Tensor of shape (n_samples,)
        Their classes, numbered from 0.
    """

    def __init__(self, features: Tensor, labels: Tensor) -> None:
        super().__init__()
        self.directions = nn.Parameter(normalize(one_hot(labels).T.float() @ features))

    def forward(self, features: Tensor) -> Tensor:
        """Score how well some features fit each class.

        Parameters
        ----------
        features : Tensor of shape (n_samples, n_features)
            The features, at unit length.

        Returns
        -------
        Tensor of shape (n_samples, n_classes)
            The logits, which are the cosines times a fixed scale.
        """
        return _LOGIT_SCALE * features @ normalize(self.directions).T


class Objective(nn.Module):
    """All that one tuning run trains: the branch, and the heads that its losses need.

    Parameters
    ----------
    branch : Branch
        The blocks to train.
    lesson : Lesson
        The pictures to train them on.
    losses : collection of str
        The names of the losses to use.
    rng : numpy.random.Generator
        What draws the pictures whose mean features the heads start at.
    """

    def __init__(
        self, branch: Branch, lesson: Lesson, losses: Collection[Loss], rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.branch = branch
        self._lesson = lesson
        self._losses = losses
        drawn = subsample(lesson.labels, rng, _STARTING_PICTURES)
        self.class_head = self._new_head(
            lesson.tokens, lesson.rows[drawn], _unturned(drawn), lesson.labels[drawn]
        )
        if "pretext" in losses:
            turns = np.arange(_STARTING_PICTURES) % lesson.tokens.count
            self.turn_head = self._new_head(
                lesson.tokens, rng.choice(lesson.rows, len(turns)), turns, turns
            )
        if lesson.reference:
            # Each generated picture is a class of its own.
            rows = np.arange(lesson.reference.samples)
            self.reference_head = self._new_head(lesson.reference, rows, _unturned(rows), rows)
            self.reference_head.requires_grad_(False)

    def forward(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        """Draw the batches of one step, and compute its losses.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of all the step's random choices.

        Yields
        ------
        dict of str to Tensor
            The losses of one batch by name: of the plain, the rotated, or the generated pictures.
        """
        if class_losses := self._class_losses(rng):
            yield class_losses
        if "pretext" in self._losses:
            yield {"pretext": self._pretext_loss(rng)}
        if reference := self._lesson.reference:
            rows = draw_distinct(rng, reference.samples, _REFERENCE_BATCH)
            logits = self.reference_head(self.branch(reference.take(rows, _unturned(rows)), rng))
            loss = descriptiveness_loss(logits, to_device(logits.device, rows))
            yield {"descriptiveness": _DESCRIPTIVENESS_WEIGHT * loss}

    def _class_losses(self, rng: np.random.Generator) -> dict[str, Tensor]:
        """Compute, on one unturned batch, those of the chosen losses that need the labels."""
        lesson = self._lesson
        drawn = draw_distinct(rng, len(lesson.rows), _BATCH)
        features = self.branch(lesson.tokens.take(lesson.rows[drawn], _unturned(drawn)), rng)
        labels = to_device(features.device, lesson.labels[drawn])
        losses = {}
        if "cross-entropy" in self._losses:
            losses["cross-entropy"] = cross_entropy(self.class_head(features), labels)
        if "triplet" in self._losses:
            losses["triplet"] = triplet_loss(features, labels, _TRIPLET_MARGIN)
        if "compactness" in self._losses:
            # Taking off each class's direction lets a batch of mixed classes be measured as one.
            # The factor turns the loss's mean over the features into their sum.
            offsets = features - normalize(self.class_head.directions)[labels].detach()
            losses["compactness"] = features.shape[1] * compactness_loss(offsets)
        return losses

    def _pretext_loss(self, rng: np.random.Generator) -> Tensor:
        """Measure how badly the rotations of one batch of turned pictures are named."""
        lesson = self._lesson
        rows = rng.choice(lesson.rows, _TURNED_BATCH)
        turns = rng.integers(lesson.tokens.count, size=_TURNED_BATCH)
        logits = self.turn_head(self.branch(lesson.tokens.take(rows, turns), rng))
        return cross_entropy(logits, to_device(logits.device, turns))

    def _new_head(self, tokens: StoredViews, rows: Ints, views: Ints, labels: Ints) -> CosineHead:
        """Start a head at the mean features that these pictures have before training."""
        rng = np.random.default_rng(0)
        batches = np.array_split(np.arange(len(rows)), len(rows) // _BATCH + 1)
        with torch.no_grad():
            parts = [self.branch(tokens.take(rows[batch], views[batch]), rng) for batch in batches]
        return CosineHead(torch.cat(parts), to_device(parts[0].device, labels))


def _unturned(rows: Ints) -> Ints:
    """Ask for view 0 of each of these rows, which is the picture as it is."""
    return np.zeros_like(rows)
