"""An image is read as a viewer shows it: upright, in 8-bit sRGB or grey, and not transparent.

``opening.py`` opens its source, and ``colours.py`` converts its colours.
"""

from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image

from openset.base.errors import UnreadableError
from openset.modalities.image.colours import to_eight_bits, to_plain_srgb
from openset.modalities.image.frames import has_other_views
from openset.modalities.image.gamma import display_exponent
from openset.modalities.image.intensity import Extent, Intensity
from openset.modalities.image.opening import (
    STORED_SIZE,
    explaining_failures,
    open_source,
    read_header,
    unwrap_source,
)
from openset.modalities.image.raster import Bands, Raster
from openset.modalities.image.tiff import TIFF_SIGNATURES, has_unread_parts
from openset.samples.files import is_remote, open_file, suffix_of
from openset.samples.table import Source

# The key of ``Image.info`` under which a JPEG that is decoded smaller keeps its real size, as it is
# shown once it has been turned upright.
FULL_SIZE = "openset full size"
_SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap the width and the height
# What turns a picture upright, by its EXIF orientation.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_image(
    source: Source, intensity: Intensity, least_side: int | None = None, bands: Bands = ()
) -> Image.Image:
    """Read one image, from wherever it is held.

    Parameters
    ----------
    source : str, bytes, PIL.Image.Image or ndarray
        A path, the content of an image file, or an image in memory.
    intensity : Intensity
        The range through which values of more than 8 bits are reduced to 8.
    least_side : int, optional
        A JPEG may be decoded at a smaller size, which is much faster, as long as both its sides
        keep this many pixels. Its real size is then in ``info[FULL_SIZE]``.
    bands : tuple of int, optional
        The bands of a TIFF file or an array to look at, counted from 1. By default the colours
        are read as they are.

    Returns
    -------
    PIL.Image.Image
        The picture in mode L or RGB. It may be the caller's own image, if that needs no change.

    Raises
    ------
    UnreadableError
        If the source is missing, damaged, too large, or not one still picture.

    Examples
    --------
    >>> image = read_image(np.zeros((3, 20, 30), np.uint8), Intensity())
    >>> image.mode, image.size
    ('RGB', (30, 20))
    """
    with open_source(source, bands, least_side) as opened:
        if isinstance(opened, Raster):
            image = to_plain_srgb(to_eight_bits(opened, intensity), opened.profile)
            orientation = opened.orientation
        else:
            opened.load()  # before the orientation is read: loading a TIFF applies and clears it
            image = to_plain_srgb(opened, opened.info.get("icc_profile"), display_exponent(opened))
            orientation = opened.getexif().get(ExifTags.Base.Orientation, 1)
        image = image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image
        stored = None if isinstance(opened, Raster) else opened.info.get(STORED_SIZE)
        if stored:
            image.info[FULL_SIZE] = _upright_size(stored, orientation)
        return image


def _upright_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return size[::-1] if orientation in _SIDEWAYS else size


def extent_of(source: Source, bands: Bands = ()) -> Extent | None:
    """Find the range of values that an image of more than 8 bits uses.

    Parameters
    ----------
    source : str, bytes, PIL.Image.Image or ndarray
        A path, the content of an image file, or an image in memory.
    bands : tuple of int, optional
        The bands to look at, as in ``read_image``.

    Returns
    -------
    Extent or None
        The range, or None for an 8-bit image and for one that cannot be read.
    """
    if is_remote(source) and suffix_of(str(source)) in (".jpg", ".jpeg"):  # not worth a download
        return None
    with suppress(UnreadableError), open_source(source, bands) as opened:
        if isinstance(opened, Raster) and opened.samples.dtype != np.uint8:
            return Extent.of(opened)
    return None


def size_of(source: Source, bands: Bands = ()) -> tuple[int, int]:
    """Find an image's size as it is shown, after it has been turned upright.

    Parameters
    ----------
    source : str, bytes, PIL.Image.Image or ndarray
        A path, the content of an image file, or an image in memory. It is decoded in full.
    bands : tuple of int, optional
        The bands to look at, as in ``read_image``.

    Returns
    -------
    tuple of (int, int)
        The width and the height in pixels, or (0, 0) if the image cannot be read.
    """
    try:
        with open_source(source, bands) as opened:
            if isinstance(opened, Raster):
                return _upright_size(opened.samples.shape[1::-1], opened.orientation)
            opened.load()  # before the orientation is read, as in ``read_image``
            return _upright_size(opened.size, opened.getexif().get(ExifTags.Base.Orientation, 1))
    except UnreadableError:
        return 0, 0


def is_read_whole(source: Source, bands: Bands = ()) -> bool:
    """Tell whether the picture that is read shows all that its source holds.

    Parameters
    ----------
    source : str, bytes, PIL.Image.Image or ndarray
        A path, the content of an image file, or an image in memory.
    bands : tuple of int, optional
        The bands that are looked at, as in ``read_image``.

    Returns
    -------
    bool
        False if the source may have bands, pages or views that are not looked at.

    Raises
    ------
    UnreadableError
        If the file's header cannot be read.
    """
    source = unwrap_source(source)
    if isinstance(source, np.ndarray):
        return not bands
    if not isinstance(source, str):
        return True
    with explaining_failures(), open_file(source) as file:
        start = file.read(4)
        if start in TIFF_SIGNATURES:
            return not has_unread_parts(file, bands)
        return not has_other_views(read_header(file, start))
