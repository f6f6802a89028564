"""Reading an image as a viewer shows it: upright, 8-bit sRGB or grey, on white."""

import hashlib
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from openset.base.arrays import Array
from openset.base.errors import OpensetError, UnreadableError, cause_of
from openset.modalities.image.bit_depth import (
    TIFF_SIGNATURES,
    HighBitDepth,
    high_bit_of,
    read_high_bit,
    read_high_bit_tiff,
    split_channels,
)
from openset.modalities.image.formats import UNSUPPORTED_SUFFIXES, diagnose, open_image
from openset.modalities.image.intensity import Extent, Intensity
from openset.samples.files import file_digest, is_remote, open_file, suffix_of
from openset.samples.limits import TOO_MANY_PIXELS, check_size
from openset.samples.packed import Packed
from openset.samples.table import Source

_LOADING = threading.Lock()  # a caller may pass one lazily opened image several times
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_image(source: Source, intensity: Intensity, least_side: int | None = None) -> Image.Image:
    """Read the picture in mode L or RGB. A JPEG may be decoded smaller, down to ``least_side``."""
    with _opened(source, least_side) as opened:
        if isinstance(opened, HighBitDepth):
            image, profile = _narrowed(opened, intensity), opened.profile
            orientation = opened.orientation
        else:
            opened.load()  # before the orientation is read: loading a TIFF applies and clears it
            image, profile = opened, opened.info.get("icc_profile")
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        image = _flattened(image, profile)
        return image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image


def extent_of(source: Source) -> Extent | None:
    """Find the values that a high-bit-depth image uses. Other and unreadable ones give None."""
    if is_remote(source) and suffix_of(str(source)) in (".jpg", ".jpeg"):  # not worth a download
        return None
    try:
        with _opened(source) as opened:
            return Extent.of(opened.samples) if isinstance(opened, HighBitDepth) else None
    except UnreadableError:
        return None


def side_of(source: Source) -> int:
    """Find the longer side. An unreadable image gives 0."""
    try:
        with _opened(source) as opened:
            return int(
                max(opened.samples.shape[:2] if isinstance(opened, HighBitDepth) else opened.size)
            )
    except UnreadableError:
        return 0


def digest_of(source: Source) -> bytes:
    """Digest an image's content, whatever its name."""
    source = source.pixels if isinstance(source, Packed) else source
    with _explained():
        if isinstance(source, str):
            return file_digest(_supported(source))
        if isinstance(source, Image.Image):
            content = _loaded(source).tobytes()
            looks = [source.info.get(key) for key in ("transparency", "icc_profile")]
            orientation = source.getexif().get(ExifTags.Base.Orientation)
            form = [source.mode, source.size, source.getpalette(None), orientation, looks]
        else:
            content, form = source.tobytes(), [source.dtype.str, source.shape]
        return hashlib.sha256(repr(form).encode() + content).digest()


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
        if "truncated" in str(error).lower():
            raise UnreadableError("truncated image; copy it again") from error
        raise UnreadableError(f"damaged image ({cause_of(error)}); copy it again") from error


def _loaded(image: Image.Image) -> Image.Image:
    check_size(*image.size)
    with _LOADING:
        image.load()
    return image


def _supported(name: str) -> str:
    if (suffix := Path(name).suffix).lower() in UNSUPPORTED_SUFFIXES:
        raise UnreadableError(f"{suffix} is not supported; export it as PNG or TIFF")
    return name


@contextmanager
def _opened(source: Source, least_side: int | None = None) -> Iterator[Image.Image | HighBitDepth]:
    source = source.pixels if isinstance(source, Packed) else source
    with _explained():
        if isinstance(source, str):
            with open_file(_supported(source)) as file:
                yield _from_file(file, least_side)
        elif isinstance(source, Image.Image):
            yield high_bit_of(_loaded(source)) or source
        else:
            samples, alpha = split_channels(source)
            yield (
                _image_of(samples, alpha)
                if source.dtype == np.uint8
                else HighBitDepth(samples, alpha)
            )


def _from_file(file: BinaryIO, least_side: int | None) -> Image.Image | HighBitDepth:
    start = file.read(256)
    if start.startswith(TIFF_SIGNATURES) and (deep := read_high_bit_tiff(file)):
        return deep
    try:
        image = open_image(file)
    except UnidentifiedImageError as error:
        raise UnreadableError(diagnose(start)) from error
    check_size(*image.size)
    if least_side and image.format in ("JPEG", "MPO"):
        image.draft(None, (least_side, least_side))
    return read_high_bit(image, file) or image


def _narrowed(deep: HighBitDepth, intensity: Intensity) -> Image.Image:
    samples, alpha = intensity.to_bytes(deep.samples), deep.alpha
    if alpha is not None:
        opaque = 1 if alpha.dtype.kind == "f" and alpha.max() <= 1 else 255
        opaque = 2**16 - 1 if alpha.dtype.itemsize == 2 and alpha.dtype.kind == "u" else opaque
        alpha = np.rint(np.nan_to_num(alpha / opaque).clip(0, 1) * 255).astype(np.uint8)
    return _image_of(np.invert(samples) if deep.inverted else samples, alpha)


def _image_of(samples: Array, alpha: Array | None) -> Image.Image:
    pixels = samples if alpha is None else np.dstack([samples, alpha])
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _flattened(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Bring the colours to sRGB, with white wherever the image is transparent."""
    grey = image.mode in ("1", "L", "LA", "La")
    if image.has_transparency_data:
        layer = _converted(image, "LA" if grey else "RGBA")
        image = Image.new("L" if grey else "RGB", image.size, "white")
        image.paste(layer, mask=layer)
    elif image.mode != "CMYK":
        image = _converted(image, "L" if grey else "RGB")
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
