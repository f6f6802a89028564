"""Reading an image as a viewer shows it: upright, 8-bit sRGB or grey, on a plain ground."""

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
from openset.modalities.image.gamma import corrected, display_exponent
from openset.modalities.image.intensity import Extent, Intensity
from openset.modalities.image.raster import Bands, Raster, is_loose, raster_of
from openset.modalities.image.tiff import (
    TIFF_SIGNATURES,
    check_opened,
    has_data_bands,
    has_unread_parts,
    picture_page,
    read_tiff,
)
from openset.modalities.image.transparency import on_ground
from openset.samples.files import Held, file_digest, is_remote, open_file, suffix_of
from openset.samples.limits import TOO_MANY_PIXELS, check_size
from openset.samples.packed import Packed
from openset.samples.table import Source

_LOADING = threading.Lock()  # a caller may pass one lazily opened image several times
# This goes into the digest of what an earlier reader took for another picture, so that the cache
# forgets those images and keeps the rest.
_REVISED = b"2"
_STORED_SIZE, FULL_SIZE = "openset stored size", "openset full size"  # of a JPEG decoded smaller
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
    """Read the picture in mode L or RGB. A JPEG may be decoded smaller, down to ``least_side``."""
    with _opened(source, bands, least_side) as opened:
        if isinstance(opened, Raster):
            image = _flattened(_narrowed(opened, intensity), opened.profile)
            orientation = opened.orientation
        else:
            opened.load()  # before the orientation is read: loading a TIFF applies and clears it
            image = _flattened(opened, opened.info.get("icc_profile"), display_exponent(opened))
            orientation = opened.getexif().get(ExifTags.Base.Orientation, 1)
        image = image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image
        if not isinstance(opened, Raster) and (stored := opened.info.get(_STORED_SIZE)):
            image.info[FULL_SIZE] = _upright(stored, orientation)
        return image


