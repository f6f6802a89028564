"""The columns of the sample table that hold an array for each sample, such as its embedding."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from openset.base import rows as storage
from openset.base.arrays import Array, Ints

# The names of the outputs follow. Each shape is that of one sample's array.
# The output that every encoder gives, and that a model keeps.
EMBEDDING = "embedding"
# A picture's grid of patch embeddings, (n_rows, n_columns, width). Where there is such a grid, the
# last numbers of the embedding are the mean of its patches.
PATCHES = "patches"
# Statistics of the patches at earlier blocks of the backbone, (n_summaries, width).
SUMMARIES = "summaries"
# What the tuned copy of a backbone's last blocks gives, (n_vectors, width).
TUNED = "tuned"
# The embeddings of the mirror image and then of other changed pictures, (n_views, width).
VIEWS = "views"
# The embedding and the patches of a turned, brighter or dimmer copy of the picture. A row that has
# no copy holds zeros in the first, and NaN in the second.
CHANGED = "changed"
CHANGED_PATCHES = "changed_patches"
LOGITS = "logits"  # a guarded classifier's logits, in the order of that classifier's outputs
LAST_FEATURES = "last_features"  # the input of that classifier's last layer, at unit length
# The outputs that are grids of patches, each with the output that holds the same pictures'
# embeddings. A model keeps only some cells of a grid.
GRIDS = {PATCHES: EMBEDDING, CHANGED_PATCHES: CHANGED}
# These outputs are small enough for a model to keep whole, for each of its examples.
KEPT_WHOLE = (SUMMARIES, TUNED, VIEWS, CHANGED, LOGITS, LAST_FEATURES)


class Store(Protocol):
    """Anything that gives arrays of one shape by their number, such as rows in a file on disk."""

    def __len__(self) -> int: ...

    def __getitem__(self, place: int, /) -> Array: ...


@dataclass(frozen=True)
class _ChainedStores:
    """Two stores that are read as one, without being copied."""

    first: Store
    second: Store

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def __getitem__(self, place: int) -> Array:
        count = len(self.first)
        return self.first[place] if place < count else self.second[place - count]


@dataclass(frozen=True, eq=False)
class Output:
    """One of an encoder's outputs, for all the rows of a sample table.

    Selecting rows copies no data until ``array`` is read. Iterating gives one row at a time, so an
    output need not fit in memory.

    Attributes
    ----------
    store : ndarray or Store
        The data, which may hold more rows than the table has.
    places : ndarray of shape (n_samples,)
        The index into ``store`` of each of the table's rows.
    """

    store: Array | Store
    places: Ints

    @classmethod
    def of(cls, store: Array | Store) -> Self:
        """Wrap all the rows of a store.

        Parameters
        ----------
        store : ndarray or Store
            One array for each sample. It is not copied.

        Returns
        -------
        Output
            The store's rows, in their own order.
        """
        return cls(store, np.arange(len(store)))

    def __getitem__(self, rows: Ints) -> "Output":
        return Output(self.store, self.places[rows])

    def joined(self, other: "Output") -> "Output":
        """Append the rows of another output.

        Parameters
        ----------
        other : Output
            The rows to put last, which must have the same shape as these.

        Returns
        -------
        Output
            The rows of both. Data is copied only if the two stores are different arrays.
        """
        if other.store is self.store:
            return Output(self.store, np.append(self.places, other.places))
        if isinstance(self.store, np.ndarray) and isinstance(other.store, np.ndarray):
            return Output.of(np.concatenate([self.array, other.array]))
        places = np.append(self.places, len(self.store) + other.places)
        return Output(_ChainedStores(self.store, other.store), places)

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Array]:
        return map(self.store.__getitem__, self.places)

    @property
    def row_bytes(self) -> int:
        """The size of one sample's array, in bytes."""
        return int(self.store[0].nbytes)

    @cached_property
    def array(self) -> Array:
        """All the rows in one array, which is kept on disk if it is too large for memory."""
        if isinstance(self.store, np.ndarray):
            if len(self) == len(self.store) and (np.diff(self.places) == 1).all():
                return self.store
            if len(self) * self.row_bytes <= storage.MOST_BYTES_IN_MEMORY:
                return np.ascontiguousarray(self.store[self.places])
        return storage.stacked(self)
