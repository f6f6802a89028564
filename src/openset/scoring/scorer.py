"""What every scorer is: fitted on labelled features, stored as arrays, scored in NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeVar, get_type_hints

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from openset.base.arrays import Array, Floats, Ints, Mask
from openset.base.rows import Shelf

if TYPE_CHECKING:
    from openset.scoring.head import Head

T = TypeVar("T")


class Settings(BaseModel):
    """Typed values that ``--set`` reaches."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class SlackSettings(Settings):
    nu: float = Field(0.1, gt=0, lt=1)  # the share of training samples left outside the boundary


@dataclass(frozen=True)
class Known:
    """Training rows. Labels are 0 to k - 1, none missing; rows of one group are not independent."""

    features: Floats
    labels: Ints
    groups: Ints
    head: "Head | None" = None  # where the encoder was trained with one
    patches: Shelf | None = None  # where the encoder gives them; the features are their means

    def __getitem__(self, rows: Mask | Ints) -> "Known":
        patches = None if self.patches is None else self.patches[rows]
        return Known(self.features[rows], self.labels[rows], self.groups[rows], self.head, patches)

    @property
    def scored(self) -> Any:
        """What ``Scorer.score`` takes."""
        return self.features if self.patches is None else self.patches

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def centroids(self) -> Floats:
        sums = np.zeros((self.classes, self.features.shape[1]))
        np.add.at(sums, self.labels, self.features)
        return sums / np.bincount(self.labels)[:, None]


class Scores(NamedTuple):
    novelty: Floats  # (n,); higher is stranger
    shares: Floats  # (n, classes); each row sums to one
    maps: Sequence[Floats] | None = None  # the novelty of each sample's patches


class Scorer(ABC):
    """A frozen dataclass whose fields are arrays, or dataclasses of arrays.

    The field names are part of the model file's format.
    """

    settings: ClassVar[type[Settings]] = Settings

    @classmethod
    @abstractmethod
    def fit(cls, known: Known, settings: Any, rng: np.random.Generator) -> Self:
        """Works from one row a class upward."""

    @abstractmethod
    def score(self, features: Floats) -> Scores:
        """Each row is scored alone: no statistic of the batch is used."""


def to_arrays(state: Any, prefix: str) -> dict[str, Array]:
    if not is_dataclass(state):
        return {prefix: np.asarray(state)}
    parts = (to_arrays(getattr(state, f.name), f"{prefix}.{f.name}") for f in fields(state))
    return {name: array for part in parts for name, array in part.items()}


def from_arrays(kind: type[T], arrays: Mapping[str, Array], prefix: str) -> T:
    assert is_dataclass(kind)
    hints = get_type_hints(kind)
    values = {}
    for name in (field.name for field in fields(kind)):
        key, hint = f"{prefix}.{name}", hints[name]
        nested = isinstance(hint, type) and is_dataclass(hint)
        values[name] = from_arrays(hint, arrays, key) if nested else arrays[key]
    return kind(**values)
