"""The few patches of each picture that a model keeps, so that it can be fitted again."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from openset.base.arrays import Array, Floats, Ints, Mask


@dataclass(frozen=True)
class Rounded:
    """Rows in 8-bit integers, with a step for each row."""

    levels: Array
    steps: Floats

    def __post_init__(self) -> None:
        if self.levels.ndim != 2 or self.steps.shape != self.levels.shape[:1]:
            raise ValueError("its patches and their steps do not agree")

    @classmethod
    def of(cls, rows: Floats) -> Self:
        steps = np.abs(rows).max(axis=1, initial=1e-30) / 127
        return cls(np.rint(rows / steps[:, None]).astype(np.int8), steps.astype(np.float32))

    @property
    def values(self) -> Floats:
        return self.levels * self.steps[:, None]


@dataclass(frozen=True)
class PatchStore:
    """It gives each picture's grid of patches, with NaN for those that were not kept."""

    kept: Mask  # (pictures, rows, columns)
    centres: Floats  # (pictures, width)
    offsets: Rounded  # of the kept patches from their picture's centre, in order

    def __post_init__(self) -> None:
        pictures, width = self.centres.shape
        sound = self.kept.dtype == bool and self.kept.shape[:-2] == (pictures,)
        if not sound or self.offsets.levels.shape != (self.kept.sum(), width):
            raise ValueError("its patches and their places do not agree")

    @classmethod
    def of(cls, grids: Iterable[Array], centres: Floats, wanted: Iterable[Mask] = ()) -> Self:
        """Keep the ``wanted`` cells of each grid, or else all that it has."""
        masks, parts, wanted = [], [], iter(wanted)
        for grid, centre in zip(grids, centres.astype(np.float32), strict=True):
            masks.append(next(wanted, True) & ~np.isnan(grid[..., 0]))
            parts.append(Rounded.of(grid[masks[-1]] - centre))
        levels, steps = ([getattr(part, name) for part in parts] for name in ("levels", "steps"))
        offsets = Rounded(np.concatenate(levels), np.concatenate(steps))
        return cls(np.array(masks), centres.astype(np.float32), offsets)

    def __len__(self) -> int:
        return len(self.kept)

    def __getitem__(self, place: int) -> Floats:
        centre, own = self.centres[place], slice(*self._starts[place : place + 2])
        grid = np.full((*self.kept.shape[1:], len(centre)), np.nan, np.float32)
        grid[self.kept[place]] = centre + self.offsets.levels[own] * self.offsets.steps[own, None]
        return grid

    @cached_property
    def _starts(self) -> Ints:
        return np.append(0, np.cumsum(self.kept.sum(axis=(1, 2))))
