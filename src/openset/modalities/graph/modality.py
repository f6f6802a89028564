"""The modality of function call graphs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, Self

import numpy as np
from PIL import Image

from openset.base.arrays import Array, Floats
from openset.base.errors import OpensetError, UnreadableError, warn
from openset.base.settings import Settings
from openset.modalities.graph.drawing import draw_matrix
from openset.modalities.graph.graph import Graph
from openset.modalities.graph.matrix import SIDE, Functions, call_matrix, details_of
from openset.modalities.graph.reading import (
    GENERAL_SUFFIXES,
    SUFFIXES,
    is_networkx_graph,
    read_graph,
)
from openset.modalities.modality import Modality
from openset.samples.files import suffix_of
from openset.samples.table import Source


class GraphSettings(Settings):
    """The settings for reading call graphs.

    Attributes
    ----------
    functions : {"auto", "structure", "names", "opcodes"}, default="auto"
        What tells a graph's functions apart. See ``call_matrix``. With "auto" it is the finest
        detail that every training graph has.
    """

    functions: Literal["auto", Functions] = "auto"


class Graphs(Modality):
    """Function call graphs, from files, NetworkX graphs or adjacency matrices.

    A graph's row is its call matrix, which serves as the embedding unless a network is trained.

    Attributes
    ----------
    functions : {"structure", "names", "opcodes"}
        What tells a graph's functions apart. See ``call_matrix``.
    """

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
        return is_networkx_graph(source) or hasattr(source, "tocoo")  # or a sparse matrix

    @classmethod
    def suits(cls, sources: Sequence[Source]) -> bool:
        """Take files that are all named like graphs, and square arrays of 0 and 1.

        If such arrays all have one size, they could as well be images, so an OpensetError asks the
        user to say which they are.
        """
        if all(type(source) is str and suffix_of(source) in SUFFIXES for source in sources):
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
        return cls(functions=_finest_shared_detail(sources) if chosen == "auto" else chosen)

    def load(self, source: Source) -> Graph:
        return read_graph(source)

    def row(self, loaded: Graph) -> Floats:
        return call_matrix(loaded, self.functions)

    def picture_of_row(self, row: Array) -> Image.Image:
        return draw_matrix(row, by_degrees=self.functions == "structure")

    @property
    def side(self) -> int:
        return SIDE

    def describe(self, network: str | None, width: int) -> str:
        name = f"{network} on call matrices" if network else "call matrices"
        return f"{name} (functions told apart by {self.functions})"


def _could_be_adjacency(array: Source) -> bool:
    square = isinstance(array, np.ndarray) and array.shape == (len(array), len(array))
    return square and bool(((array == 0) | (array == 1)).all())


def _finest_shared_detail(sources: Sequence[Source]) -> Functions:
    """Find the finest detail of functions that every readable graph has.

    A warning names a graph that lacks a detail which all the earlier graphs had.
    """
    shared: set[Functions] = {"names", "opcodes"}
    seen: set[Functions] = set()
    for number, source in enumerate(sources):
        with suppress(UnreadableError):  # reported when its turn comes to be encoded
            details = details_of(read_graph(source))
            seen |= details
            lost = shared & (seen - details)
            if lost:
                name = source if isinstance(source, str) else f"graph #{number}"
                warn(f"going on without {' and '.join(sorted(lost))}: {name} has none")
            shared &= details
        if not shared:
            return "structure"
    return "opcodes" if "opcodes" in shared else "names"
