"""Fine-tuning the content part with labels, on untransformed samples."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from openset.base.arrays import Ints
from openset.encoders.pytorch.small import SmallEncoder
from openset.methods.fd.losses import triplet_loss
from openset.methods.fd.pretexts import Feed, Task
from openset.training.batches import on


class CrossEntropy(Task):
    def __init__(self, encoder: SmallEncoder, feed: Feed, labels: Ints) -> None:
        super().__init__(encoder, feed)
        self.labels = labels
        self.head = nn.Linear(encoder.spec.content, int(labels.max()) + 1)

    def forward(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        rows, _ = self.drawn(rng)
        logits = self.head(self.encoded(rows)[:, : self.encoder.spec.content])
        yield {"cross-entropy": cross_entropy(logits, on(logits.device, self.labels[rows]))}


class Triplet(Task):
    def __init__(self, encoder: SmallEncoder, feed: Feed, labels: Ints, margin: float) -> None:
        super().__init__(encoder, feed)
        self.labels, self.margin = labels, margin

    def forward(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        rows, _ = self.drawn(rng)
        content = self.encoded(rows)[:, : self.encoder.spec.content]
        yield {"triplet": triplet_loss(content, on(content.device, self.labels[rows]), self.margin)}
