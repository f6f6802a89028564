"""The TIFF files that Pillow would read in part: deep ones, and those with bands of data."""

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

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK = 0, 1, 2, 3, 5  # photometric interpretations
_COLOURS = {
    _WHITE_IS_ZERO: ("grey",),
    _BLACK_IS_ZERO: ("grey",),
    _RGB: ("red", "green", "blue"),
    _PALETTE: ("palette",),
    _CMYK: ("cyan", "magenta", "yellow", "black"),
}
_ALPHA, _DATA = "alpha", "data"
_REDUCED = 1  # the bit of a page's type that marks a preview


def read_tiff(file: BinaryIO, bands: Bands) -> Raster | None:
    """Read the picture, unless Pillow reads all that is wanted of it."""
    with pages_of(file) as pages:
        page = pages.picture[0]
        names = _band_names(pages)
        bits = np.max(page.bitspersample)
        bands = bands if bits >= 8 and page.photometric != _PALETTE else ()
        if not bands:
            _point_out(pages)
            if page.photometric > _RGB or bits < 8 or (bits == 8 and _DATA not in names):
                return None
        check_size(page.imagewidth, page.imagelength * max(1, len(names) // 4))
        array = _samples(pages)
        own = tuple(n for n, name in enumerate(names, 1) if name not in (_ALPHA, _DATA))
        bands = bands or own
        alphas = [n for n, name in enumerate(names) if name == _ALPHA and n + 1 not in bands]
        return Raster(
            split_channels(array, bands)[0],
            array[..., alphas[0]] if alphas else None,
            int(page.tags.valueof("Orientation", 1)),
            page.iccprofile if bands == own else None,
            inverted=page.photometric == _WHITE_IS_ZERO,
        )


def has_data_bands(file: BinaryIO, *, point_out: bool) -> bool:
    """Tell from the header whether a TIFF has bands that are neither colour nor alpha."""
    with pages_of(file) as pages:
        if point_out:
            _point_out(pages)
        return _DATA in _band_names(pages)


def picture_page(file: BinaryIO) -> int:
    """Give the number of the page that holds the picture, which may follow its preview."""
    with pages_of(file) as pages:
        return pages.picture[0].index


def has_unread_parts(file: BinaryIO, bands: Bands) -> bool:
    """Tell whether a TIFF has bands that are not read, or pages that may be more than previews."""
    with pages_of(file) as pages:
        names = _band_names(pages)
    if bands:
        unread = [n for n, name in enumerate(names, 1) if name != _ALPHA and n not in bands]
        return pages.has_doubtful or bool(unread)
    return pages.has_doubtful or _DATA in names


def check_opened(image: Image.Image) -> None:
    """Point out a TIFF whose data was lost when the caller opened it with Pillow."""
    tags = getattr(image, "tag_v2", {})
    is_preview = tags.get(ExifTags.Base.NewSubfileType, 0) & _REDUCED
    if DNG_VERSION in tags or (is_preview and ExifTags.Base.SubIFDs in tags):
        raise UnreadableError(CAMERA_RAW)
    if 0 in tags.get(ExifTags.Base.ExtraSamples, ()):
        warn("Pillow drops the data bands of some of these TIFF files; give their paths instead")


def _samples(pages: Pages) -> Array:
    """Read all the bands, with those of a pixel side by side."""
    if len(pages.picture) > 1:
        return np.dstack([page.asarray() for page in pages.picture])
    page = pages.picture[0]
    return np.moveaxis(page.asarray(), 0, 2) if page.axes == "SYX" else page.asarray()


def _band_names(pages: Pages) -> list[str]:
    """Name each band. One that the file declares neither a colour nor alpha holds data."""
    if len(pages.picture) > 1:
        return [_DATA] * len(pages.picture)
    page = pages.picture[0]
    names = [*_COLOURS.get(page.photometric, ("colour",) * 3)]
    names += [_ALPHA if kind else _DATA for kind in page.extrasamples]
    return (names + [_DATA] * page.samplesperpixel)[: page.samplesperpixel]


def _point_out(pages: Pages) -> None:
    """Warn of data beside a picture, and refuse a stack of bands, which has no picture to show."""
    if len(pages.picture) > 1:
        raise UnreadableError(
            f"{len(pages.picture)} pages in one file; {SPLIT_PAGES}, or if they are the channels "
            f"of one picture, {CHOOSE_BANDS}"
        )
    names = _band_names(pages)
    data = [number for number, name in enumerate(names, 1) if name == _DATA]
    bands = f"{len(names)} bands ({listed(f'{n} {name}' for n, name in enumerate(names, 1))})"
    if len(data) > 1 and names[0] == "grey":
        raise UnreadableError(f"{bands}; {CHOOSE_BANDS}")
    if data:
        warn(f"some TIFF files have {bands}, and the data is not looked at; {CHOOSE_BANDS}")
