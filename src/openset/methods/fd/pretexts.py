"""FD's first stage: pre-training without labels, by Feature Decoupling or by one of its rivals.

Jia and Chan, "Feature Decoupling in Self-supervised Representation Learning for Open Set
Recognition". Each pretext task is a PyTorch module that holds the encoder and any heads of its
own. Calling it yields one step's losses, so it is also the objective that the training loop takes.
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
from openset.training.batches import Views, draw_distinct, to_device
from openset.training.loop import mixed_precision


@dataclass(frozen=True)
class Feed:
    """Where a task's batches come from, and how its losses are applied.

    Attributes
    ----------
    views : Views
        The training samples, in each of their views.
    batch : int
        The most samples in a step.
    reconstruction : float
        The weight of the reconstruction loss, for a task that has one.
    in_turn : bool
        Whether each of FD's two losses has a pass of its own, and so an update of its own.
    """

    views: Views
    batch: int
    reconstruction: float = 1
    in_turn: bool = False


class Task(nn.Module, ABC):
    """Something that the small network is trained to do, in pre-training or in fine-tuning.

    Parameters
    ----------
    encoder : SmallEncoder
        The network, which training changes in place.
    feed : Feed
        The samples, and the size of a batch.
    """

    def __init__(self, encoder: SmallEncoder, feed: Feed) -> None:
        super().__init__()
        self.encoder = encoder
        self.feed = feed

    @abstractmethod
    def forward(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        """Draw a batch, and compute one step's losses.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of all the step's random choices.

        Yields
        ------
        dict of str to Tensor
            One pass's losses by name, which are back-propagated before the next pass is computed.
        """

    def draw_batch(self, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Draw the samples of one batch, and a view of each.

        Parameters
        ----------
        rng : numpy.random.Generator
            The step's generator.

        Returns
        -------
        rows : ndarray of shape (n_rows,)
            The samples' positions, with none repeated.
        views : ndarray of shape (n_rows,)
            The number of each sample's view.
        """
        rows = draw_distinct(rng, self.feed.views.samples, self.feed.batch)
        return rows, rng.integers(self.feed.views.count, size=len(rows))

    def scaled_inputs(self, rows: Ints, views: Ints | None = None) -> Tensor:
        """Fetch some samples, on the scale that the network takes and that a decoder rebuilds.

        Parameters
        ----------
        rows : ndarray of shape (n_rows,)
            The samples' positions.
        views : ndarray of shape (n_rows,), default=None
            The number of each sample's view. With None, they are untransformed.

        Returns
        -------
        Tensor
            The network's input, with the samples along the first axis.
        """
        views = np.zeros_like(rows) if views is None else views
        return self.encoder.scaled(self.feed.views.take(rows, views))

    def encode_rows(self, rows: Ints, views: Ints | None = None) -> Tensor:
        """Run some samples through the network.

        Parameters
        ----------
        rows : ndarray of shape (n_rows,)
            The samples' positions.
        views : ndarray of shape (n_rows,), default=None
            The number of each sample's view. With None, they are untransformed.

        Returns
        -------
        Tensor of shape (n_rows, n_content + n_transformation)
            The content part of each output, followed by its transformation part.
        """
        with mixed_precision(self.encoder.input_scale.device):
            hidden = self.encoder.hidden(self.scaled_inputs(rows, views))
        outputs: Tensor = self.encoder.rest(hidden.float())
        return outputs


class Dtae(Task):
    """The detransformation autoencoder (DTAE), which rebuilds the plain sample from any view.

    Parameters
    ----------
    encoder : SmallEncoder
        The network. The task adds a decoder to the content part of its output.
    feed : Feed
        The samples in their views, and the weight of the loss.
    """

    def __init__(self, encoder: SmallEncoder, feed: Feed) -> None:
        super().__init__(encoder, feed)
        self.decoder = decoder_for(encoder.spec, encoder.spec.content)

    def forward(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        rows, views = self.draw_batch(rng)
        yield self.reconstruction_loss(self.encode_rows(rows, views), rows)

    def reconstruct(self, outputs: Tensor) -> Tensor:
        """Rebuild samples from the content part of the network's outputs.

        Parameters
        ----------
        outputs : Tensor of shape (n_rows, n_content + n_transformation)
            The network's outputs for a batch.

        Returns
        -------
        Tensor
            The decoder's picture of each sample, in the shape and scale of ``scaled_inputs``.
        """
        cells: Tensor = self.decoder(outputs[:, : self.encoder.spec.content])
        return cells

    def reconstruction_loss(self, outputs: Tensor, rows: Ints) -> dict[str, Tensor]:
        """Measure how far the rebuilt samples are from the untransformed ones.

        Parameters
        ----------
        outputs : Tensor of shape (n_rows, n_content + n_transformation)
            The network's outputs for some view of each sample.
        rows : ndarray of shape (n_rows,)
            Those samples' positions.

        Returns
        -------
        dict of str to Tensor
            The weighted mean squared error, under the name "reconstruction".
        """
        error = mse_loss(self.reconstruct(outputs), self.scaled_inputs(rows))
        return {"reconstruction": self.feed.reconstruction * error}


class Decoupling(Dtae):
    """Feature Decoupling: DTAE, plus a linear head that names the view from a separate part.

    Parameters
    ----------
    encoder : SmallEncoder
        The network, whose output must have a transformation part for the head to read.
    feed : Feed
        The samples in their views, and how the two losses are weighted and applied.
    """

    def __init__(self, encoder: SmallEncoder, feed: Feed) -> None:
        super().__init__(encoder, feed)
        self.head = nn.Linear(encoder.spec.transformation, feed.views.count)

    def forward(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        rows, views = self.draw_batch(rng)
        outputs = self.encode_rows(rows, views)
        losses = self.reconstruction_loss(outputs, rows)
        if self.feed.in_turn:
            yield losses
            # The weights have been updated since, so the batch is encoded again.
            losses = {}
            outputs = self.encode_rows(rows, views)
        logits = self.head(outputs[:, self.encoder.spec.content :])
        yield losses | {"transformation": cross_entropy(logits, to_device(logits.device, views))}


class RotNet(Task):
    """RotNet's task, in which a linear head names the view from the network's whole output.

    Parameters
    ----------
    encoder : SmallEncoder
        The network, whose output has only a content part.
    feed : Feed
        The samples in their views, and the size of a batch.
    """

    def __init__(self, encoder: SmallEncoder, feed: Feed) -> None:
        super().__init__(encoder, feed)
        self.head = nn.Linear(encoder.spec.content, feed.views.count)

    def forward(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        rows, views = self.draw_batch(rng)
        logits = self.head(self.encode_rows(rows, views))
        yield {"transformation": cross_entropy(logits, to_device(logits.device, views))}


class BarlowTwins(Task):
    """The task of Barlow Twins, in which two views of a sample should give the same features.

    It draws half a batch of samples, so that a step costs as much as one of the other tasks.
    """

    def forward(self, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        half = max(2, self.feed.batch // 2)
        rows, views = self.draw_batch(rng)
        rows = rows[:half]
        first = views[:half]
        count = self.feed.views.count
        # The second view of a sample is always another one than its first.
        second = (first + rng.integers(1, count, size=len(rows))) % count
        outputs = self.encode_rows(np.tile(rows, 2), np.concatenate([first, second]))
        yield {"redundancy": barlow_loss(*outputs.chunk(2))}


PRETEXTS: dict[str, type[Task]] = {
    "fd": Decoupling,
    "dtae": Dtae,
    "rotnet": RotNet,
    "barlow": BarlowTwins,
}
