"""Working out what a caller's ``X`` and ``y`` hold.

``X`` may be a path, images, graphs or a table of features, in almost any container. This module
finds the images and graphs, and ``tables.py`` reads whatever is left as a table.
"""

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
from openset.samples.names import unify_spellings, warn_of_clashes
from openset.samples.table import Label, Source
from openset.samples.tabular.lines import is_empty_cell

_PATH_TYPES = (str, os.PathLike)
_BYTES_TYPES = (bytes, bytearray, memoryview)
# About this many of a model's thumbnails are looked at, to tell whether it learned colour images.
_THUMBNAILS_CHECKED = 16
# In a JPEG of a grey picture, a pixel's channels differ by no more than this many levels.
_MOST_TINT_OF_GREY = 8
# An image has at most this many channels, and no stack of images is so few pixels wide.
_MOST_CHANNELS = 4


def path_in(samples: Any) -> str | None:
    """Give an argument as a string if it is a path.

    Parameters
    ----------
    samples : object
        Any argument that may be a string or a path-like object, such as ``X`` or ``backbone``.

    Returns
    -------
    str or None
        The path, or None if the argument is anything else. The disk is not consulted.
    """
    return os.fsdecode(samples) if isinstance(samples, _PATH_TYPES) else None


def sources_in(samples: Any, model: Model | None = None) -> list[Source] | None:
    """List the images or graphs that a caller's ``X`` holds.

    Parameters
    ----------
    samples : object
        One image, graph or open file; a sequence, iterator or array of those or of their paths; or
        a table, in which one column may hold them.
    model : Model, default=None
        The fitted model that will judge the samples. An array of shape (3, height, width) is one
        colour image if this model learned colour images, and otherwise three grey ones.

    Returns
    -------
    list of Source, or None
        A path, bytes, an object or an array for each sample. None means that ``samples`` should be
        read as a table of features.

    Raises
    ------
    OpensetError
        If an item is not an image or a graph, an open file cannot be read, or several columns of a
        table could hold the samples.

    Examples
    --------
    >>> sources_in(["a.jpg", "b.jpg"])
    ['a.jpg', 'b.jpg']
    >>> sources_in([[0.1, 0.2], [0.3, 0.4]]) is None
    True
    """
    # One sample was given by itself. ``owner_of`` finds the modality that reads an object.
    if _is_bytes_or_file(samples) or (not hasattr(samples, "shape") and owner_of(samples)):
        return [_as_source(samples)]
    if isinstance(samples, Iterator):
        return [_as_source(item) for item in samples]
    if isinstance(samples, list | tuple):
        items = samples
    elif hasattr(samples, "__array__"):
        array = _as_array(samples)
        if array.ndim == 3 and _is_one_image(array, model):
            return [array]
        if array.ndim == 2:
            return _column_of_samples(array, [*getattr(samples, "columns", range(array.shape[1]))])
        if not array.ndim:
            return None
        items = list(array)
    else:
        return None
    if items and not any(map(_is_sample, (items[0], items[-1]))):
        return None
    return [_as_source(item) for item in items]


def labels_in(y: Any, count: int) -> list[Label]:
    """Check a caller's ``y``, and turn it into plain Python values.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The labels, as strings or whole numbers.
    count : int
        The number of samples that they are for.

    Returns
    -------
    list of Label
        A label for each sample.

    Raises
    ------
    OpensetError
        If there are more or fewer labels than samples, or a label is missing.
    ValueError
        If scikit-learn does not accept the values as class labels.
    """
    # Among strings, NumPy would turn a NaN into the class "nan".
    for row, label in enumerate(np.asarray(y, object).flat):
        if is_empty_cell(label):
            raise OpensetError(f"y[{row}] is empty or NaN; fill it in, or leave that sample out")
    y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
    check_classification_targets(y)
    if len(y) != count:
        raise OpensetError(
            f"{counted(len(y), 'label')} for {counted(count, 'sample')}; give one for each sample"
        )
    labels: list[Label] = unify_spellings(y.tolist())
    warn_of_clashes(set(labels))
    return labels


