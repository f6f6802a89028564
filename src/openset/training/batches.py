"""Training rows on a device, and the views that are made of them there."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from openset.base.arrays import Array, Ints
from openset.base.rows import stacked
from openset.encoders.encoder import Encoder, embeddings_in_view
from openset.executors.executor import Executor
from openset.samples.table import Samples

_MOST_BYTES_ON_A_GPU = 2**31


class Views(Protocol):
    """These are several ways to see each sample. View 0 is the sample itself."""

    count: int
    samples: int

    def take(self, rows: Ints, views: Ints) -> Tensor: ...


class Stored:
    """These views were worked out beforehand, as (views, samples, width).

    Unless they go to a GPU they stay where they are, which may be a file.
    """

    def __init__(self, stack: Array, device: str) -> None:
        self.count, self.samples = stack.shape[:2]
        self._device, self._rows = device, stack.reshape(self.count * self.samples, -1)
        moved = device != "cpu" and stack.nbytes <= _MOST_BYTES_ON_A_GPU
        self._moved = torch.tensor(self._rows, device=device) if moved else None

    def take(self, rows: Ints, views: Ints) -> Tensor:
        places = views * self.samples + rows
        if self._moved is None:
            return on(self._device, self._rows[places])
        return self._moved[on(self._device, places)]


class Permuted:
    """These views only move a sample's cells about, and so are made as they are needed.

    ``cells`` is (samples, cells x colours), and ``orders`` lists the cells for each view.
    """

    def __init__(self, cells: Array, orders: Ints, device: str) -> None:
        self.count, self.samples = len(orders), len(cells)
        colours = cells.shape[1] // orders.shape[1]
        spread = orders[..., None] * colours + np.arange(colours)
        self._device, self._plain = device, Stored(cells[None], device)
        self._orders = on(device, spread.reshape(self.count, -1))

    def take(self, rows: Ints, views: Ints) -> Tensor:
        plain = self._plain.take(rows, np.zeros_like(rows))
        return plain.gather(1, self._orders[on(self._device, views)]) if views.any() else plain


def encoded_views(
    samples: Samples, encoder: Encoder, views: Sequence[str], executor: Executor
) -> Stored:
    """Encode each sample in these views. The first is the plain one, which the table holds."""

    def rows() -> Iterator[Array]:
        yield from samples.embeddings
        for view in views[1:]:
            yield from embeddings_in_view(samples, encoder, view, executor)

    stack = stacked(rows()) if views[1:] else samples.embeddings
    return Stored(stack.reshape(len(views), len(samples), -1), executor.device)


def on(device: str | torch.device, array: Array) -> Tensor:
    """Copy an array to a device. Pinned memory keeps CUDA from waiting for steps under way."""
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    if torch.device(device).type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def draw(rng: np.random.Generator, count: int, size: int) -> Ints:
    """Draw ``size`` different numbers under ``count``, or all of them."""
    return rng.choice(count, min(count, size), replace=False)
