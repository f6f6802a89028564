"""From an image of any size and kind to the square of bytes that a network takes."""

import io
from typing import Annotated, Literal

import numpy as np
from PIL import Image, ImageOps
from pydantic import BaseModel, ConfigDict, Field

from openset.base.arrays import Pixels
from openset.data.images import Source, read_image
from openset.data.intensity import Intensity

Resize = Literal["stretch", "pad", "crop"]

MAX_SIZE = 2048
MAX_TILES = 64
THUMBNAIL_SIZE = 96
_PADDING = (124, 116, 104)  # ImageNet's mean colour, which networks normalise to about zero

_Tiles = Annotated[int, Field(ge=1, le=MAX_TILES)]


class Preprocessing(BaseModel):
    """Stored in the model, so that every later image is treated as the training images were."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    size: int = Field(ge=1, le=MAX_SIZE)
    resize: Resize = "stretch"
    intensity: Intensity = Intensity()
    tiles: tuple[_Tiles, _Tiles] = (1, 1)  # columns and rows of squares; several only if stretched

    def read(self, source: Source) -> Image.Image:
        # Decoding a JPEG to no less than twice the final size keeps resampling smooth.
        return read_image(source, self.intensity, least_side=2 * self.size * max(self.tiles))

    def pixels(self, image: Image.Image) -> Pixels:
        """size x size x 3, or that many such squares side by side."""
        square, method = (self.size, self.size), Image.Resampling.BICUBIC
        if self.resize == "crop":
            image = ImageOps.fit(image, square, method)
        elif self.resize == "pad":
            image = ImageOps.pad(_within(image, self.size).convert("RGB"), square, color=_PADDING)
        else:
            image = image.resize((self.size * self.tiles[0], self.size * self.tiles[1]), method)
        return np.asarray(image.convert("RGB"))


def thumbnail_of(image: Image.Image) -> bytes:
    """A small JPEG of the whole frame, with none of the file's metadata."""
    small = _within(image, min(THUMBNAIL_SIZE, max(image.size)))
    small.info = {}
    buffer = io.BytesIO()
    small.save(buffer, "JPEG", quality=70, optimize=True)
    return buffer.getvalue()


def _within(image: Image.Image, side: int) -> Image.Image:
    width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
    return image.resize((width, height), Image.Resampling.BICUBIC)
