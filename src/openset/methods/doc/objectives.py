"""One training step's losses, for Deep One-Class classification and for its binary baseline.

Perera and Patel, "Learning Deep Features for One-Class Classification". Each step minimises

    descriptiveness(reference batch) + lambda * compactness(target batch)

where "target" is the paper's word for the known samples. The low-memory form back-propagates the
two terms in turn and then updates once, which is the same update. With several known classes,
compactness is the mean over a few classes, which are drawn anew at each step.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss, normalize

from openset.base.arrays import Ints
from openset.methods.doc.losses import compactness_loss, descriptiveness_loss
from openset.training.batches import Views, draw_distinct, to_device
from openset.training.loop import mixed_precision

# With several known classes, one step measures the compactness of at most this many.
_CLASSES_A_STEP = 4
_SAMPLES_AT_ONCE = 32


def features_of(tail: nn.Module, views: Views) -> Tensor:
    """Run a tail on every sample as it is, with no gradient.

    Parameters
    ----------
    tail : torch.nn.Module
        The layers that follow the frozen trunk.
    views : Views
        The trunk's outputs for the samples. Only the plain view of each is used.

    Returns
    -------
    Tensor of shape (n_samples, n_features)
        The features, in the order of the samples.
    """
    blocks = np.array_split(np.arange(views.samples), math.ceil(views.samples / _SAMPLES_AT_ONCE))
    with torch.no_grad():
        return torch.cat([tail(views.take(rows, np.zeros_like(rows))) for rows in blocks])


def spread_of(features: Tensor) -> float:
    """Measure how much the directions of some features vary.

    Parameters
    ----------
    features : Tensor of shape (n_samples, n_features)
        The features, at any length.

    Returns
    -------
    float
        Their mean variance at unit length, which is 0 if they have collapsed to one direction.
    """
    return float(normalize(features).var(dim=0, correction=0).mean())


@dataclass(frozen=True, kw_only=True)
class Branches:
    """What DOC and its baseline share: one network, which is fed known and reference batches.

    The paper draws this as two branches whose weights are tied.

    Attributes
    ----------
    tail : torch.nn.Module
        The trained layers, from the trunk's outputs to the features.
    head : torch.nn.Linear
        The layer from the features to the logits.
    target : Views
        The trunk's outputs for the known samples, in each augmented view.
    labels : ndarray of shape (n_samples,)
        The known samples' class numbers.
    reference : Views
        The trunk's outputs for the reference images.
    batch : int
        The most samples in a step's known batch, and also in its reference batch.
    """

    tail: nn.Module
    head: nn.Linear
    target: Views
    labels: Ints
    reference: Views
    batch: int

    def forward(self, *batches: Tensor) -> tuple[Tensor, ...]:
        """Run several batches through the tail in one pass.

        Parameters
        ----------
        *batches : Tensor of shape (n_samples, n_inputs)
            The trunk's outputs. The batches may differ in length.

        Returns
        -------
        tuple of Tensor
            Each batch's features, in float32.
        """
        with mixed_precision(batches[0].device):
            features: Tensor = self.tail(torch.cat(batches))
        return torch.split(features.float(), [len(batch) for batch in batches])

    def target_batch(self, rows: Ints, rng: np.random.Generator) -> Tensor:
        """Fetch some known samples, each in a random view.

        Parameters
        ----------
        rows : ndarray of shape (n_rows,)
            The samples' positions in ``target``.
        rng : numpy.random.Generator
            What draws the views.

        Returns
        -------
        Tensor of shape (n_rows, n_inputs)
            The trunk's outputs for them.
        """
        return self.target.take(rows, rng.integers(self.target.count, size=len(rows)))

    def reference_batch(self, rows: Ints) -> Tensor:
        """Fetch some reference images, as they are.

        Parameters
        ----------
        rows : ndarray of shape (n_rows,)
            The images' positions in ``reference``.

        Returns
        -------
        Tensor of shape (n_rows, n_inputs)
            The trunk's outputs for them.
        """
        return self.reference.take(rows, np.zeros_like(rows))


@dataclass(frozen=True, kw_only=True)
class Doc(Branches):
    """DOC's objective. Called with a random generator, it yields one step's losses by name.

    Attributes
    ----------
    answers : Tensor of shape (n_references,) or (n_references, n_classes)
        What the head should say of each reference image: a class number, or probabilities.
    frozen : Tensor of shape (n_references, n_features)
        The reference images' features before training.
    weight : float
        The weight of compactness, which is the paper's lambda.
    on_logits : bool
        Whether compactness is measured on the head's logits, or on the features at unit length.
    anchor : float
        The weight of a third loss: how far the reference features have moved from ``frozen``,
        relative to their mean square. The paper has none.
    low_memory : bool
        Whether the two batches are run and back-propagated one after the other.
    """

    answers: Tensor
    frozen: Tensor
    weight: float
    on_logits: bool = True
    anchor: float = 0
    low_memory: bool = False

    def __call__(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        rows = draw_distinct(rng, self.reference.samples, self.batch)
        classes = draw_distinct(
            rng, len(self._rows_by_class), min(_CLASSES_A_STEP, self.batch // 2)
        )
        groups = [self._rows_by_class[number] for number in classes]
        chosen = [
            group[draw_distinct(rng, len(group), self.batch // len(groups))] for group in groups
        ]
        targets = [self.target_batch(class_rows, rng) for class_rows in chosen]
        if self.low_memory:
            yield self._descriptiveness(self.forward(self.reference_batch(rows))[0], rows)
            yield self._compactness(*self.forward(*targets))
        else:
            reference, *features = self.forward(self.reference_batch(rows), *targets)
            yield self._descriptiveness(reference, rows) | self._compactness(*features)

    def _descriptiveness(self, features: Tensor, rows: Ints) -> dict[str, Tensor]:
        """Give the losses of the reference images at these rows: descriptiveness and any anchor."""
        places = to_device(features.device, rows)
        losses = {
            "descriptiveness": descriptiveness_loss(self.head(features), self.answers[places])
        }
        if self.anchor:
            drift = mse_loss(features, self.frozen[places])
            losses["anchor"] = self.anchor * drift / self._frozen_mean_square
        return losses

    def _compactness(self, *classes: Tensor) -> dict[str, Tensor]:
        """Give the weighted mean compactness of some classes, from a batch of features for each."""
        project = self.head if self.on_logits else normalize
        losses = [compactness_loss(project(features)) for features in classes]
        return {"compactness": self.weight * torch.stack(losses).mean()}

    @cached_property
    def _rows_by_class(self) -> list[Ints]:
        """The rows of each class that has at least two, which compactness needs."""
        large_enough = np.flatnonzero(np.bincount(self.labels) > 1)
        return [np.flatnonzero(self.labels == label) for label in large_enough]

    @cached_property
    def _frozen_mean_square(self) -> Tensor:
        return self.frozen.square().mean()


@dataclass(frozen=True, kw_only=True)
class Binary(Branches):
    """The baseline's objective. Called with a random generator, it yields one step's losses.

    The head has an output for each known class, and a last one for the whole reference set.
    """

    def __call__(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        rows = draw_distinct(rng, self.target.samples, self.batch)
        reference_rows = draw_distinct(rng, self.reference.samples, self.batch)
        known, reference = self.forward(
            self.target_batch(rows, rng), self.reference_batch(reference_rows)
        )
        last_class = np.full(len(reference_rows), self.head.out_features - 1)
        yield {
            "target": cross_entropy(self.head(known), to_device(known.device, self.labels[rows])),
            "reference": cross_entropy(self.head(reference), to_device(known.device, last_class)),
        }
