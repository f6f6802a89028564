"""An image is opened here from wherever it is held, and a failure to decode it is explained."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import BinaryIO

from PIL import Image, ImageFile, UnidentifiedImageError

from openset.base.errors import OpensetError, UnreadableError, cause_of, warn
from openset.modalities.image.bit_depth import high_bit_of, read_high_bit
from openset.modalities.image.formats import UNSUPPORTED_SUFFIXES, diagnose, open_image
from openset.modalities.image.frames import check_still
from openset.modalities.image.raster import Bands, Raster, raster_of
from openset.modalities.image.tiff import (
    TIFF_SIGNATURES,
    check_opened_by_pillow,
    picture_page,
    read_tiff,
)
from openset.samples.files import NamedContent, open_file, suffix_of
from openset.samples.limits import TOO_MANY_PIXELS, check_size
from openset.samples.packed import PackedImage
from openset.samples.table import Source

_LOADING = threading.Lock()  # a caller may pass one lazily opened image several times
# The key of ``Image.info`` under which a JPEG that is decoded smaller keeps its size as stored.
STORED_SIZE = "openset stored size"


def unwrap_source(source: Source) -> Source:
    """Turn a file's bytes into a file in memory, and one image of a packed file into its array.

    Parameters
    ----------
    source : str, bytes, PIL.Image.Image or ndarray
        A path, the content of an image file, or an image in memory.

    Returns
    -------
    str, PIL.Image.Image or ndarray
        A name that ``open_file`` can open, or an image in memory. Any other source is unchanged.
    """
    if isinstance(source, bytes):
        return NamedContent.of("", io.BytesIO(source))
    return source.pixels if isinstance(source, PackedImage) else source


@contextmanager
def explaining_failures() -> Iterator[None]:
    """Turn whatever a decoder raises into an UnreadableError with a cause and a remedy.

    An OpensetError, a MemoryError and a warning that is raised all pass through as they are.

    Raises
    ------
    UnreadableError
        If the code inside the ``with`` block raises anything else.
    """
    try:
        yield
    except OpensetError:
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableError(TOO_MANY_PIXELS) from error
    except Exception as error:  # decoders raise anything on damaged bytes
        if isinstance(error, Warning | MemoryError):
            raise
        if "imagecodecs" in str(error) and not find_spec("imagecodecs"):
            raise UnreadableError("it needs more codecs; run pip install imagecodecs") from error
        if "truncated" in str(error).lower():
            raise UnreadableError("truncated image; copy it again") from error
        raise UnreadableError(f"damaged image ({cause_of(error)}); copy it again") from error


def load_pixels(image: Image.Image) -> Image.Image:
    """Decode a Pillow image that the caller gave, which may have been opened lazily.

    Parameters
    ----------
    image : PIL.Image.Image
        The caller's image. Several threads may pass the same one.

    Returns
    -------
    PIL.Image.Image
        The same image, with its pixels in memory.

    Raises
    ------
    UnreadableError
        If the image is too large, or is only the preview in a camera's raw file.
    """
    check_size(*image.size)
    check_opened_by_pillow(image)
    with _LOADING:
        image.load()
    return image


def check_supported(name: str) -> str:
    """Refuse a file whose suffix names a format of image that cannot be read.

    Parameters
    ----------
    name : str
        The file's path or address.

    Returns
    -------
    str
        The same name, to be opened.

    Raises
    ------
    UnreadableError
        If the suffix is one of ``UNSUPPORTED_SUFFIXES``.
    """
    suffix = suffix_of(name)
    if suffix in UNSUPPORTED_SUFFIXES:
        raise UnreadableError(f"{suffix} is not supported; export it as PNG or TIFF")
    return name


@contextmanager
def open_source(
    source: Source, bands: Bands, least_side: int | None = None
) -> Iterator[Image.Image | Raster]:
    """Open a source as a Pillow image if Pillow reads it well enough, or else as a Raster.

    Parameters
    ----------
    source : str, bytes, PIL.Image.Image or ndarray
        A path, the content of an image file, or an image in memory.
    bands : tuple of int
        The bands of a TIFF file or an array to look at, counted from 1. Empty means the colours.
    least_side : int, optional
        A JPEG may be decoded at a smaller size, as long as both its sides keep this many pixels.
        The size at which it is stored is then in ``info[STORED_SIZE]``.

    Yields
    ------
    PIL.Image.Image or Raster
        The picture, which may not be decoded yet. Its file stays open inside the ``with`` block.

    Raises
    ------
    UnreadableError
        If the source cannot be opened, or if decoding it inside the ``with`` block fails.
    """
    source = unwrap_source(source)
    with explaining_failures():
        if isinstance(source, str):
            with open_file(check_supported(source)) as file:
                yield _from_file(file, bands, least_side)
        elif isinstance(source, Image.Image):
            yield high_bit_of(load_pixels(source)) or source
        else:
            yield raster_of(source, bands)


def _from_file(file: BinaryIO, bands: Bands, least_side: int | None) -> Image.Image | Raster:
    """Do the work of ``open_source`` for a file, and check its size before it is decoded."""
    start = file.read(256)
    is_tiff = start.startswith(TIFF_SIGNATURES)
    raster = read_tiff(file, bands) if is_tiff else None
    if raster:
        return raster
    image = read_header(file, start)
    check_still(image)
    if is_tiff:
        image.seek(picture_page(file))
    if bands:
        warn("bands are chosen only from TIFF files and arrays; other images are read as they look")
    width, height = image.size
    if least_side and image.format in ("JPEG", "MPO") and width * height:
        image.info[STORED_SIZE] = image.size
        image.draft(None, (least_side, least_side))  # this shrinks ``image.size`` too
    # A progressive JPEG takes the memory of its full size, however small it is decoded.
    shrinking = 1 if image.info.get("progressive") else (width / max(1, image.width)) ** 2
    check_size(width, height, shrinking or 1)
    return read_high_bit(image, file) or image


def read_header(file: BinaryIO, start: bytes) -> ImageFile.ImageFile:
    """Open an image file with Pillow, which leaves its pixels to be decoded later.

    Parameters
    ----------
    file : binary file
        The open file.
    start : bytes
        The file's first bytes, by which an error can tell what the file is instead.

    Returns
    -------
    PIL.ImageFile.ImageFile
        The image, whose size, mode and metadata are known.

    Raises
    ------
    UnreadableError
        If the file is not an image in a format that can be read.
    """
    try:
        return open_image(file)
    except UnidentifiedImageError as error:
        raise UnreadableError(diagnose(start)) from error
