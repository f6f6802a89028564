"""Telling images and graphs from ready features, in whichever container a caller holds them."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from openset.base.errors import OpensetError
from openset.data.folders import find_inputs
from openset.data.graphs.reading import is_network
from openset.data.images import Source
from openset.data.kinds import Kind, is_graph_object

_NAMES = (str, os.PathLike)


def path_in(samples: Any) -> str | None:
    """The folder or file, if that is what ``samples`` is."""
    return os.fsdecode(samples) if isinstance(samples, _NAMES) else None


def sources_in(samples: Any, kind: Kind | None) -> list[Source] | None:
    """One source a sample. None for anything else, which scikit-learn then checks as features."""
    if (path := path_in(samples)) is not None:
        return list(find_inputs([path], kind).paths)
    if isinstance(samples, Image.Image) or is_network(samples):
        return [samples]
    if isinstance(samples, Iterator):
        return [_source(item) for item in samples]
    if isinstance(samples, list | tuple):
        items = samples
    elif hasattr(samples, "__array__"):
        array = np.asarray(samples)
        if array.ndim == 3 and array.shape[2] in (1, 3, 4):  # no stack of images is this narrow
            return [array]
        if array.ndim in (0, 2):
            return None
        items = list(array)
    else:
        return None
    if items and not _is_whole(items[0]) and np.ndim(items[0]) < 2:
        return None
    return [_source(item) for item in items]


def _is_whole(item: Any) -> bool:
    return isinstance(item, (*_NAMES, Image.Image)) or is_graph_object(item)


def _source(item: Any) -> Any:
    if isinstance(item, _NAMES):
        return str(os.fsdecode(item))
    if _is_whole(item):
        return item
    if np.ndim(item) < 2:
        raise OpensetError(
            f"a {type(item).__name__} among the samples is no image or graph; "
            "give paths, Pillow images, NetworkX graphs or arrays"
        )
    return np.asarray(item)
