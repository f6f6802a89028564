"""Reading the full values of PNG and Netpbm files that have more than 8 bits a channel.

Pillow keeps only the top byte of 16-bit colour, which would leave 12-bit data with 16 levels.
"""

from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile

from openset.base.arrays import Array
from openset.modalities.image.gamma import display_exponent
from openset.modalities.image.raster import Raster, split_channels

_PNG_DEPTH_AT = 24  # the offset of the byte in which a PNG gives its bits for each channel
_SIXTEEN_BITS = b"\x10"


def read_high_bit(image: ImageFile.ImageFile, file: BinaryIO) -> Raster | None:
    """Read the full values of an image file, if it has more than 8 bits a channel.

    Parameters
    ----------
    image : PIL.ImageFile.ImageFile
        The image as Pillow opened it from ``file``.
    file : binary file
        The open file, at any position.

    Returns
    -------
    Raster or None
        The values, or None if Pillow's own 8-bit reading is to be used.
    """
    file.seek(_PNG_DEPTH_AT)
    # Pillow keeps all 16 bits of a grey image that has no transparency.
    pillow_suffices = image.mode.startswith("I") and not image.has_transparency_data
    if image.format == "PNG" and file.read(1) == _SIXTEEN_BITS and not pillow_suffices:
        import imagecodecs

        file.seek(0)
        array = imagecodecs.png_decode(file.read())
    elif image.format == "PPM" and image.mode == "RGB" and _netpbm_maximum(image) == 2**16 - 1:
        file.seek(image.tile[0].offset)
        shape = (image.height, image.width, 3)
        array = np.frombuffer(file.read(2 * int(np.prod(shape))), ">u2").reshape(shape)
    else:
        return high_bit_of(image)
    return _to_raster(array, image)


def high_bit_of(image: Image.Image) -> Raster | None:
    """Take the values of a Pillow image in one of the high-bit-depth modes, which are all grey.

    Parameters
    ----------
    image : PIL.Image.Image
        An image in any mode.

    Returns
    -------
    Raster or None
        The values, or None unless the mode is "F", "I" or one of the "I;16" modes.
    """
    return _to_raster(np.asarray(image), image) if image.mode.startswith(("I", "F")) else None


def _to_raster(array: Array, image: Image.Image) -> Raster:
    """Join an image's values with the orientation, profile and gamma that Pillow read."""
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return Raster(
        *split_channels(array),
        orientation,
        image.info.get("icc_profile"),
        exponent=display_exponent(image),
        # An image with no format was made in memory, so the scale of its floats is not known.
        loose=image.mode == "F" and not image.format,
    )


def _netpbm_maximum(image: ImageFile.ImageFile) -> object:
    """Find the largest sample value that a binary Netpbm header declares, if not 255."""
    tile = image.tile[0]
    return tile.args[-1] if tile.codec_name == "ppm" and tile.args else None
