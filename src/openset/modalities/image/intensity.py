"""Bringing samples of more than 8 bits to 8, through one range for all of a model's images."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, FiniteFloat

from openset.base.arrays import Array, Pixels
from openset.base.errors import warn
from openset.base.settings import Record
from openset.modalities.image.raster import Raster


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError("give LOW,HIGH with LOW the smaller")
    return pair


Range = Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(_ascending)]

_USUAL_TOPS = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_OUTLYING = 0.001  # the share of an image's samples, at each end, that may be hot or dead pixels
_OVERSHOOT = 0.05  # resampled floating-point images ring a little past their nominal range
_NARROW = 16  # data that spans less than 1/16 of a usual range would keep too few grey levels
_ROUNDING = 0.1  # of a level, which is more than float16 loses
_ROWS = 256
_UNIT, _BYTE = (0, 1), (0, 255)


@dataclass(frozen=True)
class Extent:
    """These are the values that one image really uses."""

    floating: bool
    low: float
    high: float
    loose: bool = False  # whether its type leaves its scale open
    white: int | None = None  # 1 or 255, if it is loose and holds only 8-bit levels on that scale

    @classmethod
    def of(cls, raster: Raster) -> Self:
        samples = raster.samples
        step = max(1, round((samples.size / 1e6) ** 0.5))
        some = samples[::step, ::step]
        some = some[np.isfinite(some)].astype(np.float64)
        low, high = np.quantile(some, [_OUTLYING, 1 - _OUTLYING]) if some.size else (0, 0)
        white = _white_of(samples, some) if raster.loose else None
        return cls(samples.dtype.kind == "f", float(low), float(high), raster.loose, white)

    def fits(self, low: float, high: float) -> bool:
        slack = _OVERSHOOT * (high - low) if self.floating else 0
        return low - slack <= self.low and self.high <= high + slack


class Intensity(Record):
    """These values show as black and white. A range is None if training had no such image."""

    integer: Range | None = None
    floating: Range | None = None

    @classmethod
    def fit(cls, extents: Iterable[Extent]) -> Self:
        seen = list(extents)
        return cls(
            integer=_covering([extent for extent in seen if not extent.floating]),
            floating=_covering([extent for extent in seen if extent.floating]),
        )

    def to_bytes(self, raster: Raster) -> Pixels:
        samples, extent = raster.samples, Extent.of(raster)
        low, high = (extent.loose and self._evident(extent)) or self._usual(extent)
        result = np.empty(samples.shape, np.uint8)
        for top in range(0, len(samples), _ROWS):
            rows = np.nan_to_num(samples[top : top + _ROWS].astype(np.float64), nan=low)
            rows = (rows.clip(low, high) - low) * 255 / (high - low)
            if raster.exponent != 1:
                rows = 255 * (rows / 255) ** raster.exponent
            result[top : top + _ROWS] = np.rint(rows)
        return result

    def _evident(self, extent: Extent) -> Range | None:
        """Find the scale of pixels that a caller cast to another type, where there is no doubt."""
        own, other = (self.floating, self.integer)[:: 1 if extent.floating else -1]
        if own and (own != _UNIT or own == other):  # from training on such images, or set by hand
            return None
        if extent.white != 255 and extent.fits(*_UNIT) and (extent.floating or own):
            return _UNIT if extent.white else None
        if other and other != _UNIT:
            return other if extent.fits(*other) else None
        bright = extent.fits(*_BYTE) and extent.high * _NARROW > 255
        return _BYTE if extent.white or bright else None

    def _usual(self, extent: Extent) -> Range:
        """Give the model's range for the type, with a warning if the image does not suit it."""
        fitted = self.floating if extent.floating else self.integer
        low, high = fitted or (0, 1 if extent.floating else 2**16 - 1)
        too_dark = not fitted and 0 < extent.high <= high / _NARROW
        unit = extent.loose and extent.floating and 0 < extent.high <= 1 and high >= 255
        if too_dark or unit or not extent.fits(low, high):
            warn(
                f"some high-bit-depth images {'use little of' if too_dark or unit else 'exceed'} "
                f"the model's intensity range, {low:g} to {high:g}; "
                + "if they are scaled or normalised pixels, give them as uint8; " * extent.loose
                + "if they are normal, fit on images like them or with --set intensity=LOW,HIGH"
            )
        return low, high


def _white_of(samples: Array, some: Array) -> int | None:
    """Find the scale on which the samples are 8-bit levels. A single bright pixel decides it."""
    if not 0 <= samples.min() <= (most := samples.max()) <= 255:
        return None
    white = 1 if most <= 1 else 255
    levels = some * (255 / white)
    return white if (np.abs(levels - np.rint(levels)) < _ROUNDING).all() else None


def _covering(extents: list[Extent]) -> Range | None:
    """Choose the smallest usual range that holds the data, or else the data's own."""
    if not extents:
        return None
    if all(extent.white for extent in extents):  # they are read as the same uint8 pixels would be
        return 0, max(extent.white or 0 for extent in extents)
    whole = Extent(extents[0].floating, min(e.low for e in extents), max(e.high for e in extents))
    span = whole.high - whole.low
    top = next((top for top in _USUAL_TOPS if whole.fits(0, top)), None)
    if top and (span == 0 or span * _NARROW >= top):
        return 0, top
    margin = span / 4 or 1  # room for new images that are a little darker or brighter
    return whole.low - margin, whole.high + margin
