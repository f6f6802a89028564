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
from openset.modalities.image.onnx_resizing import Filter, resample_in_onnx

_Side = Annotated[int, Field(ge=1, le=MAX_SIZE)]
_Sides = Annotated[tuple[_Side, ...], CommaSeparated, Field(min_length=1, max_length=2)]
_MUST_BE_STATED = ("resize", "mean", "std")
_GREY_WEIGHTS = np.array([19595, 38470, 7471]) / 2**16  # Pillow's, for red, green and blue


class Preprocessing(Settings):
    """The steps that turn a picture into a classifier's input.

    The classifier is given ``(pixels / scale - mean) / std``, after resizing and cropping.

    Attributes
    ----------
    resize : tuple of int
        The length of the shorter side, or else the height and the width. One length needs a
        ``crop``.
    crop : tuple of int, or None
        The side of the central square that is kept, or the height and the width that are kept.
    filter : str, default="bilinear"
        The name of Pillow's filter for resizing.
    colours : {"rgb", "bgr", "grey"}, default="rgb"
        The channels that the classifier takes, in order.
    scale : float, default=255
        What the bytes are divided by first.
    mean : tuple of float
        What is subtracted then: one value, or one for each channel in the order of ``colours``.
    std : tuple of float
        What the result is divided by, again as one value or one for each channel.

    Examples
    --------
    >>> values = {"resize": "8", "crop": "4", "mean": "0.5", "std": "0.5"}
    >>> steps = Preprocessing.from_user_values(values)
    >>> prepared = steps(Image.new("RGB", (30, 20), "red"))
    >>> prepared.shape
    (4, 4, 3)
    >>> prepared[0, 0].tolist()
    [1.0, -1.0, -1.0]
    """

    resize: _Sides
    crop: _Sides | None = None
    filter: Filter = "bilinear"
    colours: Literal["rgb", "bgr", "grey"] = "rgb"
    scale: PositiveFloat = 255
    mean: Annotated[tuple[float, ...], CommaSeparated]
    std: Annotated[tuple[PositiveFloat, ...], CommaSeparated]

    @classmethod
    def from_user_values(cls, values: Mapping[str, object]) -> Self:
        """Make the preprocessing from what the user has stated, without guessing what matters.

        Parameters
        ----------
        values : mapping of str to object
            The values of ``--preprocess``, by step. ``resize``, ``mean`` and ``std`` must be among
            them.

        Returns
        -------
        Preprocessing
            The checked steps.

        Raises
        ------
        OpensetError
            If a step is unknown or missing, or if a value is not valid.
        """
        if unknown := sorted(values.keys() - cls.names()):
            raise OpensetError(
                f"preprocessing has no step {unknown[0]!r}; choose among {listed(cls.model_fields)}"
            )
        if missing := [name for name in _MUST_BE_STATED if name not in values]:
            raise OpensetError(
                f"say how the classifier's pictures were prepared; {listed(missing)} must be "
                "stated, as in --preprocess resize=224,224 --preprocess mean=0.485,0.456,0.406 "
                "--preprocess std=0.229,0.224,0.225 (preprocess={...} in Python)"
            )
        return cls.of(values)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if len(self.resize) == 1 and not self.crop:
            raise ValueError("of resize: give a height and a width, or a crop beside one length")
        if self.crop and (self.crop[0] > self.resize[0] or self.crop[-1] > self.resize[-1]):
            raise ValueError("of crop: it is larger than the resized picture")
        if not {len(self.mean), len(self.std)} <= {1, self.shape[2]}:
            raise ValueError("of mean or std: give one value, or one for each channel")
        return self

    @property
    def shape(self) -> tuple[int, int, int]:
        """The height, the width and the channels of a prepared picture."""
        sides = self.crop or self.resize
        channels = 1 if self.colours == "grey" else 3
        return sides[0], sides[-1], channels

    def pixels(self, picture: Image.Image) -> Pixels:
        """Resize and crop a picture, and put its channels in the classifier's order.

        Parameters
        ----------
        picture : PIL.Image.Image
            An RGB picture of any size.

        Returns
        -------
        ndarray of shape (height, width, n_channels)
            Its bytes, not yet normalised.
        """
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
        """Take an RGB picture through all the steps, to floats with the channels last."""
        return self.normalized(self.pixels(picture))

    def normalized(self, pixels: Pixels) -> Floats:
        """Turn the bytes of a resized picture into the numbers that the classifier takes.

        Parameters
        ----------
        pixels : ndarray of shape (height, width, n_channels)
            The bytes that ``pixels`` gave.

        Returns
        -------
        ndarray of shape (height, width, n_channels)
            ``(pixels / scale - mean) / std``, in float32.
        """
        scale, mean, std = self._scale_mean_and_std()
        prepared: Floats = (pixels.astype(np.float32) / scale - mean) / std
        return prepared

    def to_onnx(self, g: GraphBuilder, image: str) -> str:
        """Write all the steps into an ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The graph that is being written.
        image : str
            The name of a tensor that holds the RGB bytes of one picture of any size, channels last.

        Returns
        -------
        str
            The name of the prepared float32 tensor, whose shape is ``shape``.
        """
        levels = g.cast(image, np.float64)
        if self.colours == "grey":
            levels = g.Floor(g.Add(g.MatMul(levels, _GREY_WEIGHTS[:, None]), np.float64(0.5)))
        elif self.colours == "bgr":
            levels = g.Gather(levels, [2, 1, 0], axis=2)
        lengths = g.cast(g.Shape(image, end=2), np.float64)
        targets = g.constant(np.array(self.resize, np.float64))
        if len(self.resize) == 1:
            targets = g.Floor(g.Div(g.Mul(lengths, targets), g.ReduceMin(lengths)))
        levels = self._resize_in_onnx(g, levels, lengths, targets)
        crop_shape = np.array(self.shape[:2])
        margins = g.Round(g.Mul(g.Sub(targets, crop_shape.astype(np.float64)), np.float64(0.5)))
        corner = g.cast(margins, np.int64)
        levels = g.Reshape(g.Slice(levels, corner, g.Add(corner, crop_shape), [0, 1]), self.shape)
        scale, mean, std = self._scale_mean_and_std()
        return g.Div(g.Sub(g.Div(g.cast(levels, np.float32), scale), mean), std)

    def _resize_in_onnx(self, g: GraphBuilder, levels: str, lengths: str, targets: str) -> str:
        """Resize from ``lengths`` to ``targets`` exactly as Pillow does.

        Pillow resizes one direction at a time and rounds after each, so the order matters. It
        starts with the height if that shrinks, and by more than twice as many pixels as the width
        does.
        """
        rows_lost, columns_lost = (g.Gather(g.Sub(lengths, targets), axis) for axis in (0, 1))
        limit = g.Max(g.Add(columns_lost, columns_lost), np.float64(0))
        starts = g.constant(np.zeros(2))
        in_either_order = (
            resample_in_onnx(
                g, levels, starts, lengths, targets, self.filter, down_first=down_first
            )
            for down_first in (True, False)
        )
        return g.Where(g.Greater(rows_lost, limit), *in_either_order)

    def _scale_mean_and_std(self) -> list[Floats]:
        return [np.array(each, np.float32) for each in (self.scale, self.mean, self.std)]
