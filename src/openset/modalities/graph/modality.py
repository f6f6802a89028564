"""The modality of function call graphs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, Self

import numpy as np
from PIL import Image

from openset.base.arrays import Array, Floats
from openset.base.errors import OpensetError, UnreadableError, warn
from openset.base.settings import Settings
from openset.modalities.graph.drawing import drawn
from openset.modalities.graph.graph import Graph
from openset.modalities.graph.matrix import SIDE, Functions, call_matrix, kinds_of
from openset.modalities.graph.reading import GENERAL_SUFFIXES, SUFFIXES, is_network, read_graph
from openset.modalities.modality import Modality
from openset.samples.files import suffix_of
from openset.samples.table import Source


class GraphSettings(Settings):
    functions: Literal["auto", Functions] = "auto"  # what tells a graph's functions apart


class Graphs(Modality):
    name = "graphs"
    noun = "graph"
    settings = GraphSettings
    suffixes = SUFFIXES - GENERAL_SUFFIXES
    shared_suffixes = GENERAL_SUFFIXES
    dense = False
    repeats = True  # different programs can have one matrix
    views = "random"

    functions: Functions

    @classmethod
    def owns(cls, source: Source) -> bool:
        return is_network(source) or hasattr(source, "tocoo")  # NetworkX, or a sparse matrix

    @classmethod
    def suits(cls, sources: Sequence[Source]) -> bool:
        if all(type(each) is str and suffix_of(each) in SUFFIXES for each in sources):
            return True
        if not all(map(_could_be_adjacency, sources)):
            return False
        if len({len(source) for source in sources}) > 1:
            return True
        raise OpensetError(
            "square arrays of 0 and 1 could be adjacency matrices or images; "
            "say which with the setting inputs=graphs or inputs=images"
        )

    @classmethod
    def fit(cls, sources: Sequence[Source], settings: GraphSettings, size: int | None) -> Self:
        chosen = settings.functions
        return cls(functions=_shared_by(sources) if chosen == "auto" else chosen)

    def load(self, source: Source) -> Graph:
        return read_graph(source)

    def row(self, loaded: Graph) -> Floats:
        return call_matrix(loaded, self.functions)

    def picture_of_row(self, row: Array) -> Image.Image:
        return drawn(row, by_degrees=self.functions == "structure")

    @property
    def side(self) -> int:
        return SIDE

    def describe(self, network: str | None, width: int) -> str:
        name = f"{network} on call matrices" if network else "call matrices"
        return f"{name} (functions told apart by {self.functions})"


def _could_be_adjacency(array: Source) -> bool:
    square = isinstance(array, np.ndarray) and array.shape == (len(array), len(array))
    return square and bool(((array == 0) | (array == 1)).all())


def _shared_by(sources: Sequence[Source]) -> Functions:
    """Find the most that every readable graph says of its functions."""
    shared: set[Functions] = {"names", "opcodes"}
    seen: set[Functions] = set()
    for number, source in enumerate(sources):
        with suppress(UnreadableError):  # reported when its turn comes to be encoded
            seen |= (own := kinds_of(read_graph(source)))
            if lost := shared & seen - own:
                name = source if isinstance(source, str) else f"graph #{number}"
                warn(f"going on without {' and '.join(sorted(lost))}: {name} has none")
            shared &= own
        if not shared:
            return "structure"
    return "opcodes" if "opcodes" in shared else "names"
