"""The few patches of each picture that a model keeps, so that it can be fitted again."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from openset.base.arrays import Array, Floats, Ints, Mask


@dataclass(frozen=True)
class QuantisedRows:
    """Rows of numbers that are quantised to 8-bit integers, to save space.

    Attributes
    ----------
    levels : ndarray of int8 of shape (n_rows, width)
        Each number as a multiple of its row's step.
    steps : ndarray of shape (n_rows,)
        The value of one level in each row.
    """

    levels: Array
    steps: Floats

    def __post_init__(self) -> None:
        if self.levels.ndim != 2 or self.steps.shape != self.levels.shape[:1]:
            raise ValueError("its patches and their steps do not agree")

    @classmethod
    def of(cls, rows: Floats) -> Self:
        """Quantise rows, so that the largest magnitude in each becomes level 127.

        Parameters
        ----------
        rows : ndarray of shape (n_rows, width)
            The exact numbers.

        Returns
        -------
        QuantisedRows
            The nearest levels, and their steps.
        """
        # ``initial`` keeps a row of zeros from being divided by zero.
        steps = np.abs(rows).max(axis=1, initial=1e-30) / 127
        return cls(np.rint(rows / steps[:, None]).astype(np.int8), steps.astype(np.float32))

    @property
    def values(self) -> Floats:
        """The numbers that the levels stand for, of shape (n_rows, width)."""
        return self.levels * self.steps[:, None]


@dataclass(frozen=True)
class PatchStore:
    """Some of the patches of each picture, in compact form.

    Indexing gives one picture's whole grid, with NaN for the patches that were not kept. So this
    can be the store of an ``Output``.

    Attributes
    ----------
    kept : ndarray of bool of shape (n_pictures, n_rows, n_columns)
        Which cells of each picture's grid are stored.
    centres : ndarray of shape (n_pictures, width)
        The point from which each picture's patches are measured.
    offsets : QuantisedRows
        Each kept patch minus its picture's centre, picture by picture and row by row.
    """

    kept: Mask
    centres: Floats
    offsets: QuantisedRows

    def __post_init__(self) -> None:
        pictures, width = self.centres.shape
        is_valid_mask = self.kept.dtype == bool and self.kept.shape[:-2] == (pictures,)
        if not is_valid_mask or self.offsets.levels.shape != (self.kept.sum(), width):
            raise ValueError("its patches and their places do not agree")

    @classmethod
    def of(cls, grids: Iterable[Array], centres: Floats, wanted: Iterable[Mask] = ()) -> Self:
        """Store the wanted patches of each picture.

        Parameters
        ----------
        grids : iterable of ndarray of shape (n_rows, n_columns, width)
            Each picture's patches. Those that are NaN are never kept.
        centres : ndarray of shape (n_pictures, width)
            A point near each picture's patches, such as their mean.
        wanted : iterable of ndarray of bool of shape (n_rows, n_columns), optional
            The cells to keep of each grid. By default, all are kept.

        Returns
        -------
        PatchStore
            The kept patches, quantised to 8 bits.
        """
        masks = []
        parts = []
        wanted_cells = iter(wanted)
        for grid, centre in zip(grids, centres.astype(np.float32), strict=True):
            kept = next(wanted_cells, True) & ~np.isnan(grid[..., 0])
            masks.append(kept)
            parts.append(QuantisedRows.of(grid[kept] - centre))
        levels = np.concatenate([part.levels for part in parts])
        steps = np.concatenate([part.steps for part in parts])
        return cls(np.array(masks), centres.astype(np.float32), QuantisedRows(levels, steps))

    def __len__(self) -> int:
        return len(self.kept)

    def __getitem__(self, place: int) -> Floats:
        centre = self.centres[place]
        rows = slice(*self._starts[place : place + 2])
        grid = np.full((*self.kept.shape[1:], len(centre)), np.nan, np.float32)
        grid[self.kept[place]] = centre + self.offsets.levels[rows] * self.offsets.steps[rows, None]
        return grid

    @cached_property
    def _starts(self) -> Ints:
        """The row of ``offsets`` at which each picture starts, and then the end of the last."""
        return np.append(0, np.cumsum(self.kept.sum(axis=(1, 2))))
