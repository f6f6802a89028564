"""An image's samples as numbers, before they are brought to 8 bits, and reading an array as one."""

from dataclasses import dataclass

import numpy as np

from openset.base.arrays import Array
from openset.base.errors import UnreadableError, counted
from openset.samples.limits import check_size

Bands = tuple[int, ...]  # counted from 1; none means the colours as they are

CHOOSE_BANDS = "choose up to three when fitting, as in --set bands=1,2,3"
_MOST_CHANNELS = 4


@dataclass(frozen=True)
class Raster:
    samples: Array  # height x width x (1 or 3)
    alpha: Array | None = None
    orientation: int = 1
    profile: bytes | None = None
    inverted: bool = False
    exponent: float = 1  # that brings levels from 0 to 1 to those of a display
    loose: bool = False  # whether it is in memory, in a type that does not tell its bit depth


def raster_of(array: Array, bands: Bands = ()) -> Raster:
    """Read an array with its channels last, or else first."""
    if array.ndim == 3 and array.shape[2] > max(_MOST_CHANNELS, array.shape[0]):
        array = np.moveaxis(array, 0, 2)
    return Raster(*split_channels(array, bands), loose=is_loose(array))


def is_loose(array: Array) -> bool:
    """Tell whether the type is one that callers cast pixels of any bit depth to."""
    return array.dtype.kind == "f" or array.dtype.itemsize > 2


def split_channels(array: Array, bands: Bands = ()) -> tuple[Array, Array | None]:
    """Part the colour and alpha of a grey, grey-alpha, RGB or RGBA array, or take its ``bands``."""
    array = array[..., None] if array.ndim == 2 else array
    if array.ndim != 3 or not array.shape[2] or array.dtype.kind not in "iuf":
        raise UnreadableError(
            f"{array.dtype} samples of shape {array.shape} are not an image; "
            "give height x width, with any channels first or last"
        )
    check_size(array.shape[1], array.shape[0])
    if bands:
        return _chosen(array, bands), None
    if array.shape[2] > _MOST_CHANNELS:
        raise UnreadableError(f"{array.shape[2]} bands in one array; {CHOOSE_BANDS}")
    return (array, None) if array.shape[2] % 2 else (array[..., :-1], array[..., -1])


def _chosen(array: Array, bands: Bands) -> Array:
    """Show one band as grey, two as red and cyan, and three as red, green and blue."""
    if max(bands) > array.shape[2]:
        raise UnreadableError(
            f"it has {counted(array.shape[2], 'band')}, and the model reads band {max(bands)}; "
            "give images with that band, or fit with other bands"
        )
    return array[..., [band - 1 for band in (bands + bands[1:] if len(bands) == 2 else bands)]]
