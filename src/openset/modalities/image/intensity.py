"""Reducing images of more than 8 bits a channel to 8, through one range for all a model's images.

If each image were stretched to its own range, a part that is too dark would look like any other.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, FiniteFloat

from openset.base.arrays import Array, Pixels
from openset.base.errors import warn
from openset.base.settings import Record
from openset.modalities.image.raster import Raster


def _check_ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError("give LOW,HIGH with LOW the smaller")
    return pair


Range = Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(_check_ascending)]

# The usual ranges run from 0 to one of these: floats up to 1, and integers of 8 to 16 bits.
_USUAL_WHITES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_OUTLYING = 0.001  # this share of an image's values, at each end, may be hot or dead pixels
_OVERSHOOT = 0.05  # resampled floating-point images may pass their range by this share of it
_NARROW = 16  # data that spans less than 1/16 of a usual range would keep too few grey levels
_ROUNDING = 0.1  # a value this near to a whole level counts as that level; float16 errs by less
_VALUES_MEASURED = 1e6  # a larger image is measured on about so many of its values
_ROWS_AT_ONCE = 256  # so many rows of pixels are converted together, to bound the memory
_UNIT_RANGE = (0, 1)
_BYTE_RANGE = (0, 255)


@dataclass(frozen=True)
class Extent:
    """The range of values that one image really uses.

    Attributes
    ----------
    floating : bool
        Whether the values are floats, or else integers.
    low : float
        The lowest value, apart from the darkest 0.1%, which may be dead pixels.
    high : float
        The highest value, apart from the brightest 0.1%, which may be hot pixels.
    loose : bool
        Whether the values' type leaves their scale open. See ``Raster``.
    white : int or None
        For a loose image that holds only 8-bit levels, the value that stands for white: 1 if
        the levels were divided by 255, or else 255. Otherwise None.
    """

    floating: bool
    low: float
    high: float
    loose: bool = False
    white: int | None = None

    @classmethod
    def of(cls, raster: Raster) -> Self:
        """Measure an image.

        Parameters
        ----------
        raster : Raster
            The image's values. NaN and infinities are ignored.

        Returns
        -------
        Extent
            The range that it uses, which is 0 to 0 if it has no finite value.
        """
        samples = raster.samples
        step = max(1, round((samples.size / _VALUES_MEASURED) ** 0.5))
        subset = samples[::step, ::step]
        subset = subset[np.isfinite(subset)].astype(np.float64)
        low, high = np.quantile(subset, [_OUTLYING, 1 - _OUTLYING]) if subset.size else (0, 0)
        white = _white_of(samples, subset) if raster.loose else None
        return cls(samples.dtype.kind == "f", float(low), float(high), raster.loose, white)

    def fits(self, low: float, high: float) -> bool:
        """Tell whether the image's values lie within a range. Floats may pass it by 5% of it.

        Parameters
        ----------
        low : float
            The value that would show as black.
        high : float
            The value that would show as white.

        Returns
        -------
        bool
            Whether the range holds them, so that little or nothing would be clipped.
        """
        slack = _OVERSHOOT * (high - low) if self.floating else 0
        return low - slack <= self.low and self.high <= high + slack


class Intensity(Record):
    """The values that a model shows as black and as white, in images of more than 8 bits.

    Attributes
    ----------
    integer : tuple of (float, float) or None
        Black and white for images of integers. None if training had no such image, and then
        0 to 65,535 is the default.
    floating : tuple of (float, float) or None
        Black and white for images of floats. None if training had no such image, and then 0 to 1
        is the default.

    Examples
    --------
    Values of up to 4,000 are taken for 12-bit data:

    >>> raster = Raster(np.array([[[0], [1000], [4000]]], np.uint16))
    >>> intensity = Intensity.fit([Extent.of(raster)])
    >>> intensity.integer
    (0.0, 4095.0)
    >>> intensity.to_bytes(raster).ravel().tolist()
    [0, 62, 249]
    """

    integer: Range | None = None
    floating: Range | None = None

    @classmethod
    def fit(cls, extents: Iterable[Extent]) -> Self:
        """Choose the ranges that suit the training images.

        Parameters
        ----------
        extents : iterable of Extent
            The extent of each training image that has more than 8 bits. There may be none.

        Returns
        -------
        Intensity
            For each type, the smallest usual range that holds the images. If they would use little
            of it, or fit in none, it is their own range with a margin.
        """
        seen = list(extents)
        return cls(
            integer=_covering_range([extent for extent in seen if not extent.floating]),
            floating=_covering_range([extent for extent in seen if extent.floating]),
        )

    def to_bytes(self, raster: Raster) -> Pixels:
        """Reduce an image's values to 8 bits, with a warning if they do not suit the range.

        Parameters
        ----------
        raster : Raster
            The image. Values outside the range are clipped, and NaN shows as black.

        Returns
        -------
        ndarray of uint8, of shape (height, width, n_channels)
            The levels, corrected for the image's gamma.
        """
        samples = raster.samples
        extent = Extent.of(raster)
        evident = self._evident_range(extent) if extent.loose else None
        low, high = evident or self._fitted_range(extent)
        result = np.empty(samples.shape, np.uint8)
        for top in range(0, len(samples), _ROWS_AT_ONCE):
            rows = np.nan_to_num(samples[top : top + _ROWS_AT_ONCE].astype(np.float64), nan=low)
            rows = (rows.clip(low, high) - low) * 255 / (high - low)
            if raster.exponent != 1:
                rows = 255 * (rows / 255) ** raster.exponent
            result[top : top + _ROWS_AT_ONCE] = np.rint(rows)
        return result

    def _evident_range(self, extent: Extent) -> Range | None:
        """Find the scale of pixels that a caller has cast to another type, or None if in doubt.

        For example, floats that are all whole numbers up to 255 were surely 8-bit pixels.
        """
        # These are the model's ranges for this image's type of values, and for the other type.
        own = self.floating if extent.floating else self.integer
        other = self.integer if extent.floating else self.floating
        if own and (own != _UNIT_RANGE or own == other):
            return None  # the model was trained on such images, or its range was set by hand
        # The values run from 0 to 1. That is beyond doubt only if they are 8-bit levels over 255.
        if extent.white != 255 and extent.fits(*_UNIT_RANGE) and (extent.floating or own):
            return _UNIT_RANGE if extent.white else None
        # The image may be one like the training images, cast from their type.
        if other and other != _UNIT_RANGE:
            return other if extent.fits(*other) else None
        # Values that are no whole levels count as 8-bit too, if they use enough of that range.
        bright = extent.fits(*_BYTE_RANGE) and extent.high * _NARROW > 255
        return _BYTE_RANGE if extent.white or bright else None

    def _fitted_range(self, extent: Extent) -> Range:
        """Give the model's range for the type, with a warning if the image does not suit it."""
        fitted = self.floating if extent.floating else self.integer
        low, high = fitted or (0, 1 if extent.floating else 2**16 - 1)
        too_dark = not fitted and 0 < extent.high <= high / _NARROW
        scaled_to_one = extent.loose and extent.floating and 0 < extent.high <= 1 and high >= 255
        uses_little = too_dark or scaled_to_one
        if uses_little or not extent.fits(low, high):
            clauses = [
                f"some high-bit-depth images {'use little of' if uses_little else 'exceed'} "
                f"the model's intensity range, {low:g} to {high:g}"
            ]
            if extent.loose:
                clauses.append("if they are scaled or normalised pixels, give them as uint8")
            clauses.append(
                "if they are normal, fit on images like them or with --set intensity=LOW,HIGH"
            )
            warn("; ".join(clauses))
        return low, high


def _white_of(samples: Array, subset: Array) -> int | None:
    """Find whether the values are 8-bit levels from 0 to 1, or from 0 to 255, or neither.

    One value above 1 anywhere in the image decides for 255. Only ``subset`` is checked for levels.
    """
    brightest = samples.max()
    if not 0 <= samples.min() <= brightest <= 255:
        return None
    white = 1 if brightest <= 1 else 255
    levels = subset * (255 / white)
    return white if (np.abs(levels - np.rint(levels)) < _ROUNDING).all() else None


def _covering_range(extents: list[Extent]) -> Range | None:
    """Choose the smallest usual range that holds the data, or else the data's own."""
    if not extents:
        return None
    if all(extent.white for extent in extents):  # they are read as the same uint8 pixels would be
        return 0, max(extent.white or 0 for extent in extents)
    low = min(extent.low for extent in extents)
    high = max(extent.high for extent in extents)
    overall = Extent(extents[0].floating, low, high)
    span = overall.high - overall.low
    white = next((white for white in _USUAL_WHITES if overall.fits(0, white)), None)
    if white and (span == 0 or span * _NARROW >= white):
        return 0, white
    margin = span / 4 or 1  # room for new images that are a little darker or brighter
    return overall.low - margin, overall.high + margin
