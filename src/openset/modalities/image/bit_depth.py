"""The full samples of PNG and Netpbm files with more than 8 bits a channel.

Pillow keeps only the top byte of 16-bit colour, which leaves 12-bit data 16 levels.
"""

from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile

from openset.base.arrays import Array
from openset.modalities.image.gamma import display_exponent
from openset.modalities.image.raster import Raster, split_channels

_PNG_DEPTH_AT = 24


def read_high_bit(image: ImageFile.ImageFile, file: BinaryIO) -> Raster | None:
    """Read the full samples of ``file``, which Pillow opened as ``image``, unless it has 8 bits."""
    file.seek(_PNG_DEPTH_AT)
    whole = image.mode.startswith("I") and not image.has_transparency_data  # grey needs no help
    if image.format == "PNG" and file.read(1) == b"\x10" and not whole:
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


def high_bit_of(image: Image.Image) -> Raster | None:
    """Take the samples of an image in one of Pillow's high-bit-depth modes, which are all grey."""
    return _described(np.asarray(image), image) if image.mode.startswith(("I", "F")) else None


def _described(array: Array, image: Image.Image) -> Raster:
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return Raster(
        *split_channels(array),
        orientation,
        image.info.get("icc_profile"),
        exponent=display_exponent(image),
        loose=image.mode == "F" and not image.format,
    )


def _netpbm_top(image: ImageFile.ImageFile) -> object:
    """Find the largest sample value that a binary Netpbm header declares, if not 255."""
    tile = image.tile[0]
    return tile.args[-1] if tile.codec_name == "ppm" and tile.args else None
