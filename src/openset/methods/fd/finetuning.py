"""FD's second stage: fine-tuning the content part on the labels, with untransformed samples."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from openset.base.arrays import Ints
from openset.encoders.pytorch.small import SmallEncoder
from openset.methods.fd.losses import triplet_loss
from openset.methods.fd.pretexts import Feed, Task
from openset.training.batches import to_device


class CrossEntropy(Task):
    """The fine-tuning task in which a linear head names the class from the content part.

    Parameters
    ----------
    encoder : SmallEncoder
        The network to train, which is usually pre-trained.
    feed : Feed
        The labelled samples, and the size of a batch.
    labels : ndarray of shape (n_samples,)
        The samples' class numbers, from 0.
    """

    def __init__(self, encoder: SmallEncoder, feed: Feed, labels: Ints) -> None:
        super().__init__(encoder, feed)
        self.labels = labels
        self.head = nn.Linear(encoder.spec.content, int(labels.max()) + 1)

    def forward(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        rows, _ = self.draw_batch(rng)
        logits = self.head(self.encode_rows(rows)[:, : self.encoder.spec.content])
        yield {"cross-entropy": cross_entropy(logits, to_device(logits.device, self.labels[rows]))}


class Triplet(Task):
    """The fine-tuning task that draws the content parts of a class together, and others apart.

    Parameters
    ----------
    encoder : SmallEncoder
        The network to train, which is usually pre-trained.
    feed : Feed
        The labelled samples, and the size of a batch.
    labels : ndarray of shape (n_samples,)
        The samples' class numbers.
    margin : float
        How much farther a sample of another class should be than one of the same class.
    """

    def __init__(self, encoder: SmallEncoder, feed: Feed, labels: Ints, margin: float) -> None:
        super().__init__(encoder, feed)
        self.labels = labels
        self.margin = margin

    def forward(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        rows, _ = self.draw_batch(rng)
        content = self.encode_rows(rows)[:, : self.encoder.spec.content]
        yield {
            "triplet": triplet_loss(
                content, to_device(content.device, self.labels[rows]), self.margin
            )
        }
