"""Telling images from ready features, in whichever container a caller holds them."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from openset.base.errors import OpensetError
from openset.data.folders import find_inputs
from openset.data.images import Source

_NAMES = (str, os.PathLike)


def path_in(samples: Any) -> str | None:
    """The folder or file, if that is what ``samples`` is."""
    return os.fsdecode(samples) if isinstance(samples, _NAMES) else None


def images_in(samples: Any) -> list[Source] | None:
    """One source an image. None for anything else, which scikit-learn then checks as features."""
    if (path := path_in(samples)) is not None:
        return list(find_inputs([path]).paths)
    if isinstance(samples, Image.Image):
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
    if items and not isinstance(items[0], (*_NAMES, Image.Image)) and np.ndim(items[0]) < 2:
        return None
    return [_source(item) for item in items]


def _source(item: Any) -> Source:
    if isinstance(item, _NAMES):
        return str(os.fsdecode(item))
    if isinstance(item, Image.Image):
        return item
    if np.ndim(item) < 2:
        raise OpensetError(
            f"a {type(item).__name__} among the images is not one; "
            "give paths, Pillow images or arrays of pixels"
        )
    return np.asarray(item)
