"""Telling images and graphs from ready features, in whichever container a caller holds them."""

import io
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from openset.base.arrays import Array
from openset.base.errors import OpensetError, cause_of, counted, listed, warn
from openset.modalities.image.formats import open_image
from openset.modalities.registry import owner_of
from openset.model.model import Model
from openset.samples.names import one_spelling, warn_of_clashes
from openset.samples.table import Label, Source

_NAMES = (str, os.PathLike)
_BUFFERS = (bytes, bytearray, memoryview)
_THUMBNAILS_SEEN = 16
_TINT = 8  # levels between a pixel's channels that a grey JPEG does not reach


def path_in(samples: Any) -> str | None:
    """Give the folder or file, if that is what ``samples`` is."""
    return os.fsdecode(samples) if isinstance(samples, _NAMES) else None


def sources_in(samples: Any, model: Model | None = None) -> list[Source] | None:
    """List one source a sample, or give None for what scikit-learn should check as features.

    The ``model`` that will judge them tells three grey images from one with its channels first.
    """
    if _is_content(samples) or (not hasattr(samples, "shape") and owner_of(samples)):
        return [_source(samples)]
    if isinstance(samples, Iterator):
        return [_source(item) for item in samples]
    if isinstance(samples, list | tuple):
        items = samples
    elif hasattr(samples, "__array__"):
        array = _array(samples)
        if array.ndim == 3 and _is_one_image(array, model):
            return [array]
        if array.ndim == 2:
            return _column_in(array, [*getattr(samples, "columns", range(array.shape[1]))])
        if not array.ndim:
            return None
        items = list(array)
    else:
        return None
    if items and not any(map(_is_sample, (items[0], items[-1]))):
        return None
    return [_source(item) for item in items]


def labels_in(y: Any, count: int) -> list[Label]:
    """Check that ``y`` holds one label for each of so many samples, and give plain values."""
    y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
    check_classification_targets(y)
    if len(y) != count:
        raise OpensetError(
            f"{counted(len(y), 'label')} for {counted(count, 'sample')}; give one a sample"
        )
    labels: list[Label] = one_spelling(y.tolist())
    warn_of_clashes(set(labels))
    return labels


def _is_one_image(array: Array, model: Model | None) -> bool:
    """Tell one image from a stack of grey ones, by its shape or else by what the model learned."""
    if array.shape[2] <= 4:  # no stack of images is this narrow
        return True
    if len(array) != 3 or (model and not model.modality.pixels):
        return False
    thumbnails = model.examples.thumbnails if model else ()
    if any(map(_has_colour, thumbnails[:: len(thumbnails) // _THUMBNAILS_SEEN or 1])):
        return True
    binary = np.isin(array, (0, 1)).all()  # masks or adjacency matrices
    if not binary and (not thumbnails or (array == array[0]).all()):
        warn(
            f"an array of shape {array.shape} counts as three samples; give [X] if it is one image "
            "with its channels first, and list(X) if it is three"
        )
    return False


def _has_colour(jpeg: bytes) -> bool:
    return bool(np.ptp(np.asarray(open_image(io.BytesIO(jpeg)).convert("RGB")), 2).max() > _TINT)


def _column_in(table: Array, names: list[object]) -> list[Source] | None:
    """Take a table's column of paths or images. A table without one holds features."""
    if table.dtype.kind in "biufc" or not len(table):
        return None
    found = [n for n in range(len(names)) if any(map(_leads_to_sample, table[[0, -1], n]))]
    if not found:
        return None
    found = [n for n in found if names[n] == "path"] or found
    numbers = [n for n, cell in enumerate(table[0]) if isinstance(cell, float) and cell % 1 > 0]
    if len(rivals := found + numbers) > 1:
        raise OpensetError(
            f"the samples could be in any of the columns {listed(names[n] for n in rivals)}; "
            f"give only those that are meant, as in X[{names[found[0]]!r}]"
        )
    return [_source(item) for item in table[:, found[0]]]


def _leads_to_sample(cell: Any) -> bool:
    if name := path_in(cell):
        return bool(owner_of(str(name))) or os.path.isfile(name)  # noqa: PTH113 - never raises
    return name is None and _is_sample(cell)


def _is_sample(item: Any) -> bool:
    return _is_whole(item) or _is_content(item) or np.ndim(item) >= 2


def _is_whole(item: Any) -> bool:
    return isinstance(item, _NAMES) or (not isinstance(item, np.ndarray) and bool(owner_of(item)))


def _is_content(item: Any) -> bool:
    return isinstance(item, _BUFFERS) or callable(getattr(item, "read", None))


def _source(item: Any) -> Any:
    if isinstance(item, _NAMES):
        return str(os.fsdecode(item))
    if _is_content(item):
        return bytes(item) if isinstance(item, _BUFFERS) else _content(item)
    if _is_whole(item):
        return item
    if np.ndim(item) < 2:
        raise OpensetError(
            f"a {type(item).__name__} among the samples is no image or graph; "
            "give paths, files' bytes, Pillow images, NetworkX graphs or arrays"
        )
    return _array(item)


def _content(file: Any) -> bytes:
    """Read all of an open file, wherever its position is, and leave that as it was."""
    if isinstance(file, io.TextIOBase):
        raise OpensetError("a file among the samples is open as text; give its path, or use 'rb'")
    try:
        if not (hasattr(file, "seekable") and file.seekable()):
            return bytes(file.read())
        position = file.tell()
        file.seek(0)
        content = bytes(file.read())
        file.seek(position)
    except (OSError, ValueError) as error:
        raise OpensetError(
            f"cannot read a file among the samples ({cause_of(error)}); give its path"
        ) from error
    return content


def _array(item: Any) -> Array:
    if hasattr(item, "is_floating_point"):  # a PyTorch tensor, of any type and on any device
        item = item.detach().cpu()
        item = item.float() if item.is_floating_point() and item.element_size() < 4 else item
    return np.asarray(item)
