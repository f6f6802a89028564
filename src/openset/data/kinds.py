"""Telling images from graphs, before any is read."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from openset.base.errors import OpensetError
from openset.data.files import Held
from openset.data.formats import IMAGE_SUFFIXES, suffix_of
from openset.data.graphs.reading import GENERAL_SUFFIXES, SUFFIXES, is_network
from openset.data.packed import Packed

Kind = Literal["images", "graphs"]


def is_graph_object(source: object) -> bool:
    """A NetworkX graph or a SciPy sparse matrix."""
    return is_network(source) or hasattr(source, "tocoo")


def kind_of(sources: Sequence[Any], wanted: Kind | None = None) -> Kind:
    """A mixture is refused, as is another kind than the one that is wanted."""
    firsts: dict[str, str] = {}
    for row, source in enumerate(sources):
        firsts.setdefault(_sign(source), source if isinstance(source, str) else f"sample #{row}")
    if {"images", "graphs"} <= firsts.keys():
        raise OpensetError(
            f"images ({firsts['images']}) and graphs ({firsts['graphs']}) are mixed; "
            "give one kind at a time"
        )
    other = "graphs" if wanted == "images" else "images"
    if wanted and other in firsts:
        raise OpensetError(
            f"this model is for {wanted}, not {other} such as {firsts[other]}; "
            f"give it {wanted}, or fit a model on {other}"
        )
    if wanted:
        return wanted
    if "graphs" in firsts or firsts.keys() == {"general"}:
        return "graphs"
    if firsts.keys() == {"array"} and all(map(_could_be_adjacency, sources)):
        if len({len(source) for source in sources}) > 1:
            return "graphs"
        raise OpensetError(
            "square arrays of 0 and 1 could be adjacency matrices or images; "
            "say which with the setting inputs=graphs or inputs=images"
        )
    return "images"


def _sign(source: Any) -> str:
    if isinstance(source, Packed):
        return "images"
    if isinstance(source, Held):  # a stranger's upload spoils only its own row
        return "other"
    if isinstance(source, str):
        if (suffix := suffix_of(source)) in SUFFIXES:
            return "general" if suffix in GENERAL_SUFFIXES else "graphs"
        return "images" if suffix in IMAGE_SUFFIXES else "other"
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return "array"
    return "graphs" if is_graph_object(source) else "images"


def _could_be_adjacency(array: Any) -> bool:
    return bool(array.shape[0] == array.shape[1] and ((array == 0) | (array == 1)).all())
