"""How a picture is prepared for a user's classifier. The steps are those of torchvision."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

import numpy as np
from PIL import Image
from pydantic import Field, PositiveFloat, model_validator

from openset.base.arrays import Floats, Pixels
from openset.base.errors import OpensetError, listed
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import CommaSeparated, Settings
from openset.modalities.image.modality import MAX_SIZE
from openset.modalities.image.onnx_resizing import Filter, resampled

_Side = Annotated[int, Field(ge=1, le=MAX_SIZE)]
_Sides = Annotated[tuple[_Side, ...], CommaSeparated, Field(min_length=1, max_length=2)]
_MUST_BE_STATED = ("resize", "mean", "std")
_GREY_WEIGHTS = np.array([19595, 38470, 7471]) / 2**16  # Pillow's, for red, green and blue


class Preprocessing(Settings):
    """The classifier is given ``(pixels / scale - mean) / std``, after resizing and cropping.

    Attributes
    ----------
    resize
        The length of the shorter side, or else the height and the width.
    crop
        The side of the central square that is kept, or its height and its width.
    mean, std
        One value, or one for each channel in the order of ``colours``.
    """

    resize: _Sides
    crop: _Sides | None = None
    filter: Filter = "bilinear"
    colours: Literal["rgb", "bgr", "grey"] = "rgb"
    scale: PositiveFloat = 255
    mean: Annotated[tuple[float, ...], CommaSeparated]
    std: Annotated[tuple[PositiveFloat, ...], CommaSeparated]

    @classmethod
    def stated(cls, values: Mapping[str, object]) -> Self:
        """Check what the user has said. Nothing that matters is filled in by a guess."""
        if others := sorted(values.keys() - cls.names()):
            raise OpensetError(
                f"preprocessing has no step {others[0]!r}; choose among {listed(cls.model_fields)}"
            )
        if missing := [name for name in _MUST_BE_STATED if name not in values]:
            raise OpensetError(
                f"say how the classifier's pictures were prepared; {listed(missing)} must be "
                "stated, as in --preprocess resize=224,224 --preprocess mean=0.485,0.456,0.406 "
                "--preprocess std=0.229,0.224,0.225 (preprocess={...} in Python)"
            )
        return cls.of(values)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.resize) == 1 and not self.crop:
            raise ValueError("of resize: give a height and a width, or a crop beside one length")
        least = self.resize[0], self.resize[-1]
        if self.crop and (self.crop[0] > least[0] or self.crop[-1] > least[1]):
            raise ValueError("of crop: it is larger than the resized picture")
        if not {len(self.mean), len(self.std)} <= {1, self.shape[2]}:
            raise ValueError("of mean or std: give one value, or one for each channel")
        return self

    @property
    def shape(self) -> tuple[int, int, int]:
        """The height, the width and the channels of a prepared picture."""
        sides = self.crop or self.resize
        return sides[0], sides[-1], 1 if self.colours == "grey" else 3

    def pixels(self, picture: Image.Image) -> Pixels:
        """Resize and crop an RGB picture, and give its bytes in ``shape``."""
        if self.colours == "grey":
            picture = picture.convert("L")
        height, width, channels = self.shape
        size = self.resize[::-1]
        if len(size) == 1:
            size = tuple(size[0] * length // min(picture.size) for length in picture.size)
        picture = picture.resize((size[0], size[1]), Image.Resampling[self.filter.upper()])
        left = round((picture.width - width) / 2)
        top = round((picture.height - height) / 2)
        cropped = picture.crop((left, top, left + width, top + height))
        pixels = np.asarray(cropped).reshape(height, width, channels)
        return pixels[..., ::-1] if self.colours == "bgr" else pixels

    def __call__(self, picture: Image.Image) -> Floats:
        """Prepare an RGB picture. Its channels stay last."""
        return self.normalized(self.pixels(picture))

    def normalized(self, pixels: Pixels) -> Floats:
        """Turn the bytes of a resized picture into the numbers that the classifier takes."""
        scale, mean, std = self._constants()
        prepared: Floats = (pixels.astype(np.float32) / scale - mean) / std
        return prepared

    def to_onnx(self, g: GraphBuilder, image: str) -> str:
        """Write the same steps in an ONNX graph, for height x width x 3 bytes."""
        levels = g.cast(image, np.float64)
        if self.colours == "grey":
            levels = g.Floor(g.Add(g.MatMul(levels, _GREY_WEIGHTS[:, None]), np.float64(0.5)))
        elif self.colours == "bgr":
            levels = g.Gather(levels, [2, 1, 0], axis=2)
        lengths = g.cast(g.Shape(image, end=2), np.float64)
        targets = g.constant(np.array(self.resize, np.float64))
        if len(self.resize) == 1:
            targets = g.Floor(g.Div(g.Mul(lengths, targets), g.ReduceMin(lengths)))
        levels = self._resized_in_onnx(g, levels, lengths, targets)
        kept = np.array(self.shape[:2])
        margins = g.Round(g.Mul(g.Sub(targets, kept.astype(np.float64)), np.float64(0.5)))
        corner = g.cast(margins, np.int64)
        levels = g.Reshape(g.Slice(levels, corner, g.Add(corner, kept), [0, 1]), self.shape)
        scale, mean, std = self._constants()
        return g.Div(g.Sub(g.Div(g.cast(levels, np.float32), scale), mean), std)

    def _resized_in_onnx(self, g: GraphBuilder, levels: str, lengths: str, targets: str) -> str:
        """Pillow rounds after each direction, and starts with the height if that shrinks most."""
        rows_lost, columns_lost = (g.Gather(g.Sub(lengths, targets), axis) for axis in (0, 1))
        limit = g.Max(g.Add(columns_lost, columns_lost), np.float64(0))
        starts = g.constant(np.zeros(2))
        both = (
            resampled(g, levels, starts, lengths, targets, self.filter, down_first=down_first)
            for down_first in (True, False)
        )
        return g.Where(g.Greater(rows_lost, limit), *both)

    def _constants(self) -> list[Floats]:
        return [np.array(each, np.float32) for each in (self.scale, self.mean, self.std)]
