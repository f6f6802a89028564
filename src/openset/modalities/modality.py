"""What every kind of input provides."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from PIL import Image

from openset.base.arrays import Array, Floats, Ints, Mask
from openset.base.errors import OpensetError
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Record, Settings
from openset.modalities.views import ViewSet
from openset.samples.table import Samples, Source


class Comparer(Protocol):
    """It tells how far some thumbnails, named by their places, are from being near-copies."""

    def best_match(self, rows: Ints, candidates: Ints) -> tuple[Ints, Floats]:
        """Choose one of each row's candidates, and give their mismatch from 0 to about 1."""


class Port(NamedTuple):
    """The input of an exported model: its name, its type, and the shape of one sample."""

    name: str
    kind: type
    shape: Sequence[int | str]


class Modality(Record):
    """The class recognises its samples, and an instance reads them as it did in training.

    The fields are its fitted preprocessing. They and ``name`` are part of the model file's format.
    A new kind of input needs ``name``, ``noun``, ``load``, and ``suffixes`` or ``owns``.
    """

    name: ClassVar[str]
    noun: ClassVar[str]  # for one sample, in a message
    settings: ClassVar[type[Settings]] = Settings
    suffixes: ClassVar[frozenset[str]] = frozenset()
    shared_suffixes: ClassVar[frozenset[str]] = frozenset()  # which labels and notes have too
    ready: ClassVar[bool] = False  # the samples are embeddings already, so nothing is read
    pixels: ClassVar[bool] = False  # rows are RGB pictures: backbones and video apply
    dense: ClassVar[bool] = True  # at unit length, the embeddings behave as a network's do
    repeats: ClassVar[bool] = False  # independent samples can be equal, so not all are copies
    views: ClassVar[ViewSet | None] = None  # set if rows are squares, which FD can train on

    @classmethod
    def owns(cls, source: Source) -> bool:
        """Tell whether a sample in memory is surely of this kind."""
        return False

    @classmethod
    def recognises(cls, path: Path) -> bool:
        """Tell whether a file with no telling suffix is of this kind."""
        return False

    @classmethod
    def suits(cls, sources: Sequence[Source]) -> bool:
        """Tell whether samples that no modality owns are, taken together, of this kind."""
        return False

    @classmethod
    def fit(cls, sources: Sequence[Source], settings: Any, size: int | None) -> Self:
        """Choose the preprocessing. ``size`` is the side that a network asks for, if any."""
        return cls()

    def fitted_to(self, samples: Samples, settings: Any, *, normalized: bool) -> Self:
        """Choose any ``rescaled`` that the embeddings call for, before they are ``normalized``."""
        return self

    def rescaled(self, embeddings: Floats) -> Floats:
        return embeddings

    def flag_sets(self) -> Ints | None:
        """Say which ``rescaled`` coordinates are flags of one column, for a scorer to weigh.

        A number has -1. None means that the coordinates are an embedding's, and stay as they are.
        """
        return None

    @property
    def gives_reasons(self) -> bool:
        return False

    def reasons(self, rows: Floats, similar: Floats, differences: Floats) -> list[str]:
        """Say in words how each row differs from the training rows that are ``similar`` to it.

        ``differences`` are those of the ``rescaled`` coordinates, as the scorer weighs them.
        """
        raise NotImplementedError

    def comparer(self, thumbnails: Sequence[bytes]) -> Comparer | None:
        """Give the means to find near-copies, where it is better than their embeddings alone."""
        return None

    def load(self, source: Source) -> Any:
        """Read one sample, or raise an UnreadableError."""
        return source

    def row(self, loaded: Any) -> Array:
        """Turn what ``load`` gave into the array that is encoded, or else scored as it is."""
        return np.asarray(loaded)

    def size_of(self, loaded: Any) -> tuple[int, ...]:
        """Give a picture's own width and height, even if it was decoded smaller."""
        return ()

    def ignored(self) -> Mask | None:
        """Mark the part of a row that is left out of every sample, if there is one."""
        return None

    def digest(self, source: Source) -> bytes:
        """Digest a sample without decoding it. If this is empty, its row is digested instead."""
        return b""

    def reads_whole(self, source: Source) -> bool:
        """Tell whether all that a sample holds is looked at. If not, a look-alike is no copy."""
        return True

    def thumbnail(self, loaded: Any) -> bytes:
        """Make the small JPEG that a model keeps of a training sample, if it keeps one."""
        return b""

    def picture(self, source: Source, side: int | None = None) -> Image.Image | None:
        """Draw a sample for a person, at its own size or at no less than ``side`` pixels."""
        return self.picture_of_row(self.row(self.load(source)))

    def picture_of_row(self, row: Array) -> Image.Image | None:
        return None

    @property
    def side(self) -> int:
        """The number of cells along a square row, where the modality has ``views``."""
        return 0

    @property
    def tiling(self) -> tuple[int, int]:
        """The columns and rows of tiles in one sample, each of which is encoded alone."""
        return 1, 1

    def describe(self, network: str | None, width: int) -> str:
        """Say how samples are encoded, given the words for the network if there is one."""
        return f"{network} on {self.name}" if network else f"{self.name} as rows of {width:,}"

    def notes(self) -> list[str]:
        """Give any further lines for ``openset info``."""
        return []

    def port(self, width: int) -> Port:
        """Describe the input of an export, for a model whose embeddings have this ``width``."""
        raise OpensetError(
            f"only models of images and tables can be exported, and this one is for {self.name}; "
            "use 'openset serve' or the Python interface"
        )

    def to_onnx(self, g: GraphBuilder, sample: str, /) -> str:
        """Write ``row``, and any ``rescaled``, in an ONNX graph for one sample."""
        raise NotImplementedError

    def novelty_in_onnx(self, g: GraphBuilder, sample: str, novelty: str) -> str:
        """Make a sample unknown if ``load`` would refuse it, since a graph cannot give errors."""
        return novelty