def _is_one_image(array: Array, model: Model | None) -> bool:
    """Tell whether a 3-D array is one image, and not a stack of grey images.

    The shape decides where it can. For three layers, it depends on whether the model learned
    colour images, and a doubtful case gets a warning.
    """
    if array.shape[2] <= _MOST_CHANNELS:
        return True
    if len(array) != 3 or (model and not model.modality.pixels):
        return False
    thumbnails = model.examples.thumbnails if model else ()
    stride = len(thumbnails) // _THUMBNAILS_CHECKED or 1
    if any(map(_has_colour, thumbnails[::stride])):
        return True
    binary = np.isin(array, (0, 1)).all()  # masks or adjacency matrices
    # The doubt is that no thumbnail shows what the model learned, or that the layers are equal, as
    # the channels of one grey image are.
    if not binary and (not thumbnails or (array == array[0]).all()):
        warn(
            f"an array of shape {array.shape} counts as three samples; give [X] if it is one image "
            "with its channels first, and list(X) if it is three"
        )
    return False


def _has_colour(jpeg: bytes) -> bool:
    pixels = np.asarray(open_image(io.BytesIO(jpeg)).convert("RGB"))
    return bool(np.ptp(pixels, axis=2).max() > _MOST_TINT_OF_GREY)


def _column_of_samples(table: Array, names: list[object]) -> list[Source] | None:
    """Give a table's column of paths or images, or None if the table holds only features."""
    # Those kinds are the booleans and the numbers.
    if table.dtype.kind in "biufc" or not len(table):
        return None
    candidates = [
        column
        for column in range(len(names))
        if any(map(_cell_holds_sample, table[[0, -1], column]))
    ]
    if not candidates:
        return None
    candidates = [column for column in candidates if names[column] == "path"] or candidates
    # A column of fractions looks like a feature, so the caller may have meant a table after all.
    fractions = [
        column for column, cell in enumerate(table[0]) if isinstance(cell, float) and cell % 1 > 0
    ]
    rivals = candidates + fractions
    if len(rivals) > 1:
        rival_names = listed(names[column] for column in rivals)
        raise OpensetError(
            f"the samples could be in any of the columns {rival_names}; "
            f"give only those that are meant, as in X[{names[candidates[0]]!r}]"
        )
    return [_as_source(item) for item in table[:, candidates[0]]]


def _cell_holds_sample(cell: Any) -> bool:
    """Tell whether a cell of a table is a sample or a file's path, and not a feature's value."""
    if name := path_in(cell):
        return bool(owner_of(str(name))) or os.path.isfile(name)  # noqa: PTH113 - never raises
    return name is None and _is_sample(cell)


def _is_sample(item: Any) -> bool:
    """Tell whether an item is an image or a graph in any form, and not a row of features."""
    return _is_path_or_object(item) or _is_bytes_or_file(item) or np.ndim(item) >= 2


def _is_path_or_object(item: Any) -> bool:
    """Tell whether an item is a path, or an object such as a Pillow image or a NetworkX graph."""
    return isinstance(item, _PATH_TYPES) or (
        not isinstance(item, np.ndarray) and bool(owner_of(item))
    )


def _is_bytes_or_file(item: Any) -> bool:
    return isinstance(item, _BYTES_TYPES) or callable(getattr(item, "read", None))


def _as_source(item: Any) -> Any:
    """Bring one sample into a form that the modalities read, or refuse it."""
    if isinstance(item, _PATH_TYPES):
        return str(os.fsdecode(item))
    if _is_bytes_or_file(item):
        return bytes(item) if isinstance(item, _BYTES_TYPES) else _read_whole_file(item)
    if _is_path_or_object(item):
        return item
    if np.ndim(item) < 2:
        raise OpensetError(
            f"a {type(item).__name__} among the samples is no image or graph; "
            "give paths, files' bytes, Pillow images, NetworkX graphs or arrays"
        )
    return _as_array(item)


def _read_whole_file(file: Any) -> bytes:
    """Read an open file from its start, and leave its position as it was."""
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


def _as_array(item: Any) -> Array:
    if hasattr(item, "is_floating_point"):  # a PyTorch tensor, of any type and on any device
        item = item.detach().cpu()
        if item.is_floating_point() and item.element_size() < 4:  # NumPy has no bfloat16
            item = item.float()
    return np.asarray(item)
