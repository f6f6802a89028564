"""Reading an image as a viewer shows it: upright, in 8-bit sRGB or grey, and not transparent."""

import hashlib
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.util import find_spec
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, UnidentifiedImageError

from openset.base.arrays import Array
from openset.base.errors import OpensetError, UnreadableError, cause_of, warn
from openset.modalities.image.bit_depth import high_bit_of, read_high_bit
from openset.modalities.image.formats import UNSUPPORTED_SUFFIXES, diagnose, open_image
from openset.modalities.image.frames import check_still, has_other_views
from openset.modalities.image.gamma import correct_gamma, display_exponent
from openset.modalities.image.intensity import Extent, Intensity
from openset.modalities.image.raster import Bands, Raster, is_loose, raster_of
from openset.modalities.image.tiff import (
    TIFF_SIGNATURES,
    check_opened_by_pillow,
    has_data_bands,
    has_unread_parts,
    picture_page,
    read_tiff,
)
from openset.modalities.image.transparency import flatten_transparency
from openset.samples.files import NamedContent, file_digest, is_remote, open_file, suffix_of
from openset.samples.limits import TOO_MANY_PIXELS, check_size
from openset.samples.packed import PackedImage
from openset.samples.table import Source

_LOADING = threading.Lock()  # a caller may pass one lazily opened image several times
# Earlier versions read some images differently. This mark goes into the digests of those images, so
# that the cache forgets them and keeps the rest.
_REVISED = b"2"
# The keys of ``Image.info`` under which a JPEG that is decoded smaller keeps its real size: as it
# is stored, and as it is shown once it has been turned upright.
_STORED_SIZE = "openset stored size"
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
    with _open_source(source, bands, least_side) as opened:
        if isinstance(opened, Raster):
            image = _to_plain_srgb(_to_eight_bits(opened, intensity), opened.profile)
            orientation = opened.orientation
        else:
            opened.load()  # before the orientation is read: loading a TIFF applies and clears it
            image = _to_plain_srgb(opened, opened.info.get("icc_profile"), display_exponent(opened))
            orientation = opened.getexif().get(ExifTags.Base.Orientation, 1)
        image = image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image
        stored = None if isinstance(opened, Raster) else opened.info.get(_STORED_SIZE)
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
    with suppress(UnreadableError), _open_source(source, bands) as opened:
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
        with _open_source(source, bands) as opened:
            if isinstance(opened, Raster):
                return _upright_size(opened.samples.shape[1::-1], opened.orientation)
            opened.load()  # before the orientation is read, as in ``read_image``
            return _upright_size(opened.size, opened.getexif().get(ExifTags.Base.Orientation, 1))
    except UnreadableError:
        return 0, 0


def digest_of(source: Source, *, all_bands: bool = False) -> bytes:
    """Compute a fingerprint of an image's content, whatever its name. A file is not decoded.

    Parameters
    ----------
    source : str, bytes, PIL.Image.Image or ndarray
        A path, the content of an image file, or an image in memory.
    all_bands : bool, default=False
        Whether no bands were chosen. A TIFF with bands of data then gets the same warning or
        error as in reading. This is done here too because a cached image is never read.

    Returns
    -------
    bytes
        A SHA-256 digest.

    Raises
    ------
    UnreadableError
        If the file cannot be opened, or its name or header shows that it cannot be read.
    """
    source = _unwrap(source)
    with _explaining_failures():
        if isinstance(source, str):
            with open_file(_check_supported(source)) as file:
                digest = file_digest(NamedContent.of(source, file))
                revised = _reading_was_revised(file, all_bands)
            return hashlib.sha256(digest + _REVISED).digest() if revised else digest
        if isinstance(source, Image.Image):
            content = _load_pixels(source).tobytes()
            looks = [source.info.get(key) for key in ("transparency", "icc_profile")]
            orientation = source.getexif().get(ExifTags.Base.Orientation)
            form = [source.mode, source.size, source.getpalette(None), orientation, looks]
            exponent = display_exponent(source)
            if exponent != 1 or source.mode == "F":
                form += [_REVISED, exponent, source.format]
        else:
            content = source.tobytes()
            form = [source.dtype.str, source.shape]
            if is_loose(source):
                form.append(_REVISED)
        return hashlib.sha256(repr(form).encode() + content).digest()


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
    source = _unwrap(source)
    if isinstance(source, np.ndarray):
        return not bands
    if not isinstance(source, str):
        return True
    with _explaining_failures(), open_file(source) as file:
        start = file.read(4)
        if start in TIFF_SIGNATURES:
            return not has_unread_parts(file, bands)
        return not has_other_views(_read_header(file, start))


def _reading_was_revised(file: BinaryIO, all_bands: bool) -> bool:
    """Tell whether a file is of a sort that earlier versions read differently.

    Those are TIFF files with bands of data, and PNG files with an unusual gamma.
    """
    file.seek(0)
    start = file.read(4)
    if start in TIFF_SIGNATURES:
        return has_data_bands(file, point_out=all_bands)
    return start == b"\x89PNG" and display_exponent(_read_header(file, start)) != 1


