"""The full samples of files with more than 8 bits a channel.

Pillow keeps only the top byte of 16-bit colour, which leaves 12-bit data 16 levels, and cannot
open floating-point colour at all.
"""

from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile

from openset.base.arrays import Array
from openset.base.errors import UnreadableError
from openset.samples.limits import check_size

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_DEPTH_AT = 24


@dataclass(frozen=True)
class HighBitDepth:
    samples: Array  # height x width x (1 or 3)
    alpha: Array | None = None
    orientation: int = 1
    profile: bytes | None = None
    inverted: bool = False


def split_channels(array: Array) -> tuple[Array, Array | None]:
    """Part the colour and alpha of a grey, grey-alpha, RGB or RGBA array."""
    array = array[..., None] if array.ndim == 2 else array
    if array.ndim != 3 or not 1 <= array.shape[2] <= 4 or array.dtype.kind not in "iuf":
        raise UnreadableError(
            f"{array.dtype} samples of shape {array.shape} are not an image; "
            "give height x width, or height x width x 1 to 4 channels"
        )
    check_size(array.shape[1], array.shape[0])
    return (array, None) if array.shape[2] % 2 else (array[..., :-1], array[..., -1])


def read_high_bit_tiff(file: BinaryIO) -> HighBitDepth | None:
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file, name="image") as tiff:
        page = tiff.pages.first
        kind = tifffile.PHOTOMETRIC
        plain = page.photometric in (kind.MINISBLACK, kind.MINISWHITE, kind.RGB)
        if np.max(page.bitspersample) <= 8 or not plain:
            return None
        check_size(page.imagewidth, page.imagelength * page.imagedepth)
        colours = 3 if page.photometric == kind.RGB else 1
        if page.samplesperpixel > colours + 1:
            raise UnreadableError(f"{page.samplesperpixel} bands; save it as grey or RGB")
        array = page.asarray()
        samples, alpha = split_channels(np.moveaxis(array, 0, 2) if page.axes == "SYX" else array)
        return HighBitDepth(
            samples,
            alpha if any(page.extrasamples) else None,  # an extra sample of kind 0 is not alpha
            int(page.tags.valueof("Orientation", 1)),
            page.iccprofile,
            inverted=page.photometric == kind.MINISWHITE,
        )


def read_high_bit(image: ImageFile.ImageFile, file: BinaryIO) -> HighBitDepth | None:
    """Read the full samples of ``file``, which Pillow opened as ``image``, unless it has 8 bits."""
    file.seek(_PNG_DEPTH_AT)
    if image.format == "PNG" and file.read(1) == b"\x10":
        import imagecodecs

        file.seek(0)
        array = imagecodecs.png_decode(file.read())
    elif image.format == "PPM" and image.mode == "RGB" and _netpbm_top(image) == 2**16 - 1:
        file.seek(image.tile[0].offset)
        shape = (image.height, image.width, 3)
        array = np.frombuffer(file.read(2 * int(np.prod(shape))), ">u2").reshape(shape)
    else:
        return high_bit_of(image)
    return _described(array, image)


def high_bit_of(image: Image.Image) -> HighBitDepth | None:
    """Take the samples of an image in one of Pillow's high-bit-depth modes, which are all grey."""
    return _described(np.asarray(image), image) if image.mode.startswith(("I", "F")) else None


def _described(array: Array, image: Image.Image) -> HighBitDepth:
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return HighBitDepth(*split_channels(array), orientation, image.info.get("icc_profile"))


def _netpbm_top(image: ImageFile.ImageFile) -> object:
    """Find the largest sample value that a binary Netpbm header declares, if not 255."""
    tile = image.tile[0]
    return tile.args[-1] if tile.codec_name == "ppm" and tile.args else None
