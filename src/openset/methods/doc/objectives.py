"""The objectives of Deep One-Class classification and of its binary baseline.

Perera and Patel, "Learning Deep Features for One-Class Classification". Each step minimises

    descriptiveness(reference batch) + lambda * compactness(target batch)

The low-memory form back-propagates the two terms in turn and then updates once, which is the same
update. With several known classes, compactness is the mean over a few of them a step.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss, normalize

from openset.base.arrays import Ints
from openset.methods.doc.losses import compactness_loss, descriptiveness_loss
from openset.training.batches import Views, draw, on
from openset.training.loop import mixed_precision

_CLASSES_A_STEP = 4
_AT_ONCE = 32


def features_of(tail: nn.Module, views: Views) -> Tensor:
    """Run the tail on the plain view of every sample."""
    blocks = np.array_split(np.arange(views.samples), -(-views.samples // _AT_ONCE))
    with torch.no_grad():
        return torch.cat([tail(views.take(rows, np.zeros_like(rows))) for rows in blocks])


def spread_of(features: Tensor) -> float:
    """Measure how the features' directions vary, which is zero when they have collapsed."""
    return float(normalize(features).var(dim=0, correction=0).mean())


@dataclass(frozen=True, kw_only=True)
class Branches:
    """The target and the reference batches both go through one tail and one head."""

    tail: nn.Module
    head: nn.Linear
    target: Views
    labels: Ints
    reference: Views
    batch: int

    def forward(self, *batches: Tensor) -> tuple[Tensor, ...]:
        with mixed_precision(batches[0].device):
            features: Tensor = self.tail(torch.cat(batches))
        return torch.split(features.float(), [len(batch) for batch in batches])

    def target_batch(self, rows: Ints, rng: np.random.Generator) -> Tensor:
        return self.target.take(rows, rng.integers(self.target.count, size=len(rows)))

    def reference_batch(self, rows: Ints) -> Tensor:
        return self.reference.take(rows, np.zeros_like(rows))


@dataclass(frozen=True, kw_only=True)
class Doc(Branches):
    answers: Tensor  # for each reference sample: a class number, or probabilities
    frozen: Tensor  # the reference samples' features before training
    weight: float  # lambda
    on_logits: bool = True  # or else on the features at unit length
    anchor: float = 0  # the weight of the reference features' drift, over their mean square
    low_memory: bool = False

    def __call__(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        rows = draw(rng, self.reference.samples, self.batch)
        classes = draw(rng, len(self._members), min(_CLASSES_A_STEP, self.batch // 2))
        groups = [self._members[number] for number in classes]
        chosen = [each[draw(rng, len(each), self.batch // len(groups))] for each in groups]
        targets = [self.target_batch(each, rng) for each in chosen]
        if self.low_memory:
            yield self._descriptiveness(self.forward(self.reference_batch(rows))[0], rows)
            yield self._compactness(*self.forward(*targets))
        else:
            reference, *features = self.forward(self.reference_batch(rows), *targets)
            yield self._descriptiveness(reference, rows) | self._compactness(*features)

    def _descriptiveness(self, features: Tensor, rows: Ints) -> dict[str, Tensor]:
        places = on(features.device, rows)
        losses = {
            "descriptiveness": descriptiveness_loss(self.head(features), self.answers[places])
        }
        if self.anchor:
            losses["anchor"] = self.anchor * mse_loss(features, self.frozen[places]) / self._power
        return losses

    def _compactness(self, *classes: Tensor) -> dict[str, Tensor]:
        outputs = map(self.head if self.on_logits else normalize, classes)
        return {"compactness": self.weight * torch.stack([*map(compactness_loss, outputs)]).mean()}

    @cached_property
    def _members(self) -> list[Ints]:
        several = np.flatnonzero(np.bincount(self.labels) > 1)
        return [np.flatnonzero(self.labels == label) for label in several]

    @cached_property
    def _power(self) -> Tensor:
        return self.frozen.square().mean()


@dataclass(frozen=True, kw_only=True)
class Binary(Branches):
    """The head tells the known classes from one more, which is the whole reference set."""

    def __call__(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        rows, others = (draw(rng, v.samples, self.batch) for v in (self.target, self.reference))
        known, reference = self.forward(self.target_batch(rows, rng), self.reference_batch(others))
        last = np.full(len(others), self.head.out_features - 1)
        yield {
            "target": cross_entropy(self.head(known), on(known.device, self.labels[rows])),
            "reference": cross_entropy(self.head(reference), on(known.device, last)),
        }
