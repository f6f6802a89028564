"""Choosing the training patches that a memory bank and its whitening are made from.

The choice is slow, so it is made once for all the cross-fitting folds. Each chosen patch is noted
with its picture, and a fold's bank is made by dropping the patches of that fold's pictures.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.samples.outputs import PATCHES
from openset.samples.patch_store import QuantisedRows
from openset.samples.table import Samples
from openset.scorers.general.mahalanobis import Whitening
from openset.scorers.numerics.neighbours import Neighbours
from openset.scorers.patches.coreset import numbered_coreset
from openset.scorers.patches.patch_bank import PatchBank, mean_patches

# About so many patches are drawn to fit the whitening on.
_DRAWN = 8192
# The shrinkage of the covariance that the whitening undoes.
_SHRINKAGE = 0.1
# Each class gets so many patches in the bank, even if the bank is then larger than was asked.
_LEAST_A_CLASS = 512
# A patch's spacing is its mean distance to so many neighbours.
_SPACED_BY = 5
# More neighbours than that are noted, so that enough remain when a fold's pictures are left out.
_NEIGHBOURS_KEPT = 16
# No spacing is less than this share of the mean one.
_LEAST_SPACING = 0.1


@dataclass(frozen=True)
class DrawnPatches:
    """A random draw of centred patches, as many from each picture, to fit a whitening on.

    Attributes
    ----------
    patches : ndarray of shape (n_drawn, width)
        The patches, each less its picture's mean patch.
    owners : ndarray of shape (n_drawn,)
        The row of each patch's picture in the sample table.
    cells : ndarray of shape (n_drawn,)
        Each patch's position in its picture's flattened grid.
    """

    patches: Floats
    owners: Ints
    cells: Ints

    @classmethod
    def of(cls, samples: Samples) -> Self:
        """Draw about 8,192 patches in all, or every patch if there are fewer.

        Each picture's patches are taken in a random order that follows from its digest. So a later
        fit asks for the same patches first, and a model needs to keep only those.

        Parameters
        ----------
        samples : Samples
            The pictures, with their embeddings and patches. Patches that are NaN are passed over.

        Returns
        -------
        DrawnPatches
            The drawn patches, in the order of their pictures.
        """
        per_picture = math.ceil(_DRAWN / len(samples))
        drawn = []
        owners = []
        drawn_cells = []
        for row, patches in enumerate(centred_patches(samples)):
            order = np.random.default_rng(abs(int(samples.digests[row]))).permutation(len(patches))
            is_kept = ~np.isnan(patches[order, 0])
            cells = order[is_kept][:per_picture]
            drawn.append(patches[cells])
            owners.append(np.full(len(cells), row))
            drawn_cells.append(cells)
        return cls(np.concatenate(drawn), np.concatenate(owners), np.concatenate(drawn_cells))


@dataclass(frozen=True)
class Coreset:
    """The patches that were chosen for a bank, with where each came from and its neighbours.

    Attributes
    ----------
    rows : QuantisedRows
        The centred patches in 8 bits, in order of class.
    labels : ndarray of shape (n_bank,)
        The number of each patch's class.
    owners : ndarray of shape (n_bank,)
        The row of each patch's picture in the sample table.
    cells : ndarray of shape (n_bank,)
        Each patch's position in its picture's flattened grid.
    neighbours : ndarray of shape (n_bank, n_neighbours)
        The numbers of each patch's nearest patches from other groups of pictures, the nearest
        first.
    distances : ndarray of shape (n_bank, n_neighbours)
        The distances to those after whitening. They are infinite where too few such patches exist.
    """

    rows: QuantisedRows
    labels: Ints
    owners: Ints
    cells: Ints
    neighbours: Ints
    distances: Floats

    @classmethod
    def of(cls, samples: Samples, drawn: Floats, size: int, rng: np.random.Generator) -> Self:
        """Choose a coreset of each class's patches.

        Parameters
        ----------
        samples : Samples
            The good pictures, with their embeddings and patches.
        drawn : ndarray of shape (n_drawn, width)
            A random sample of their centred patches. The whitening is estimated from it, and all
            patches are whitened before they are compared.
        size : int
            The number of patches to choose, shared equally among the classes. Each class still
            gets at least 512, or ``size`` if that is less, so many classes make a larger coreset.
        rng : numpy.random.Generator
            The source of the random projection in which the choice is made.

        Returns
        -------
        Coreset
            The chosen patches of all the classes.
        """
        whitening = whitening_of(drawn)
        grid = samples.outputs[PATCHES].store[0]
        cell_count = grid.size // grid.shape[-1]
        per_class = max(size // samples.class_count, min(size, _LEAST_A_CLASS))
        chosen = []
        owners_by_class = []
        cells = []
        for label in range(samples.class_count):
            members = np.flatnonzero(samples.labels == label)
            patches, numbers = numbered_coreset(
                centred_patches(samples[members]), per_class, rng, whitening
            )
            chosen.append(patches)
            owners_by_class.append(members[numbers // cell_count])
            cells.append(numbers % cell_count)
        rows = QuantisedRows.of(np.concatenate(chosen))
        owners = np.concatenate(owners_by_class)
        distances, neighbours = _nearest_in_other_groups(
            rows.values @ whitening, samples.groups[owners]
        )
        return cls(
            rows, samples.labels[owners], owners, np.concatenate(cells), neighbours, distances
        )

    def bank(self, drawn: Floats, pictures: Mask) -> PatchBank:
        """Make a memory bank from the patches of only some of the pictures.

        Parameters
        ----------
        drawn : ndarray of shape (n_drawn, width)
            The centred patches that were drawn from those pictures, to fit the whitening on.
        pictures : ndarray of bool of shape (n_pictures,)
            True for each row of the sample table whose patches may be used.

        Returns
        -------
        PatchBank
            The bank, with each patch's spacing among those that remain.
        """
        kept = pictures[self.owners]
        # A class that would be left with no patches keeps them all.
        kept |= ~np.isin(self.labels, self.labels[kept])
        spacing = self._spacing(kept)[kept].astype(np.float32)
        rows = QuantisedRows(self.rows.levels[kept], self.rows.steps[kept])
        return PatchBank(whitening_of(drawn), rows, self.labels[kept], spacing)

    def _spacing(self, kept: Mask) -> Floats:
        """Measure each patch's mean distance to its nearest neighbours among the kept patches."""
        usable = kept[self.neighbours] & np.isfinite(self.distances)
        usable &= usable.cumsum(axis=1) <= _SPACED_BY
        counts = usable.sum(axis=1)
        sums = np.where(usable, self.distances, 0).sum(axis=1)
        usual = sums.sum() / max(1, counts.sum()) or 1
        spacing: Floats = np.where(counts, sums / counts.clip(1), usual)
        # The patches of a plain background are all equal, and must not make any other infinitely
        # far.
        return spacing.clip(_LEAST_SPACING * usual)


