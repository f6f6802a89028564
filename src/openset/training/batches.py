"""Holding training samples on a device, and taking batches of them in several views.

A view is a changed form of a sample, such as the picture turned by a quarter.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from openset.base.arrays import Array, Ints
from openset.base.rows import stacked
from openset.encoders.encoder import Encoder
from openset.encoders.encoding import embeddings_in_view
from openset.executors.executor import Executor
from openset.samples.table import Samples

# Larger training data is not copied to a GPU whole, but one batch at a time.
_MOST_BYTES_ON_A_GPU = 2**31


class Views(Protocol):
    """Training samples, each of which can be taken in several views. View 0 is the sample itself.

    Attributes
    ----------
    count : int
        The number of views.
    samples : int
        The number of samples.
    """

    count: int
    samples: int

    def take(self, rows: Ints, views: Ints) -> Tensor:
        """Take a batch.

        Parameters
        ----------
        rows : ndarray of shape (batch_size,)
            The numbers of the samples.
        views : ndarray of shape (batch_size,)
            The number of the view to take of each of them.

        Returns
        -------
        Tensor of shape (batch_size, n_inputs)
            The flattened samples, on the training device.
        """


class StoredViews:
    """Views that were computed beforehand.

    They are copied to a GPU once if they are small enough. Otherwise they stay where they are,
    which may be a file, and each batch is copied.

    Parameters
    ----------
    stack : ndarray of shape (n_views, n_samples, ...)
        Every sample in every view.
    device : str
        The device that batches are wanted on.

    Examples
    --------
    >>> stack = np.array([[[1.0], [2.0]], [[-1.0], [-2.0]]])
    >>> StoredViews(stack, "cpu").take(rows=np.array([0, 1]), views=np.array([0, 1])).tolist()
    [[1.0], [-2.0]]
    """

    def __init__(self, stack: Array, device: str) -> None:
        self.count, self.samples = stack.shape[:2]
        self._device = device
        self._rows = stack.reshape(self.count * self.samples, -1)
        fits_on_gpu = device != "cpu" and stack.nbytes <= _MOST_BYTES_ON_A_GPU
        self._rows_on_gpu = torch.tensor(self._rows, device=device) if fits_on_gpu else None

    def take(self, rows: Ints, views: Ints) -> Tensor:
        """Look up a batch.

        Parameters
        ----------
        rows : ndarray of shape (batch_size,)
            The numbers of the samples.
        views : ndarray of shape (batch_size,)
            The number of the view to take of each of them.

        Returns
        -------
        Tensor of shape (batch_size, n_inputs)
            The flattened samples on the device, in the type that they are stored in.
        """
        places = views * self.samples + rows
        if self._rows_on_gpu is None:
            return to_device(self._device, self._rows[places])
        return self._rows_on_gpu[to_device(self._device, places)]


class PermutedViews:
    """Views that only rearrange a sample's cells, as a turn does, and so are made when needed.

    Parameters
    ----------
    cells : ndarray of shape (n_samples, n_cells * n_colours)
        The flattened samples, with the colours of each cell side by side.
    orders : ndarray of shape (n_views, n_cells)
        For each view, the cell of the sample that goes to each place. The first must change
        nothing.
    device : str
        The device that batches are made on.
    """

    def __init__(self, cells: Array, orders: Ints, device: str) -> None:
        self.count = len(orders)
        self.samples = len(cells)
        colours = cells.shape[1] // orders.shape[1]
        # Expand each order of cells into an order of single values, keeping a cell's colours
        # together.
        value_orders = orders[..., None] * colours + np.arange(colours)
        self._device = device
        self._plain = StoredViews(cells[None], device)
        self._orders = to_device(device, value_orders.reshape(self.count, -1))

    def take(self, rows: Ints, views: Ints) -> Tensor:
        """Make a batch, by rearranging the cells of each sample on the device.

        Parameters
        ----------
        rows : ndarray of shape (batch_size,)
            The numbers of the samples.
        views : ndarray of shape (batch_size,)
            The number of the view to make of each of them.

        Returns
        -------
        Tensor of shape (batch_size, n_cells * n_colours)
            The rearranged samples, in the type that they are stored in.
        """
        plain = self._plain.take(rows, np.zeros_like(rows))
        return (
            plain.gather(1, self._orders[to_device(self._device, views)]) if views.any() else plain
        )


def encoded_views(
    samples: Samples, encoder: Encoder, views: Sequence[str], executor: Executor
) -> StoredViews:
    """Encode each sample in several views, for a tail to train on.

    Parameters
    ----------
    samples : Samples
        The training samples, with the embeddings that ``encoder`` gave them.
    encoder : Encoder
        The encoder that comes before the tail.
    views : sequence of str
        The names of the views. The first must be the plain one, which is taken from the table.
    executor : Executor
        It runs the encoding, and gives the device to train on.

    Returns
    -------
    StoredViews
        The embeddings of every sample in every view.

    Raises
    ------
    OpensetError
        If a file can no longer be read.
    """

    def rows() -> Iterator[Array]:
        """Yield every sample's embedding in the first view, then in the next, and so on."""
        yield from samples.embeddings
        for view in views[1:]:
            yield from embeddings_in_view(samples, encoder, view, executor)

    stack = stacked(rows()) if len(views) > 1 else samples.embeddings
    return StoredViews(stack.reshape(len(views), len(samples), -1), executor.device)


def to_device(device: str | torch.device, array: Array) -> Tensor:
    """Turn an array into a tensor on a device.

    For CUDA the copy goes through pinned memory, so that it need not wait for the steps under way.

    Parameters
    ----------
    device : str or torch.device
        Where the tensor is wanted.
    array : ndarray
        The values, which may be read-only or lie in a file.

    Returns
    -------
    Tensor
        The same shape and type. On the CPU it may share the array's memory.
    """
    # PyTorch wants writable memory, so an array that is read-only or not contiguous is copied.
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    if torch.device(device).type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def draw_distinct(rng: np.random.Generator, count: int, size: int) -> Ints:
    """Draw the numbers of a batch's samples, without replacement.

    Parameters
    ----------
    rng : numpy.random.Generator
        The generator of the training step.
    count : int
        The number of samples to draw from.
    size : int
        The number to draw. If there are fewer samples, all are drawn.

    Returns
    -------
    ndarray of shape (min(count, size),)
        Distinct numbers under ``count``, in random order.
    """
    return rng.choice(count, min(count, size), replace=False)
