"""Telling images and graphs from ready features, in whichever container a caller holds them."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from openset.base.errors import OpensetError
from openset.modalities.registry import owner_of
from openset.samples.table import Source

_NAMES = (str, os.PathLike)


def path_in(samples: Any) -> str | None:
    """Give the folder or file, if that is what ``samples`` is."""
    return os.fsdecode(samples) if isinstance(samples, _NAMES) else None


def sources_in(samples: Any) -> list[Source] | None:
    """List one source a sample, or give None for what scikit-learn should check as features."""
    if not hasattr(samples, "shape") and owner_of(samples):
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
    return isinstance(item, _NAMES) or (not isinstance(item, np.ndarray) and bool(owner_of(item)))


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
