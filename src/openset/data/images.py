"""Reading an image as a viewer shows it: upright, 8-bit sRGB or grey, on white."""

import hashlib
import io
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from openset.base.arrays import Array
from openset.base.errors import OpensetError, UnreadableError, cause_of
from openset.data.deep import (
    TIFF_SIGNATURES,
    Deep,
    deep_of,
    read_deep,
    read_deep_tiff,
    split_channels,
)
from openset.data.files import is_remote, open_file
from openset.data.formats import UNSUPPORTED_SUFFIXES, diagnose, open_image, suffix_of
from openset.data.intensity import Extent, Intensity
from openset.data.limits import TOO_MANY_PIXELS, check_size
from openset.data.packed import Packed

# A path, a Pillow image, or an array of height x width (x channels). Where the samples are graphs,
# whatever ``read_graph`` takes.
Source = str | Image.Image | Array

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
    """The picture in mode L or RGB. A JPEG may be decoded smaller, down to ``least_side``."""
    with _opened(source, least_side) as opened:
        if isinstance(opened, Deep):
            image, profile = _narrowed(opened, intensity), opened.profile
            orientation = opened.orientation
        else:
            opened.load()  # before the orientation is read: loading a TIFF applies and clears it
            image, profile = opened, opened.info.get("icc_profile")
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        image = _flattened(image, profile)
        return image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image


def extent_of(source: Source) -> Extent | None:
    """The values that a high-bit-depth image uses; None for others, and for unreadable ones."""
    if is_remote(source) and suffix_of(str(source)) in (".jpg", ".jpeg"):  # not worth a download
        return None
    try:
        with _opened(source) as opened:
            return Extent.of(opened.samples) if isinstance(opened, Deep) else None
    except UnreadableError:
        return None


def shape_of(source: Source, intensity: Intensity) -> tuple[int, int] | None:
    """Width and height as displayed; None for an unreadable image."""
    try:
        return read_image(source, intensity).size
    except UnreadableError:
        return None


def side_of(source: Source) -> int:
    """The longer side; 0 for an unreadable image."""
    try:
        with _opened(source) as opened:
            return int(max(opened.samples.shape[:2] if isinstance(opened, Deep) else opened.size))
    except UnreadableError:
        return 0


def digest_of(source: Source) -> bytes:
    """Equal for equal content, whatever the name."""
    source = source.pixels if isinstance(source, Packed) else source
    with _explained():
        if isinstance(source, str):
            with _open_file(source) as file:
                return hashlib.file_digest(cast(io.BufferedIOBase, file), "sha256").digest()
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


def _open_file(name: str) -> AbstractContextManager[BinaryIO]:
    if (suffix := Path(name).suffix).lower() in UNSUPPORTED_SUFFIXES:
        raise UnreadableError(f"{suffix} is not supported; export it as PNG or TIFF")
    return open_file(name)


@contextmanager
def _opened(source: Source, least_side: int | None = None) -> Iterator[Image.Image | Deep]:
    source = source.pixels if isinstance(source, Packed) else source
    with _explained():
        if isinstance(source, str):
            with _open_file(source) as file:
                yield _from_file(file, least_side)
        elif isinstance(source, Image.Image):
            yield deep_of(_loaded(source)) or source
        else:
            samples, alpha = split_channels(source)
            yield _image_of(samples, alpha) if source.dtype == np.uint8 else Deep(samples, alpha)


def _from_file(file: BinaryIO, least_side: int | None) -> Image.Image | Deep:
    start = file.read(256)
    if start.startswith(TIFF_SIGNATURES) and (deep := read_deep_tiff(file)):
        return deep
    try:
        image = open_image(file)
    except UnidentifiedImageError as error:
        raise UnreadableError(diagnose(start)) from error
    check_size(*image.size)
    if least_side and image.format in ("JPEG", "MPO"):
        image.draft(None, (least_side, least_side))
    return read_deep(image, file) or image


def _narrowed(deep: Deep, intensity: Intensity) -> Image.Image:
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
    """Colours in sRGB, with white wherever the image is transparent."""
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
    """None for sRGB itself, and for a profile that viewers would ignore as damaged."""
    try:
        source = ImageCms.getOpenProfile(io.BytesIO(profile))
        if ImageCms.getProfileDescription(source).startswith("sRGB"):
            return None
        target = ImageCms.createProfile("sRGB")
        # Without its one-pixel cache a transform can be shared between threads.
        return ImageCms.buildTransform(source, target, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except ImageCms.PyCMSError:
        return None
