"""The modality of images: from any size and format to the square of bytes that a network takes."""

import io
import math
from collections.abc import Sequence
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

from openset.base.arrays import Mask, Pixels
from openset.base.errors import OpensetError, listed
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import CommaSeparated, Settings
from openset.modalities.image.alignment import Thumbnails
from openset.modalities.image.digests import digest_of
from openset.modalities.image.formats import IMAGE_SUFFIXES, has_image_header
from openset.modalities.image.framing import PADDING, Resize
from openset.modalities.image.intensity import Intensity, Range
from openset.modalities.image.masks import dilate, from_runs, has_other_aspect, read_mask, to_runs
from openset.modalities.image.onnx_resizing import resize_in_onnx
from openset.modalities.image.reading import FULL_SIZE, is_read_whole, read_image
from openset.modalities.image.resizing import resize_image, resize_longer_side
from openset.modalities.image.training_images import (
    choose_intensity,
    side_for_small_images,
    usual_size,
)
from openset.modalities.modality import Modality, Port
from openset.samples.limits import MAX_PIXELS
from openset.samples.packed import PackedImage
from openset.samples.table import Source

MAX_SIZE = 2048  # the largest side, in pixels, that images may be resized to
MAX_TILES = 64  # in one picture
THUMBNAIL_SIZE = 96  # the longer side, in pixels

_FILL = np.array(PADDING, np.uint8)  # the colour that replaces the ignored part of a frame
# Resizing spreads a change over so many pixels of its result, so a mask is grown by as many.
_BLEEDING = 3
# A thumbnail of up to this side needs all its detail to tell near-copies, so it is compressed less.
_TINY = 64
_FRAMING = {"stretch": "whole frame", "pad": "whole frame, padded", "crop": "central square only"}
_Tiles = Annotated[int, Field(ge=1, le=MAX_TILES)]
_Bands = Annotated[tuple[PositiveInt, ...], Field(max_length=3)]


class ImageSettings(Settings):
    """The settings for reading images.

    Attributes
    ----------
    resize : {"stretch", "pad", "crop"}, default="stretch"
        Whether a picture is stretched to the square, padded to it, or cut to its central square.
    intensity : tuple of (float, float) or None
        The values that show as black and as white in images of more than 8 bits. By default
        they are chosen from the training images.
    bands : tuple of int
        Up to three bands of TIFF files and arrays to look at, counted from 1. By default the
        colours are read as they are.
    ignore : str or None
        The path of a mask that is white where the frame is to be left out.
    """

    resize: Resize = "stretch"
    intensity: Annotated[Range | None, CommaSeparated] = None
    bands: Annotated[_Bands, CommaSeparated] = ()
    ignore: str | None = None


