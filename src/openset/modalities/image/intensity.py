"""Bringing samples of more than 8 bits to 8, through one range for all of a model's images."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, FiniteFloat

from openset.base.arrays import Array, Pixels
from openset.base.errors import warn
from openset.base.settings import Record


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError("give LOW,HIGH with LOW the smaller")
    return pair


Range = Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(_ascending)]

_USUAL_TOPS = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_OUTLYING = 0.001  # the share of an image's samples, at each end, that may be hot or dead pixels
_OVERSHOOT = 0.05  # resampled floating-point images ring a little past their nominal range
_NARROW = 16  # data that spans less than 1/16 of a usual range would keep too few grey levels
_ROWS = 256


@dataclass(frozen=True)
class Extent:
    """These are the values that one image really uses."""

    floating: bool
    low: float
    high: float

    @classmethod
    def of(cls, samples: Array) -> Self:
        step = max(1, round((samples.size / 1e6) ** 0.5))
        some = samples[::step, ::step]
        some = some[np.isfinite(some)]
        low, high = np.quantile(some, [_OUTLYING, 1 - _OUTLYING]) if some.size else (0, 0)
        return cls(samples.dtype.kind == "f", float(low), float(high))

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

    def to_bytes(self, samples: Array) -> Pixels:
        extent = Extent.of(samples)
        fitted = self.floating if extent.floating else self.integer
        low, high = fitted or (0, 1 if extent.floating else 2**16 - 1)
        too_dark = not fitted and 0 < extent.high <= high / _NARROW
        if too_dark or not extent.fits(low, high):
            warn(
                f"some high-bit-depth images {'use little of' if too_dark else 'exceed'} the "
                f"model's intensity range, {low:g} to {high:g}; if they are normal, fit on images "
                "like them or with --set intensity=LOW,HIGH"
            )
        result = np.empty(samples.shape, np.uint8)
        for top in range(0, len(samples), _ROWS):
            rows = np.nan_to_num(samples[top : top + _ROWS].astype(np.float64), nan=low)
            result[top : top + _ROWS] = np.rint((rows.clip(low, high) - low) * 255 / (high - low))
        return result


def _covering(extents: list[Extent]) -> Range | None:
    """Choose the smallest usual range that holds the data, or else the data's own."""
    if not extents:
        return None
    whole = Extent(extents[0].floating, min(e.low for e in extents), max(e.high for e in extents))
    span = whole.high - whole.low
    top = next((top for top in _USUAL_TOPS if whole.fits(0, top)), None)
    if top and (span == 0 or span * _NARROW >= top):
        return 0, top
    margin = span / 4 or 1  # room for new images that are a little darker or brighter
    return whole.low - margin, whole.high + margin
