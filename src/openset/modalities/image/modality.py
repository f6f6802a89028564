"""The modality of images: from any size and format to the square of bytes that a network takes."""

import io
import math
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from PIL import Image, ImageOps
from pydantic import (
    Field,
    PositiveInt,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from openset.base import progress
from openset.base.arrays import Mask, Pixels
from openset.base.errors import OpensetError, listed
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import CommaSeparated, Settings
from openset.base.streams import batched, threaded_map, usable_cores
from openset.modalities.image.alignment import Thumbnails
from openset.modalities.image.formats import IMAGE_SUFFIXES, has_image_header
from openset.modalities.image.framing import PADDING, Resize
from openset.modalities.image.intensity import Intensity, Range
from openset.modalities.image.masks import from_runs, grown, other_shape, read_mask, to_runs
from openset.modalities.image.onnx_resizing import resized
from openset.modalities.image.raster import Bands
from openset.modalities.image.reading import (
    FULL_SIZE,
    digest_of,
    extent_of,
    is_read_whole,
    read_image,
    size_of,
)
from openset.modalities.modality import Modality, Port
from openset.samples.limits import MAX_PIXELS
from openset.samples.packed import Packed
from openset.samples.table import Source

MAX_SIZE = 2048
MAX_TILES = 64
THUMBNAIL_SIZE = 96

_FILL = np.array(PADDING, np.uint8)
_HEADERS_AT_ONCE = 16
_SIZES_READ = 9
_BLEEDING = 3  # pixels of a row, over which resizing spreads a change
_TINY = 64  # px; a smaller thumbnail needs all its detail to tell near-copies
_SMALL_SIDES = 8, 32  # of images that keep their own size
_FRAMING = {"stretch": "whole frame", "pad": "whole frame, padded", "crop": "central square only"}
_Tiles = Annotated[int, Field(ge=1, le=MAX_TILES)]
_Bands = Annotated[tuple[PositiveInt, ...], Field(max_length=3)]


class ImageSettings(Settings):
    resize: Resize = "stretch"
    intensity: Annotated[Range | None, CommaSeparated] = None  # by default from the training images
    bands: Annotated[_Bands, CommaSeparated] = ()  # of TIFF files and arrays, counted from 1
    ignore: str | None = None  # a mask file, white where the frame is left out


class Images(Modality):
    name = "images"
    noun = "image"
    settings = ImageSettings
    suffixes = IMAGE_SUFFIXES
    pixels = True
    views = "rotation"

    size: int = Field(ge=1, le=MAX_SIZE)
    resize: Resize = "stretch"
    intensity: Intensity = Intensity()
    tiles: tuple[_Tiles, _Tiles] = (1, 1)  # columns and rows of squares; several only if stretched
    bands: _Bands = ()
    mask: str = ""  # the runs of a row's pixels that are left out
    source_size: tuple[PositiveInt, PositiveInt] | None = None  # of a usual training image

    @model_serializer(mode="wrap")
    def _without_unused(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave out what is not set, since the feature cache's keys hold this dump."""
        return {name: value for name, value in dump(self).items() if value}

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if math.prod(self.tiles) > MAX_TILES or math.prod(self.tiles) * self.size**2 > MAX_PIXELS:
            raise ValueError("there are too many tiles, or too large ones")
        self.ignored()
        return self

    @classmethod
    def owns(cls, source: Source) -> bool:
        colour = isinstance(source, np.ndarray) and source.ndim != 2
        return colour or isinstance(source, Packed | Image.Image | bytes)

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return has_image_header(path)

    @classmethod
    def fit(
        cls,
        sources: Sequence[Source],
        settings: ImageSettings,
        size: int | None,
        tiles: tuple[int, int] = (1, 1),
    ) -> Self:
        """Without a ``size``, images of up to 32 px keep their own."""
        ends, bands = settings.intensity, settings.bands
        intensity = (
            Intensity(integer=ends, floating=ends) if ends else _intensity_of(sources, bands)
        )
        size = size or _own_side(sources, bands)
        images = cls(size=size, resize=settings.resize, intensity=intensity, bands=bands)
        images = images.model_copy(update={"tiles": tiles})
        return images._ignoring(settings.ignore, sources) if settings.ignore else images

    def _ignoring(self, path: str, sources: Sequence[Source]) -> Self:
        mask, (width, height) = read_mask(path), usual_size(sources, self.bands)
        if other_shape(mask, (width, height)):
            raise OpensetError(
                f"the mask {path} is {mask.shape[1]} x {mask.shape[0]} px, and the pictures "
                f"{width} x {height}; give one of the same shape, the same way up"
            )
        row = grown(self.row(Image.fromarray(mask).convert("L"))[..., 0] > 0, _BLEEDING)
        if row.all() or not mask.any():
            raise OpensetError(
                f"the mask {path} leaves out {'all' if mask.any() else 'none'} of the frame; "
                "paint white what is to be ignored, and the rest black"
            )
        return self.model_copy(update={"mask": to_runs(row)})

    def ignored(self) -> Mask | None:
        shape = self.size * self.tiles[1], self.size * self.tiles[0]
        return from_runs(self.mask, shape) if self.mask else None

    def size_of(self, loaded: Image.Image) -> tuple[int, ...]:
        return tuple(loaded.info.get(FULL_SIZE, loaded.size))

    def load(self, source: Source) -> Image.Image:
        # Decoding a JPEG to no less than twice the final size keeps resampling smooth.
        return read_image(source, self.intensity, 2 * self.size * max(self.tiles), self.bands)

    def row(self, loaded: Image.Image) -> Pixels:
        """Resize to size x size x 3 bytes, or to the tiles' squares side by side."""
        square = self.size, self.size
        if self.resize == "crop":
            image = _resized(loaded, square, (min(loaded.size), min(loaded.size)))
        elif self.resize == "pad":
            image = ImageOps.pad(within(loaded, self.size).convert("RGB"), square, color=PADDING)
        else:
            image = _resized(loaded, (self.size * self.tiles[0], self.size * self.tiles[1]))
        pixels, ignored = np.asarray(image.convert("RGB")), self.ignored()
        return pixels if ignored is None else np.where(ignored[..., None], _FILL, pixels)

    def digest(self, source: Source) -> bytes:
        return digest_of(source, all_bands=not self.bands)

    def reads_whole(self, source: Source) -> bool:
        return is_read_whole(source, self.bands)

    def thumbnail(self, loaded: Image.Image) -> bytes:
        side = min(THUMBNAIL_SIZE, max(loaded.size))
        return jpeg_of(within(loaded, side), quality=70 if side > _TINY else 95)

    def comparer(self, thumbnails: Sequence[bytes]) -> Thumbnails:
        return Thumbnails(thumbnails)

    def picture(self, source: Source, side: int | None = None) -> Image.Image:
        return read_image(source, self.intensity, side, self.bands).convert("RGB")

    @property
    def side(self) -> int:
        return self.size

    @property
    def tiling(self) -> tuple[int, int]:
        return self.tiles

    def describe(self, network: str | None, width: int) -> str:
        tiles = " in {} x {} tiles".format(*self.tiles) * (self.tiles != (1, 1))
        ignored = self.ignored()
        less = "" if ignored is None else f", less the {ignored.mean():.0%} that is ignored"
        return f"{network} at {self.size} px ({_FRAMING[self.resize]}{tiles}{less})"

    def notes(self) -> list[str]:
        bands = [f"Bands read from TIFF files and arrays: {listed(self.bands)}."] * bool(self.bands)
        return bands + [
            f"High-bit-depth {kind} images run from {ends[0]:g} (black) to {ends[1]:g} (white)."
            for kind, ends in self.intensity
            if ends
        ]

    def port(self, width: int) -> Port:
        return Port("image", np.uint8, ["height", "width", 3])

    def to_onnx(self, g: GraphBuilder, image: str) -> str:
        pixels = resized(g, image, self.size, self.resize, self.tiles)
        ignored = self.ignored()
        return pixels if ignored is None else g.Where(ignored[..., None], _FILL, pixels)


def usual_size(sources: Sequence[Source], bands: Bands) -> tuple[int, int]:
    """Find the width and height of a training image with the median aspect, and then area."""
    places = np.unique(np.linspace(0, len(sources) - 1, _SIZES_READ).astype(int))
    sizes = [size for place in places if all(size := size_of(sources[place], bands))] or [(1, 1)]
    return sorted(sizes, key=lambda size: (size[0] / size[1], size))[len(sizes) // 2]


def _intensity_of(sources: Sequence[Source], bands: Bands) -> Intensity:
    batches = threaded_map(
        lambda some: [extent_of(each, bands) for each in some],
        batched(sources, _HEADERS_AT_ONCE),
        usable_cores(),
    )
    extents = progress.track(chain.from_iterable(batches), "Checking bit depths", len(sources))
    return Intensity.fit(filter(None, extents))


def _own_side(sources: Sequence[Source], bands: Bands) -> int:
    side, most = _SMALL_SIDES
    for source in sources:
        if (side := max(side, *size_of(source, bands))) >= most:
            return most
    return side


def jpeg_of(image: Image.Image, quality: int) -> bytes:
    """Encode ``image`` as a JPEG. It loses its metadata."""
    image.info, buffer = {}, io.BytesIO()
    image.save(buffer, "JPEG", quality=quality, optimize=True)
    return buffer.getvalue()


def within(image: Image.Image, side: int) -> Image.Image:
    width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
    return _resized(image, (width, height))


def _resized(
    image: Image.Image, size: tuple[int, int], middle: tuple[int, int] | None = None
) -> Image.Image:
    """Resize across and then down: left to itself, Pillow's order depends on its version."""
    (width, height), method = image.size, Image.Resampling.BICUBIC
    left, top = ((width - middle[0]) / 2, (height - middle[1]) / 2) if middle else (0, 0)
    image = image.resize((size[0], height), method, (left, 0, width - left, height))
    return image.resize(size, method, (0, top, size[0], height - top))
