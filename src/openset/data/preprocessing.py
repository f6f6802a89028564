"""From an image of any size and kind to the square of bytes that a network takes."""

import io
import math
from typing import Annotated, Literal, Self

import numpy as np
from PIL import Image, ImageOps
from pydantic import BaseModel, ConfigDict, Field, model_validator

from openset.base.arrays import Pixels
from openset.data.images import Source, read_image
from openset.data.intensity import Intensity
from openset.data.limits import MAX_PIXELS

Resize = Literal["stretch", "pad", "crop"]

MAX_SIZE = 2048
MAX_TILES = 64
THUMBNAIL_SIZE = 96
PADDING = (124, 116, 104)  # ImageNet's mean colour, which networks normalise to about zero

_Tiles = Annotated[int, Field(ge=1, le=MAX_TILES)]


class Preprocessing(BaseModel):
    """Stored in the model, so that every later image is treated as the training images were."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    size: int = Field(ge=1, le=MAX_SIZE)
    resize: Resize = "stretch"
    intensity: Intensity = Intensity()
    tiles: tuple[_Tiles, _Tiles] = (1, 1)  # columns and rows of squares; several only if stretched

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if math.prod(self.tiles) > MAX_TILES or math.prod(self.tiles) * self.size**2 > MAX_PIXELS:
            raise ValueError("there are too many tiles, or too large ones")
        return self

    def read(self, source: Source) -> Image.Image:
        # Decoding a JPEG to no less than twice the final size keeps resampling smooth.
        return read_image(source, self.intensity, least_side=2 * self.size * max(self.tiles))

    def pixels(self, image: Image.Image) -> Pixels:
        """size x size x 3, or that many such squares side by side."""
        square = self.size, self.size
        if self.resize == "crop":
            image = _resized(image, square, (min(image.size), min(image.size)))
        elif self.resize == "pad":
            image = ImageOps.pad(within(image, self.size).convert("RGB"), square, color=PADDING)
        else:
            image = _resized(image, (self.size * self.tiles[0], self.size * self.tiles[1]))
        return np.asarray(image.convert("RGB"))


def thumbnail_of(image: Image.Image) -> bytes:
    """A small JPEG of the whole frame, with none of the file's metadata."""
    return jpeg_of(within(image, min(THUMBNAIL_SIZE, max(image.size))), quality=70)


def jpeg_of(image: Image.Image, quality: int) -> bytes:
    """``image`` loses its metadata."""
    image.info, buffer = {}, io.BytesIO()
    image.save(buffer, "JPEG", quality=quality, optimize=True)
    return buffer.getvalue()


def within(image: Image.Image, side: int) -> Image.Image:
    width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
    return _resized(image, (width, height))


def _resized(
    image: Image.Image, size: tuple[int, int], middle: tuple[int, int] | None = None
) -> Image.Image:
    """Across, then down: left to itself, Pillow's order depends on its version."""
    (width, height), method = image.size, Image.Resampling.BICUBIC
    left, top = ((width - middle[0]) / 2, (height - middle[1]) / 2) if middle else (0, 0)
    image = image.resize((size[0], height), method, (left, 0, width - left, height))
    return image.resize(size, method, (0, top, size[0], height - top))
