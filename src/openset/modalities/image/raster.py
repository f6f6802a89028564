"""An image's values as an array, before they are reduced to 8 bits.

As in the TIFF format, a *sample* here is one channel's value at one pixel.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Array
from openset.base.errors import UnreadableError, counted
from openset.samples.limits import check_size

# The bands of an image that are looked at, counted from 1. Empty means the colours as they are.
Bands = tuple[int, ...]

CHOOSE_BANDS = "choose up to three when fitting, as in --set bands=1,2,3"
_MOST_CHANNELS = 4


@dataclass(frozen=True)
class Raster:
    """An image's values at their full bit depth, with what is needed to show them.

    Attributes
    ----------
    samples : ndarray of shape (height, width, n_channels)
        One channel of grey, or three of red, green and blue, as integers or floats.
    alpha : ndarray of shape (height, width) or None
        Each pixel's opacity, if the image has such a channel.
    orientation : int, default=1
        The EXIF orientation, from 1 to 8, where 1 is upright.
    profile : bytes or None
        The embedded ICC colour profile, if there is one.
    inverted : bool, default=False
        Whether 0 stands for white.
    exponent : float, default=1
        The power that turns levels from 0 to 1 into a display's. See ``display_exponent``.
    loose : bool, default=False
        Whether the image came from memory, in a type that does not tell its bit depth. Floats,
        for example, may run from 0 to 1 or from 0 to 255.
    """

    samples: Array
    alpha: Array | None = None
    orientation: int = 1
    profile: bytes | None = None
    inverted: bool = False
    exponent: float = 1
    loose: bool = False


class Channels(NamedTuple):
    """An image's colours, apart from its transparency.

    Attributes
    ----------
    colours : ndarray of shape (height, width, n_channels)
        One channel of grey, or three of red, green and blue.
    alpha : ndarray of shape (height, width) or None
        Each pixel's opacity, or None if the image has no such channel.
    """

    colours: Array
    alpha: Array | None


def raster_of(array: Array, bands: Bands = ()) -> Raster:
    """Read an array as an image.

    Parameters
    ----------
    array : ndarray
        Of shape (height, width), or with channels last or first. They count as first if the last
        axis is longer than 4, and longer than the first.
    bands : tuple of int, optional
        The channels to look at, counted from 1. By default they are taken for colours and alpha.

    Returns
    -------
    Raster
        The image, with its channels last.

    Raises
    ------
    UnreadableError
        For the reasons that ``split_channels`` gives.
    """
    if array.ndim == 3 and array.shape[2] > max(_MOST_CHANNELS, array.shape[0]):
        array = np.moveaxis(array, 0, 2)
    return Raster(*split_channels(array, bands), loose=is_loose(array))


def is_loose(array: Array) -> bool:
    """Tell whether an array's type leaves the scale of its pixels open.

    Parameters
    ----------
    array : ndarray
        An image in memory.

    Returns
    -------
    bool
        True for floats, and for integers of over 16 bits. Callers cast pixels of any bit depth to
        these types.
    """
    return array.dtype.kind == "f" or array.dtype.itemsize > 2


def split_channels(array: Array, bands: Bands = ()) -> Channels:
    """Separate an image's colours from its alpha, or else pick out some of its bands.

    Parameters
    ----------
    array : ndarray of shape (height, width) or (height, width, n_channels)
        Grey, grey and alpha, RGB or RGBA. With ``bands``, it may have any number of channels.
    bands : tuple of int, optional
        The channels to look at, counted from 1. One shows as grey, two as red and cyan, and three
        as red, green and blue.

    Returns
    -------
    Channels
        The colours and the alpha. With ``bands`` there is no alpha.

    Raises
    ------
    UnreadableError
        If the array is no image or is too large, lacks a chosen band, or has over four channels
        of which none is chosen.
    """
    array = array[..., None] if array.ndim == 2 else array
    if array.ndim != 3 or not array.shape[2] or array.dtype.kind not in "iuf":
        raise UnreadableError(
            f"an array of {array.dtype} with shape {array.shape} is not an image; "
            "give height x width, with any channels first or last"
        )
    check_size(array.shape[1], array.shape[0])
    if bands:
        return Channels(_take_bands(array, bands), None)
    if array.shape[2] > _MOST_CHANNELS:
        raise UnreadableError(f"{array.shape[2]} bands in one array; {CHOOSE_BANDS}")
    if array.shape[2] in (1, 3):
        return Channels(array, None)
    return Channels(array[..., :-1], array[..., -1])


def _take_bands(array: Array, bands: Bands) -> Array:
    """Show one band as grey, two as red and cyan, and three as red, green and blue."""
    if max(bands) > array.shape[2]:
        raise UnreadableError(
            f"it has {counted(array.shape[2], 'band')}, and the model reads band {max(bands)}; "
            "give images with that band, or fit with other bands"
        )
    if len(bands) == 2:
        bands = (bands[0], bands[1], bands[1])
    return array[..., [band - 1 for band in bands]]
