"""Training rows on a device, and the views that are made of them there."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from openset.base.arrays import Array, Ints

_MOST_BYTES_ON_A_GPU = 2**31


class Views(Protocol):
    """Several ways to see each sample. View 0 is the sample itself."""

    count: int
    samples: int

    def take(self, rows: Ints, views: Ints) -> Tensor: ...


class Stored:
    """Views that were worked out beforehand, as (views, samples, width).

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
    """Views that only move a sample's cells about, and so are made as they are needed.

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


def on(device: str | torch.device, array: Array) -> Tensor:
    """From pinned memory, a copy to CUDA does not wait for the steps that are under way."""
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    if torch.device(device).type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def draw(rng: np.random.Generator, count: int, size: int) -> Ints:
    """``size`` different numbers under ``count``, or all of them."""
    return rng.choice(count, min(count, size), replace=False)
