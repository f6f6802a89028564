"""Pre-training without labels: Feature Decoupling and the tasks that it is compared with.

Jia and Chan, "Feature Decoupling in Self-supervised Representation Learning for Open Set
Recognition". A task is a module that holds the encoder and its own heads, and is an objective.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from openset.base.arrays import Ints
from openset.encoders.pytorch.small import SmallEncoder, decoder_for
from openset.methods.fd.losses import barlow_loss
from openset.training.batches import Views, draw, on
from openset.training.loop import mixed_precision


@dataclass(frozen=True)
class Feed:
    """It says how a task is given its batches."""

    views: Views
    batch: int
    reconstruction: float = 1  # the weight of that loss
    in_turn: bool = False  # each loss has a pass, and so an update, of its own


class Task(nn.Module, ABC):
    def __init__(self, encoder: SmallEncoder, feed: Feed) -> None:
        super().__init__()
        self.encoder, self.feed = encoder, feed

    @abstractmethod
    def forward(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]: ...

    def drawn(self, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Draw some samples, and a view of each."""
        rows = draw(rng, self.feed.views.samples, self.feed.batch)
        return rows, rng.integers(self.feed.views.count, size=len(rows))

    def scaled(self, rows: Ints, views: Ints | None = None) -> Tensor:
        views = np.zeros_like(rows) if views is None else views
        return self.encoder.scaled(self.feed.views.take(rows, views))

    def encoded(self, rows: Ints, views: Ints | None = None) -> Tensor:
        with mixed_precision(self.encoder.input_scale.device):
            hidden = self.encoder.hidden(self.scaled(rows, views))
        outputs: Tensor = self.encoder.rest(hidden.float())
        return outputs


class Dtae(Task):
    """A decoder rebuilds the untransformed sample from the content part of any view."""

    def __init__(self, encoder: SmallEncoder, feed: Feed) -> None:
        super().__init__(encoder, feed)
        self.decoder = decoder_for(encoder.spec, encoder.spec.content)

    def forward(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        rows, views = self.drawn(rng)
        yield self.reconstruction_loss(self.encoded(rows, views), rows)

    def rebuilt(self, outputs: Tensor) -> Tensor:
        cells: Tensor = self.decoder(outputs[:, : self.encoder.spec.content])
        return cells

    def reconstruction_loss(self, outputs: Tensor, rows: Ints) -> dict[str, Tensor]:
        error = mse_loss(self.rebuilt(outputs), self.scaled(rows))
        return {"reconstruction": self.feed.reconstruction * error}


class Decoupling(Dtae):
    """It is DTAE, with a linear head that names the view from the transformation part."""

    def __init__(self, encoder: SmallEncoder, feed: Feed) -> None:
        super().__init__(encoder, feed)
        self.head = nn.Linear(encoder.spec.transformation, feed.views.count)

    def forward(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        rows, views = self.drawn(rng)
        outputs = self.encoded(rows, views)
        losses = self.reconstruction_loss(outputs, rows)
        if self.feed.in_turn:
            yield losses
            losses, outputs = {}, self.encoded(rows, views)
        logits = self.head(outputs[:, self.encoder.spec.content :])
        yield losses | {"transformation": cross_entropy(logits, on(logits.device, views))}


class RotNet(Task):
    """A linear head names the view from the whole output."""

    def __init__(self, encoder: SmallEncoder, feed: Feed) -> None:
        super().__init__(encoder, feed)
        self.head = nn.Linear(encoder.spec.content, feed.views.count)

    def forward(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        rows, views = self.drawn(rng)
        logits = self.head(self.encoded(rows, views))
        yield {"transformation": cross_entropy(logits, on(logits.device, views))}


class BarlowTwins(Task):
    """It compares two views of half a batch, so that a step costs what the other tasks' do."""

    def forward(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        rows, first = (each[: max(2, self.feed.batch // 2)] for each in self.drawn(rng))
        count = self.feed.views.count
        second = (first + rng.integers(1, count, size=len(rows))) % count
        outputs = self.encoded(np.tile(rows, 2), np.concatenate([first, second]))
        yield {"redundancy": barlow_loss(*outputs.chunk(2))}


PRETEXTS: dict[str, type[Task]] = {
    "fd": Decoupling,
    "dtae": Dtae,
    "rotnet": RotNet,
    "barlow": BarlowTwins,
}
