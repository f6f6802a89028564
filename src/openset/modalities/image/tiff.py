"""The TIFF files that Pillow would read in part: deep ones, and those with bands of data."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from openset.base.errors import UnreadableError, listed, warn
from openset.modalities.image.raster import CHOOSE_BANDS, Bands, Raster, split_channels
from openset.samples.limits import check_size

if TYPE_CHECKING:
    from tifffile import TiffPage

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


def read_tiff(file: BinaryIO, bands: Bands) -> Raster | None:
    """Read the first page, unless Pillow reads all that is wanted of it."""
    with _first_page(file) as page:
        names, bits = _band_names(page), np.max(page.bitspersample)
        bands = bands if bits >= 8 and page.photometric != _PALETTE else ()
        if not bands:
            _point_out(names)
            if page.photometric > _RGB or bits < 8 or (bits == 8 and _DATA not in names):
                return None
        check_size(page.imagewidth, page.imagelength * page.imagedepth * max(1, len(names) // 4))
        array = page.asarray()
        array = np.moveaxis(array, 0, 2) if page.axes == "SYX" else array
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
    with _first_page(file) as page:
        names = _band_names(page)
    if point_out:
        _point_out(names)
    return _DATA in names


def check_opened(image: Image.Image) -> None:
    """Point out a TIFF whose data bands were lost when the caller opened it with Pillow."""
    if 0 in getattr(image, "tag_v2", {}).get(ExifTags.Base.ExtraSamples, ()):
        warn("Pillow drops the data bands of some of these TIFF files; give their paths instead")


@contextmanager
def _first_page(file: BinaryIO) -> Iterator["TiffPage"]:
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file, name="image") as tiff:
        yield tiff.pages.first


def _band_names(page: "TiffPage") -> list[str]:
    """Name each band. One that the file declares neither a colour nor alpha holds data."""
    names = [*_COLOURS.get(page.photometric, ("colour",) * 3)]
    names += [_ALPHA if kind else _DATA for kind in page.extrasamples]
    return (names + [_DATA] * page.samplesperpixel)[: page.samplesperpixel]


def _point_out(names: list[str]) -> None:
    """Warn of data beside a picture, and refuse a stack of bands, which has no picture to show."""
    data = [number for number, name in enumerate(names, 1) if name == _DATA]
    bands = f"{len(names)} bands ({listed(f'{n} {name}' for n, name in enumerate(names, 1))})"
    if len(data) > 1 and names[0] == "grey":
        raise UnreadableError(f"{bands}; {CHOOSE_BANDS}")
    if data:
        warn(f"some TIFF files have {bands}, and the data is not looked at; {CHOOSE_BANDS}")
