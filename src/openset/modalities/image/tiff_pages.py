"""Finding which of a TIFF file's pages hold its picture.

Beside the picture there may be previews, masks and a pyramid's levels, which add nothing to it.
Grey pages of one size and type are the picture's bands, as a microscope's channels are. A file with
any other pages, or with a camera's raw data, has no single picture to read and is refused.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO

from openset.base.errors import UnreadableError
from openset.modalities.image.formats import CAMERA_RAW

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

DNG_VERSION = 50706  # the tag that every DNG file has
SPLIT_PAGES = "save each page as a file of its own"

_SENSOR_DATA = (32803, 34892)  # the photometric interpretations "colour filter array", "linear raw"
_GREY = (0, 1)  # the photometric interpretations of grey pictures
# Canon's CR2 raw files have this mark at this offset.
_CR2_MARK = b"CR\x02"
_CR2_MARK_AT = 8
_MOST_PAGES = 1024  # more than a hyperspectral camera has bands


@dataclass(frozen=True)
class Pages:
    """The pages of a TIFF file that make up its picture.

    Attributes
    ----------
    picture : list of tifffile.TiffPage
        One page, or one page for each band.
    has_doubtful : bool
        Whether another page was taken for a preview by its size alone, with no tag that says so.
    """

    picture: list["TiffPage"]
    has_doubtful: bool


@contextmanager
def pages_of(file: BinaryIO) -> Iterator[Pages]:
    """Open a TIFF file and find its picture, without decoding any pixels.

    Parameters
    ----------
    file : binary file
        The open file, at any position.

    Yields
    ------
    Pages
        The picture's pages, which can be read inside the ``with`` block.

    Raises
    ------
    UnreadableError
        If the file is a camera's raw file, or holds several pictures.
    """
    import tifffile

    file.seek(_CR2_MARK_AT)
    if file.read(len(_CR2_MARK)) == _CR2_MARK:
        raise UnreadableError(CAMERA_RAW)
    file.seek(0)
    with tifffile.TiffFile(file, name="image") as tiff:
        yield _find_picture(tiff)


def _find_picture(tiff: "TiffFile") -> Pages:
    if _is_raw(tiff.pages.first):
        raise UnreadableError(CAMERA_RAW)
    if len(tiff.pages) > _MOST_PAGES:
        raise UnreadableError(f"{len(tiff.pages):,} pages in one file; {SPLIT_PAGES}")
    pages = [page.aspage() for page in tiff.pages]
    full = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
    largest = max(full, key=_area)
    picture = [page for page in full if not _may_be_preview(page, largest)]
    if len(picture) > 1 and not all(_is_band(page, largest) for page in picture):
        raise UnreadableError(f"{len(picture)} pages in one file; {SPLIT_PAGES}")
    if largest.imagedepth > 1 or _is_stack_in_one_page(tiff):
        raise UnreadableError("a stack of pictures in one file; save each as a file of its own")
    return Pages(picture, has_doubtful=len(picture) < len(full))


def _is_raw(first: "TiffPage") -> bool:
    """Tell by its first page whether a file is a camera's raw file.

    Most cameras put a preview on the first page, and the sensor's data in a page below it.
    """
    if DNG_VERSION in first.tags or first.photometric in _SENSOR_DATA:
        return True
    below = (page.aspage() for page in first.pages or ())
    return any(page.photometric in _SENSOR_DATA or _area(page) > _area(first) for page in below)


def _area(page: "TiffPage") -> int:
    return page.imagewidth * page.imagelength


def _may_be_preview(page: "TiffPage", largest: "TiffPage") -> bool:
    """Tell whether a page has the shape of the largest one, shrunk and rounded to whole pixels."""
    if page.is_multipage or _area(page) >= _area(largest):
        return False
    # Cross-multiplying compares the two aspect ratios, with about a pixel to spare.
    skew = abs(page.imagewidth * largest.imagelength - page.imagelength * largest.imagewidth)
    return skew <= max(largest.imagewidth, largest.imagelength)


def _is_band(page: "TiffPage", largest: "TiffPage") -> bool:
    """Tell whether a page could be one band of a picture: grey, and shaped like the largest."""
    is_grey = page.photometric in _GREY and page.samplesperpixel == 1 and page.bitspersample >= 8
    return is_grey and page.shape == largest.shape and page.dtype == largest.dtype


def _is_stack_in_one_page(tiff: "TiffFile") -> bool:
    """Tell whether a file that describes one page has further pictures after that page's data.

    ImageJ, MetaMorph and tifffile may all write such files.
    """
    first = tiff.pages.first
    if len(tiff.pages) > 1 or not (first.is_imagej or first.is_stk or first.is_shaped):
        return False
    has_room = first.dataoffsets[0] + 2 * first.nbytes <= tiff.filehandle.size
    return has_room and tiff.series[0].size > first.size
