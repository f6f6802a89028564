"""Choosing the training patches that a bank rests on, once for all the folds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.samples.outputs import PATCHES
from openset.samples.patch_store import Rounded
from openset.samples.table import Samples
from openset.scorers.general.mahalanobis import Whitening
from openset.scorers.numerics.neighbours import Neighbours
from openset.scorers.patches.coreset import numbered_coreset
from openset.scorers.patches.patch_bank import PatchBank, mean_patches

_DRAWN = 8192  # patches that the whitening rests on
_SHRINKAGE = 0.1
_LEAST_A_CLASS = 512
_SPACED_BY, _NEIGHBOURS_KEPT = 5, 16


@dataclass(frozen=True)
class Draw:
    """Centred patches, drawn evenly from the pictures."""

    patches: Floats
    owners: Ints  # the row of each one's picture
    cells: Ints

    @classmethod
    def of(cls, samples: Samples) -> Self:
        """Each picture gives the first in an order of its own, so a model can keep just those."""
        share, parts = -(-_DRAWN // len(samples)), []
        for row, patches in enumerate(centred(samples)):
            order = np.random.default_rng(abs(int(samples.digests[row]))).permutation(len(patches))
            cells = order[~np.isnan(patches[order, 0])][:share]
            parts.append((patches[cells], np.full(len(cells), row), cells))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Coreset:
    """The rows of a bank, where each came from, and its nearest rows in other groups."""

    rows: Rounded
    labels: Ints
    owners: Ints
    cells: Ints
    neighbours: Ints  # the nearest first
    distances: Floats

    @classmethod
    def of(cls, samples: Samples, drawn: Floats, size: int, rng: np.random.Generator) -> Self:
        matrix, grid = whitening_of(drawn), samples.outputs[PATCHES].store[0]
        each = max(size // samples.class_count, min(size, _LEAST_A_CLASS))
        count, parts = grid.size // grid.shape[-1], []
        for label in range(samples.class_count):
            own = np.flatnonzero(samples.labels == label)
            patches, numbers = numbered_coreset(centred(samples[own]), each, rng, matrix)
            parts.append((patches, own[numbers // count], numbers % count))
        patches, owners, cells = map(np.concatenate, zip(*parts, strict=True))
        rows = Rounded.of(patches)
        nearest = _nearest(rows.values @ matrix, samples.groups[owners])
        return cls(rows, samples.labels[owners], owners, cells, *nearest)

    def bank(self, drawn: Floats, pictures: Mask) -> PatchBank:
        """Make the bank of only these pictures, given the patches that were drawn from them."""
        kept = pictures[self.owners]
        kept |= ~np.isin(self.labels, self.labels[kept])  # or a class would have none
        usable = kept[self.neighbours] & np.isfinite(self.distances)
        usable &= usable.cumsum(axis=1) <= _SPACED_BY
        counts, sums = usable.sum(axis=1), np.where(usable, self.distances, 0).sum(axis=1)
        usual = sums.sum() / max(1, counts.sum()) or 1
        # The patches of a flat ground are all equal, and must not make any other infinitely far.
        spacing = np.where(counts, sums / counts.clip(1), usual).clip(0.1 * usual)
        rows = Rounded(self.rows.levels[kept], self.rows.steps[kept])
        return PatchBank(whitening_of(drawn), rows, self.labels[kept], spacing[kept].astype("f4"))


def centred(samples: Samples) -> Iterator[Floats]:
    """Give each picture's patches as rows, less their mean."""
    means: Iterable[Floats] = mean_patches(samples.embeddings).astype(np.float32)
    for grid, mean in zip(samples.outputs[PATCHES], means, strict=True):
        yield grid.reshape(-1, len(mean)) - mean


def whitening_of(patches: Floats) -> Floats:
    whitening = Whitening.fit(patches.astype(np.float64), len(patches) - 1, _SHRINKAGE)
    return whitening(np.eye(patches.shape[1])).astype(np.float32)


def _nearest(rows: Floats, groups: Ints) -> tuple[Ints, Floats]:
    """Find each row's neighbours in other groups, or else in the only one."""
    groups = groups if np.ptp(groups) else np.arange(len(rows))
    count, parts = min(_NEIGHBOURS_KEPT, len(rows)), []
    for block, squared in Neighbours(rows, np.float32, centred=True).squared_distances(rows):
        squared[groups[block, None] == groups] = np.inf
        places = np.argpartition(squared, count - 1)[:, :count]
        order = np.argsort(least := np.take_along_axis(squared, places, 1))
        parts.append([np.take_along_axis(each, order, 1) for each in (places, np.sqrt(least))])
    places, distances = map(np.concatenate, zip(*parts, strict=True))
    return places, distances