def _upright(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return size[::-1] if orientation in (5, 6, 7, 8) else size


def extent_of(source: Source, bands: Bands = ()) -> Extent | None:
    """Find the values that a high-bit-depth image uses. Other and unreadable ones give None."""
    if is_remote(source) and suffix_of(str(source)) in (".jpg", ".jpeg"):  # not worth a download
        return None
    with suppress(UnreadableError), _opened(source, bands) as opened:
        if isinstance(opened, Raster) and opened.samples.dtype != np.uint8:
            return Extent.of(opened)
    return None


def size_of(source: Source, bands: Bands = ()) -> tuple[int, int]:
    """Find the width and height as they are displayed. An unreadable image gives zeros."""
    try:
        with _opened(source, bands) as opened:
            if isinstance(opened, Raster):
                return _upright(opened.samples.shape[1::-1], opened.orientation)
            opened.load()  # as in reading
            return _upright(opened.size, opened.getexif().get(ExifTags.Base.Orientation, 1))
    except UnreadableError:
        return 0, 0


def digest_of(source: Source, *, all_bands: bool = False) -> bytes:
    """Digest an image's content, whatever its name.

    With ``all_bands``, data bands are pointed out as in reading, which a cached image is spared.
    """
    source = _unwrapped(source)
    with _explained():
        if isinstance(source, str):
            with open_file(_supported(source)) as file:
                digest, revised = file_digest(Held.of(source, file)), _is_revised(file, all_bands)
            return hashlib.sha256(digest + _REVISED).digest() if revised else digest
        if isinstance(source, Image.Image):
            content = _loaded(source).tobytes()
            looks = [source.info.get(key) for key in ("transparency", "icc_profile")]
            orientation = source.getexif().get(ExifTags.Base.Orientation)
            form = [source.mode, source.size, source.getpalette(None), orientation, looks]
            if (exponent := display_exponent(source)) != 1 or source.mode == "F":
                form += [_REVISED, exponent, source.format]
        else:
            content, form = source.tobytes(), [source.dtype.str, source.shape]
            form += [_REVISED] * is_loose(source)
        return hashlib.sha256(repr(form).encode() + content).digest()


def is_read_whole(source: Source, bands: Bands = ()) -> bool:
    """Tell whether the picture that is read shows all that its source holds."""
    source = _unwrapped(source)
    if isinstance(source, np.ndarray):
        return not bands
    if not isinstance(source, str):
        return True
    with _explained(), open_file(source) as file:
        if (start := file.read(4)) in TIFF_SIGNATURES:
            return not has_unread_parts(file, bands)
        return not has_other_views(_header(file, start))


def _is_revised(file: BinaryIO, all_bands: bool) -> bool:
    """Tell from its header whether a file has data bands or an unusual gamma."""
    file.seek(0)
    if (start := file.read(4)) in TIFF_SIGNATURES:
        return has_data_bands(file, point_out=all_bands)
    return start == b"\x89PNG" and display_exponent(_header(file, start)) != 1


def _unwrapped(source: Source) -> Source:
    if isinstance(source, bytes):
        return Held.of("", io.BytesIO(source))
    return source.pixels if isinstance(source, Packed) else source


@contextmanager
def _explained() -> Iterator[None]:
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


def _loaded(image: Image.Image) -> Image.Image:
    check_size(*image.size)
    check_opened(image)
    with _LOADING:
        image.load()
    return image


def _supported(name: str) -> str:
    if (suffix := suffix_of(name)) in UNSUPPORTED_SUFFIXES:
        raise UnreadableError(f"{suffix} is not supported; export it as PNG or TIFF")
    return name


@contextmanager
def _opened(
    source: Source, bands: Bands, least_side: int | None = None
) -> Iterator[Image.Image | Raster]:
    source = _unwrapped(source)
    with _explained():
        if isinstance(source, str):
            with open_file(_supported(source)) as file:
                yield _from_file(file, bands, least_side)
        elif isinstance(source, Image.Image):
            yield high_bit_of(_loaded(source)) or source
        else:
            yield raster_of(source, bands)


def _from_file(file: BinaryIO, bands: Bands, least_side: int | None) -> Image.Image | Raster:
    start = file.read(256)
    if start.startswith(TIFF_SIGNATURES) and (raster := read_tiff(file, bands)):
        return raster
    image = _header(file, start)
    check_still(image)
    if start.startswith(TIFF_SIGNATURES):
        image.seek(picture_page(file))
    if bands:
        warn("bands are chosen only from TIFF files and arrays; other images are read as they look")
    width, height = image.size
    if least_side and image.format in ("JPEG", "MPO") and width * height:
        image.info[_STORED_SIZE] = image.size
        image.draft(None, (least_side, least_side))
    # A progressive JPEG is held whole, however small it comes out.
    shrinking = 1 if image.info.get("progressive") else (width / max(1, image.width)) ** 2
    check_size(width, height, shrinking or 1)
    return read_high_bit(image, file) or image


def _header(file: BinaryIO, start: bytes) -> ImageFile.ImageFile:
    try:
        return open_image(file)
    except UnidentifiedImageError as error:
        raise UnreadableError(diagnose(start)) from error


def _narrowed(deep: Raster, intensity: Intensity) -> Image.Image:
    samples = deep.samples if deep.samples.dtype == np.uint8 else intensity.to_bytes(deep)
    alpha = deep.alpha
    if alpha is not None and alpha.dtype != np.uint8:
        opaque = 1 if alpha.dtype.kind == "f" and alpha.max() <= 1 else 255
        opaque = 2**16 - 1 if alpha.dtype.itemsize == 2 and alpha.dtype.kind == "u" else opaque
        alpha = np.rint(np.nan_to_num(alpha / opaque).clip(0, 1) * 255).astype(np.uint8)
    return _image_of(np.invert(samples) if deep.inverted else samples, alpha)


def _image_of(samples: Array, alpha: Array | None) -> Image.Image:
    pixels = samples if alpha is None else np.dstack([samples, alpha])
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _flattened(image: Image.Image, profile: bytes | None, exponent: float = 1) -> Image.Image:
    """Bring the colours to sRGB, with a plain ground wherever the image is transparent."""
    grey = image.mode in ("1", "L", "LA", "La")
    if image.has_transparency_data:
        image = on_ground(corrected(_converted(image, "LA" if grey else "RGBA"), exponent))
    elif image.mode != "CMYK":
        image = corrected(_converted(image, "L" if grey else "RGB"), exponent)
    if profile and (transform := _to_srgb(profile, image.mode)):
        return transform.apply(image)
    return image if grey else _converted(image, "RGB")


def _converted(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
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
