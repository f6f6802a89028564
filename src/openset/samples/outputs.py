"""A column of the sample table that holds an array for each sample."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from openset.base import rows as storage
from openset.base.arrays import Array, Ints

EMBEDDING = "embedding"  # the output that every encoder gives, and that a model keeps
PATCHES = "patches"  # rows x columns x width; the embedding then ends in their mean
SUMMARIES = "summaries"  # summaries x width: statistics of the patches at earlier blocks
TUNED = "tuned"  # vectors x width: what the tuned copy of a backbone's last blocks gives
VIEWS = "views"  # views x width: the embeddings of the mirror image, then of changed pictures
# The embedding and the patches of a turned or relit copy. A row with no copy has zeros and NaN.
CHANGED = "changed"
CHANGED_PATCHES = "changed_patches"
LOGITS = "logits"  # of a classifier that is guarded, in the order of its own outputs
LAST_FEATURES = "last_features"  # what that classifier's last layer takes, at unit length
# The embeddings that each grid of patches belongs to. A model keeps only some cells of a grid.
GRIDS = {PATCHES: EMBEDDING, CHANGED_PATCHES: CHANGED}
# These are small enough for a model to keep whole, for each of its examples.
KEPT_WHOLE = (SUMMARIES, TUNED, VIEWS, CHANGED, LOGITS, LAST_FEATURES)


class Store(Protocol):
    """It gives rows of one shape, one at a time."""

    def __len__(self) -> int: ...

    def __getitem__(self, place: int, /) -> Array: ...


@dataclass(frozen=True)
class _Chained:
    first: Store
    second: Store

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def __getitem__(self, place: int) -> Array:
        count = len(self.first)
        return self.first[place] if place < count else self.second[place - count]


@dataclass(frozen=True, eq=False)
class Output:
    """One of an encoder's outputs. Selecting rows copies none until ``array`` is asked for."""

    store: Array | Store
    places: Ints

    @classmethod
    def of(cls, store: Array | Store) -> Self:
        return cls(store, np.arange(len(store)))

    def __getitem__(self, rows: Ints) -> "Output":
        return Output(self.store, self.places[rows])

    def joined(self, other: "Output") -> "Output":
        if other.store is self.store:
            return Output(self.store, np.append(self.places, other.places))
        if isinstance(self.store, np.ndarray) and isinstance(other.store, np.ndarray):
            return Output.of(np.concatenate([self.array, other.array]))
        places = np.append(self.places, len(self.store) + other.places)
        return Output(_Chained(self.store, other.store), places)

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Array]:
        return map(self.store.__getitem__, self.places)

    @property
    def row_bytes(self) -> int:
        return int(self.store[0].nbytes)

    @cached_property
    def array(self) -> Array:
        if isinstance(self.store, np.ndarray):
            if len(self) == len(self.store) and (np.diff(self.places) == 1).all():
                return self.store
            if len(self) * self.row_bytes <= storage.MOST_BYTES_IN_MEMORY:
                return np.ascontiguousarray(self.store[self.places])
        return storage.stacked(self)