def _unwrap(source: Source) -> Source:
    """Turn a file's bytes into a file in memory, and one image of a packed file into its array."""
    if isinstance(source, bytes):
        return NamedContent.of("", io.BytesIO(source))
    return source.pixels if isinstance(source, PackedImage) else source


@contextmanager
def _explaining_failures() -> Iterator[None]:
    """Turn whatever a decoder raises into an UnreadableError with a cause and a remedy."""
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


def _load_pixels(image: Image.Image) -> Image.Image:
    check_size(*image.size)
    check_opened_by_pillow(image)
    with _LOADING:
        image.load()
    return image


def _check_supported(name: str) -> str:
    suffix = suffix_of(name)
    if suffix in UNSUPPORTED_SUFFIXES:
        raise UnreadableError(f"{suffix} is not supported; export it as PNG or TIFF")
    return name


@contextmanager
def _open_source(
    source: Source, bands: Bands, least_side: int | None = None
) -> Iterator[Image.Image | Raster]:
    """Open a source as a Pillow image if Pillow reads it well enough, or else as a Raster."""
    source = _unwrap(source)
    with _explaining_failures():
        if isinstance(source, str):
            with open_file(_check_supported(source)) as file:
                yield _from_file(file, bands, least_side)
        elif isinstance(source, Image.Image):
            yield high_bit_of(_load_pixels(source)) or source
        else:
            yield raster_of(source, bands)


def _from_file(file: BinaryIO, bands: Bands, least_side: int | None) -> Image.Image | Raster:
    start = file.read(256)
    is_tiff = start.startswith(TIFF_SIGNATURES)
    raster = read_tiff(file, bands) if is_tiff else None
    if raster:
        return raster
    image = _read_header(file, start)
    check_still(image)
    if is_tiff:
        image.seek(picture_page(file))
    if bands:
        warn("bands are chosen only from TIFF files and arrays; other images are read as they look")
    width, height = image.size
    if least_side and image.format in ("JPEG", "MPO") and width * height:
        image.info[_STORED_SIZE] = image.size
        image.draft(None, (least_side, least_side))
    # A progressive JPEG takes the memory of its full size, however small it is decoded.
    shrinking = 1 if image.info.get("progressive") else (width / max(1, image.width)) ** 2
    check_size(width, height, shrinking or 1)
    return read_high_bit(image, file) or image


def _read_header(file: BinaryIO, start: bytes) -> ImageFile.ImageFile:
    try:
        return open_image(file)
    except UnidentifiedImageError as error:
        raise UnreadableError(diagnose(start)) from error


def _to_eight_bits(raster: Raster, intensity: Intensity) -> Image.Image:
    samples = raster.samples if raster.samples.dtype == np.uint8 else intensity.to_bytes(raster)
    alpha = raster.alpha
    if alpha is not None and alpha.dtype != np.uint8:
        opaque = _opaque_value(alpha)
        alpha = np.rint(np.nan_to_num(alpha / opaque).clip(0, 1) * 255).astype(np.uint8)
    return _image_of(np.invert(samples) if raster.inverted else samples, alpha)


def _opaque_value(alpha: Array) -> int:
    """Tell from an alpha channel's type and values which value stands for fully opaque."""
    if alpha.dtype.kind == "u" and alpha.dtype.itemsize == 2:
        return 2**16 - 1
    return 1 if alpha.dtype.kind == "f" and alpha.max() <= 1 else 255


def _image_of(samples: Array, alpha: Array | None) -> Image.Image:
    pixels = samples if alpha is None else np.dstack([samples, alpha])
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _to_plain_srgb(image: Image.Image, profile: bytes | None, exponent: float = 1) -> Image.Image:
    """Bring the colours to sRGB, with a plain ground wherever the image is transparent."""
    grey = image.mode in ("1", "L", "LA", "La")
    if image.has_transparency_data:
        image = flatten_transparency(
            correct_gamma(_convert(image, "LA" if grey else "RGBA"), exponent)
        )
    elif image.mode != "CMYK":
        image = correct_gamma(_convert(image, "L" if grey else "RGB"), exponent)
    transform = _srgb_transform(profile, image.mode) if profile else None
    if transform:
        return transform.apply(image)
    return image if grey else _convert(image, "RGB")


def _convert(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


@lru_cache(maxsize=16)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Build the transform, unless the profile is sRGB or so damaged that viewers ignore it."""
    try:
        source = ImageCms.getOpenProfile(io.BytesIO(profile))
        if ImageCms.getProfileDescription(source).startswith("sRGB"):
            return None
        target = ImageCms.createProfile("sRGB")
        # Without its one-pixel cache a transform can be shared between threads.
        return ImageCms.buildTransform(source, target, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except ImageCms.PyCMSError:
        return None