def centred_patches(samples: Samples) -> Iterator[Floats]:
    """Go through the pictures' patches, one picture at a time so that memory stays bounded.

    Parameters
    ----------
    samples : Samples
        The pictures, with their embeddings and patches.

    Yields
    ------
    ndarray of shape (n_cells, width)
        One picture's patches as rows, less its mean patch.
    """
    means: Iterable[Floats] = mean_patches(samples.embeddings).astype(np.float32)
    for grid, mean in zip(samples.outputs[PATCHES], means, strict=True):
        yield grid.reshape(-1, len(mean)) - mean


def whitening_of(patches: Floats) -> Floats:
    """Fit the whitening that makes the ways in which normal patches vary count for less.

    Parameters
    ----------
    patches : ndarray of shape (n_patches, width)
        Centred patches of good pictures.

    Returns
    -------
    ndarray of shape (width, width)
        The float32 matrix to multiply centred patches by.
    """
    whitening = Whitening.fit(patches.astype(np.float64), len(patches) - 1, _SHRINKAGE)
    return whitening(np.eye(patches.shape[1])).astype(np.float32)


def _nearest_in_other_groups(rows: Floats, groups: Ints) -> tuple[Floats, Ints]:
    """Find the distances to each row's neighbours in other groups, and those neighbours' numbers.

    The nearest comes first. If all the rows are one group, any other row may be a neighbour.
    """
    if not np.ptp(groups):
        groups = np.arange(len(rows))
    count = min(_NEIGHBOURS_KEPT, len(rows))
    distances = []
    neighbours = []
    for block, squared in Neighbours(rows, np.float32, centred=True).squared_distances(rows):
        squared[groups[block, None] == groups] = np.inf
        nearest = np.argpartition(squared, count - 1)[:, :count]
        nearest_squared = np.take_along_axis(squared, nearest, 1)
        order = np.argsort(nearest_squared)
        distances.append(np.take_along_axis(np.sqrt(nearest_squared), order, 1))
        neighbours.append(np.take_along_axis(nearest, order, 1))
    return np.concatenate(distances), np.concatenate(neighbours)