class Images(Modality):
    """Images, from files, Pillow images, arrays or the bytes of a file.

    An image's row is its pixels, resized to a square of RGB bytes, or to a grid of such squares.

    Attributes
    ----------
    size : int
        The side of the square, in pixels.
    resize : {"stretch", "pad", "crop"}
        How a picture of another shape is brought into the square.
    intensity : Intensity
        How images of more than 8 bits are reduced to 8.
    tiles : tuple of (int, int)
        The number of squares across and down. There can be several only with "stretch".
    bands : tuple of int
        The bands of TIFF files and arrays that are read, counted from 1. Empty means the colours.
    mask : str
        The pixels of a row that are left out, as ``masks.to_runs`` writes them. Empty means none.
    source_size : tuple of (int, int) or None
        The width and height of a usual training image. Only the method ``patch`` records it.

    Examples
    --------
    >>> images = Images(size=16)
    >>> images.row(images.load(Image.new("L", (300, 200)))).shape
    (16, 16, 3)
    """

    name = "images"
    noun = "image"
    settings = ImageSettings
    suffixes = IMAGE_SUFFIXES
    pixels = True
    views = "rotation"

    size: int = Field(ge=1, le=MAX_SIZE)
    resize: Resize = "stretch"
    intensity: Intensity = Intensity()
    tiles: tuple[_Tiles, _Tiles] = (1, 1)
    bands: _Bands = ()
    mask: str = ""
    source_size: tuple[PositiveInt, PositiveInt] | None = None

    @model_serializer(mode="wrap")
    def _without_unused(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave the fields that are not set out of a dump, since the cache's keys hold the dump."""
        return {name: value for name, value in dump(self).items() if value}

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if math.prod(self.tiles) > MAX_TILES or math.prod(self.tiles) * self.size**2 > MAX_PIXELS:
            raise ValueError("there are too many tiles, or too large ones")
        self.ignored()  # this raises if the stored mask does not fit the frame
        return self

    @classmethod
    def owns(cls, source: Source) -> bool:
        # A 2-D array could as well be a graph's adjacency matrix.
        is_image_array = isinstance(source, np.ndarray) and source.ndim != 2
        return is_image_array or isinstance(source, PackedImage | Image.Image | bytes)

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
        """Choose the size, the intensity range and the mask for some training images.

        Parameters
        ----------
        sources : sequence
            The training images.
        settings : ImageSettings
            What the user set.
        size : int or None
            The side of the square. With None it is the images' longest side, from 8 to 32 pixels.
        tiles : tuple of (int, int), default=(1, 1)
            The number of squares across and down.

        Returns
        -------
        Images
            The fitted modality.

        Raises
        ------
        OpensetError
            If the mask is unreadable, has another shape than the images, or marks all or nothing.
        """
        bands = settings.bands
        if settings.intensity:
            intensity = Intensity(integer=settings.intensity, floating=settings.intensity)
        else:
            intensity = choose_intensity(sources, bands)
        size = size or side_for_small_images(sources, bands)
        images = cls(size=size, resize=settings.resize, intensity=intensity, bands=bands)
        images = images.model_copy(update={"tiles": tiles})
        return images._with_mask(settings.ignore, sources) if settings.ignore else images

    def _with_mask(self, path: str, sources: Sequence[Source]) -> Self:
        """Make a copy that leaves out the part of the frame which is white in this mask file."""
        mask = read_mask(path)
        width, height = usual_size(sources, self.bands)
        if has_other_aspect(mask, (width, height)):
            raise OpensetError(
                f"the mask {path} is {mask.shape[1]} x {mask.shape[0]} px, and the pictures "
                f"{width} x {height}; give one of the same shape, the same way up"
            )
        ignored = dilate(self.row(Image.fromarray(mask).convert("L"))[..., 0] > 0, _BLEEDING)
        if ignored.all() or not mask.any():
            raise OpensetError(
                f"the mask {path} leaves out {'all' if mask.any() else 'none'} of the frame; "
                "paint white what is to be ignored, and the rest black"
            )
        return self.model_copy(update={"mask": to_runs(ignored)})

    def ignored(self) -> Mask | None:
        shape = self.size * self.tiles[1], self.size * self.tiles[0]
        return from_runs(self.mask, shape) if self.mask else None

    def size_of(self, loaded: Image.Image) -> tuple[int, ...]:
        return tuple(loaded.info.get(FULL_SIZE, loaded.size))

    def load(self, source: Source) -> Image.Image:
        # Decoding a JPEG to no less than twice the final size keeps resampling smooth.
        return read_image(source, self.intensity, 2 * self.size * max(self.tiles), self.bands)

    def row(self, loaded: Image.Image) -> Pixels:
        """Resize a picture to RGB bytes of shape (size, size, 3), or to a grid of such tiles.

        The ignored part of the frame is filled with one plain colour.
        """
        square = self.size, self.size
        if self.resize == "crop":
            image = resize_image(loaded, square, (min(loaded.size), min(loaded.size)))
        elif self.resize == "pad":
            image = ImageOps.pad(
                resize_longer_side(loaded, self.size).convert("RGB"), square, color=PADDING
            )
        else:
            image = resize_image(loaded, (self.size * self.tiles[0], self.size * self.tiles[1]))
        pixels = np.asarray(image.convert("RGB"))
        ignored = self.ignored()
        return pixels if ignored is None else np.where(ignored[..., None], _FILL, pixels)

    def digest(self, source: Source) -> bytes:
        return digest_of(source, check_bands=not self.bands)

    def reads_whole(self, source: Source) -> bool:
        return is_read_whole(source, self.bands)

    def thumbnail(self, loaded: Image.Image) -> bytes:
        side = min(THUMBNAIL_SIZE, max(loaded.size))
        return jpeg_of(resize_longer_side(loaded, side), quality=70 if side > _TINY else 95)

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
        framing = _FRAMING[self.resize]
        if self.tiles != (1, 1):
            across, down = self.tiles
            framing += f" in {across} x {down} tiles"
        ignored = self.ignored()
        if ignored is not None:
            framing += f", less the {ignored.mean():.0%} that is ignored"
        return f"{network} at {self.size} px ({framing})"

    def notes(self) -> list[str]:
        notes = []
        if self.bands:
            notes.append(f"Bands read from TIFF files and arrays: {listed(self.bands)}.")
        ranges = {"integer": self.intensity.integer, "floating-point": self.intensity.floating}
        for kind, ends in ranges.items():
            if ends:
                black, white = ends
                notes.append(
                    f"High-bit-depth {kind} images run from {black:g} (black) to {white:g} (white)."
                )
        return notes

    def port(self, width: int) -> Port:
        return Port("image", np.uint8, ["height", "width", 3])

    def to_onnx(self, g: GraphBuilder, image: str) -> str:
        pixels = resize_in_onnx(g, image, self.size, self.resize, self.tiles)
        ignored = self.ignored()
        return pixels if ignored is None else g.Where(ignored[..., None], _FILL, pixels)


def jpeg_of(image: Image.Image, quality: int) -> bytes:
    """Encode an image as a JPEG without metadata.

    Parameters
    ----------
    image : PIL.Image.Image
        An image in mode L or RGB. Its ``info`` is emptied.
    quality : int
        Pillow's JPEG quality, from 0 to 100.

    Returns
    -------
    bytes
        The content of the JPEG file.
    """
    image.info = {}
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality, optimize=True)
    return buffer.getvalue()
