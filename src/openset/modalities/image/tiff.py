"""Reading the TIFF files that Pillow would read only in part.

These are files with more than 8 bits a channel, and files with bands of data. A band of data is
one that is neither a colour nor alpha, such as infrared or depth.
"""

from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image

from openset.base.arrays import Array
from openset.base.errors import UnreadableError, listed, warn
from openset.modalities.image.formats import CAMERA_RAW
from openset.modalities.image.raster import CHOOSE_BANDS, Bands, Raster, split_channels
from openset.modalities.image.tiff_pages import DNG_VERSION, SPLIT_PAGES, Pages, pages_of
from openset.samples.limits import check_size

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# The values of the tag PhotometricInterpretation, which says what the first bands mean.
_WHITE_IS_ZERO = 0
_BLACK_IS_ZERO = 1
_RGB = 2
_PALETTE = 3
_CMYK = 5
_COLOURS = {
    _WHITE_IS_ZERO: ("grey",),
    _BLACK_IS_ZERO: ("grey",),
    _RGB: ("red", "green", "blue"),
    _PALETTE: ("palette",),
    _CMYK: ("cyan", "magenta", "yellow", "black"),
}
# The names of the bands that are not colours.
_ALPHA = "alpha"
_DATA = "data"
_REDUCED = 1  # the bit of a page's type that marks a preview


def read_tiff(file: BinaryIO, bands: Bands) -> Raster | None:
    """Read a TIFF file's picture, unless Pillow can read all that is wanted of it.

    Parameters
    ----------
    file : binary file
        The open file, at any position.
    bands : tuple of int
        The bands to look at, counted from 1. If it is empty, the colours are read, with a warning
        about any bands of data. It is ignored for a palette, and under 8 bits a channel.

    Returns
    -------
    Raster or None
        The picture, or None if it is left to Pillow.

    Raises
    ------
    UnreadableError
        If the file has no single picture, is too large, lacks a chosen band, or is a stack of
        bands of which none is chosen.
    """
    with pages_of(file) as pages:
        page = pages.picture[0]
        names = _band_names(pages)
        bits = np.max(page.bitspersample)
        bands = bands if bits >= 8 and page.photometric != _PALETTE else ()
        if not bands:
            _report_data_bands(pages)
            # Pillow takes palettes and other colour spaces, and whatever it can read without loss.
            if page.photometric > _RGB or bits < 8 or (bits == 8 and _DATA not in names):
                return None
        # Every four bands count as one more picture towards the limit.
        check_size(page.imagewidth, page.imagelength * max(1, len(names) // 4))
        array = _read_all_bands(pages)
        colour_bands = tuple(
            number for number, name in enumerate(names, 1) if name not in (_ALPHA, _DATA)
        )
        bands = bands or colour_bands
        alpha_indices = [
            index for index, name in enumerate(names) if name == _ALPHA and index + 1 not in bands
        ]
        return Raster(
            split_channels(array, bands).colours,
            array[..., alpha_indices[0]] if alpha_indices else None,
            int(page.tags.valueof("Orientation", 1)),
            page.iccprofile if bands == colour_bands else None,
            inverted=page.photometric == _WHITE_IS_ZERO,
        )


def has_data_bands(file: BinaryIO, *, point_out: bool) -> bool:
    """Tell from a TIFF file's header whether it has bands that are neither colour nor alpha.

    Parameters
    ----------
    file : binary file
        The open file, at any position.
    point_out : bool
        Whether to warn of such bands, or refuse them, as reading without chosen bands would.

    Returns
    -------
    bool
        Whether it has any.

    Raises
    ------
    UnreadableError
        If the file has no single picture, or with ``point_out`` if it is a stack of bands.
    """
    with pages_of(file) as pages:
        if point_out:
            _report_data_bands(pages)
        return _DATA in _band_names(pages)


def picture_page(file: BinaryIO) -> int:
    """Find the page of a TIFF file that holds its picture, which may follow a preview.

    Parameters
    ----------
    file : binary file
        The open file, at any position.

    Returns
    -------
    int
        The page's index, counted from 0.

    Raises
    ------
    UnreadableError
        If the file has no single picture.
    """
    with pages_of(file) as pages:
        return pages.picture[0].index


def has_unread_parts(file: BinaryIO, bands: Bands) -> bool:
    """Tell whether a TIFF file holds more than is looked at.

    Parameters
    ----------
    file : binary file
        The open file, at any position.
    bands : tuple of int
        The bands that are looked at, counted from 1. Empty means the colours.

    Returns
    -------
    bool
        Whether it has bands that are not read, or pages that may be more than previews.

    Raises
    ------
    UnreadableError
        If the file has no single picture.
    """
    with pages_of(file) as pages:
        names = _band_names(pages)
    if bands:
        unread = [
            number for number, name in enumerate(names, 1) if name != _ALPHA and number not in bands
        ]
        return pages.has_doubtful or bool(unread)
    return pages.has_doubtful or _DATA in names


def check_opened_by_pillow(image: Image.Image) -> None:
    """Check an image that the caller opened with Pillow, which drops parts of some TIFF files.

    A warning is given if the file had bands of data.

    Parameters
    ----------
    image : PIL.Image.Image
        The caller's image. One that did not come from a TIFF file passes.

    Raises
    ------
    UnreadableError
        If it is only the preview in a camera's raw file.
    """
    tags = getattr(image, "tag_v2", {})
    is_preview = tags.get(ExifTags.Base.NewSubfileType, 0) & _REDUCED
    if DNG_VERSION in tags or (is_preview and ExifTags.Base.SubIFDs in tags):
        raise UnreadableError(CAMERA_RAW)
    # An extra sample of kind 0 is not alpha, and so is a band of data.
    if 0 in tags.get(ExifTags.Base.ExtraSamples, ()):
        warn("Pillow drops the data bands of some of these TIFF files; give their paths instead")


def _read_all_bands(pages: Pages) -> Array:
    """Read every band, as (height, width, n_bands), or as (height, width) if there is one."""
    if len(pages.picture) > 1:
        return np.dstack([page.asarray() for page in pages.picture])
    page = pages.picture[0]
    return np.moveaxis(page.asarray(), 0, 2) if page.axes == "SYX" else page.asarray()


def _band_names(pages: Pages) -> list[str]:
    """Name each band. A band holds data unless the file declares it a colour or alpha."""
    if len(pages.picture) > 1:
        return [_DATA] * len(pages.picture)
    page = pages.picture[0]
    names = list(_COLOURS.get(page.photometric, ("colour",) * 3))
    names += [_ALPHA if kind else _DATA for kind in page.extrasamples]
    return (names + [_DATA] * page.samplesperpixel)[: page.samplesperpixel]


def _report_data_bands(pages: Pages) -> None:
    """Warn of bands of data beside a picture. Refuse a stack of bands, which has no picture."""
    if len(pages.picture) > 1:
        raise UnreadableError(
            f"{len(pages.picture)} pages in one file; {SPLIT_PAGES}, or if they are the channels "
            f"of one picture, {CHOOSE_BANDS}"
        )
    names = _band_names(pages)
    data = [number for number, name in enumerate(names, 1) if name == _DATA]
    numbered = listed(f"{number} {name}" for number, name in enumerate(names, 1))
    bands = f"{len(names)} bands ({numbered})"
    if len(data) > 1 and names[0] == "grey":
        raise UnreadableError(f"{bands}; {CHOOSE_BANDS}")
    if data:
        warn(f"some TIFF files have {bands}, and the data is not looked at; {CHOOSE_BANDS}")
