"""Finding the pictures that are blank, dark, washed out or blurred, for a person to look at.

Each fault has one measure, which is low for a faulty picture:

- blank: the RMS contrast, which is the standard deviation of the grey levels;
- dark: the level of the highlights, as the white-patch rule estimates the light in a scene;
- washed out: how far the shadows lie below white, as the dark-channel prior estimates haze;
- blurred: one less the blur effect of Crete and others (2007). That is the share of the differences
  between neighbouring pixels that is lost when the picture is blurred once more.

X-rays are dark and fabric is smooth, so no level is faulty in itself. A picture must fall well
short of what is usual both in its set and in its class, and by more than their own spread explains.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from openset.base.arrays import Floats, Ints
from openset.samples.table import rows_by_class

Fault = Literal["blank", "dark", "washed out", "blurred"]

# Pictures are measured at no more than this size, about that at which a network sees them.
SIDE = 256
# Fewer pictures than this, in a set or in a class, do not show what is usual.
LEAST_PICTURES = 8

# A faulty picture has less than this share of the usual measure. The faults are in the order of the
# measures, and a picture with several faults is named by the first.
_MOST_SHARE: dict[Fault, float] = {"blank": 0.05, "dark": 0.5, "washed out": 0.6, "blurred": 0.6}
# It must also be an outlier by Iglewicz and Hoaglin's modified z-score, at the limit they advise.
_LEAST_Z_SCORE = 3.5
_MAD_OF_NORMAL = 0.6745  # the median absolute deviation of a standard normal distribution

_WHITE = 255
_EXTREME = 0.01  # the share of the pixels that are passed over as glints or as dead
_REBLUR = 9  # pixels that are averaged to blur a picture once more, as in the paper
_ROUNDING = 1  # a smooth slope is stored as steps of one level, which are not sharp edges
_TINY = 1e-3  # this stands in for a measure of zero, which has no logarithm


@dataclass(frozen=True)
class PoorPicture:
    """A picture that is blank, dark, washed out or blurred.

    Attributes
    ----------
    row : int
        The picture's row among the measures.
    fault : {"blank", "dark", "washed out", "blurred"}
        The first of these faults that it has.
    score : float
        How far its worst measure falls short, as a multiple of what is allowed. It is over 1.
    """

    row: int
    fault: Fault
    score: float


def measure_quality(picture: Image.Image) -> Floats:
    """Measure the four qualities of a picture that its faults are judged by.

    Parameters
    ----------
    picture : PIL.Image.Image
        An RGB picture of any size. A copy is shrunk to at most ``SIDE`` pixels.

    Returns
    -------
    ndarray of shape (4,)
        The contrast, the level of the highlights, and the depth of the shadows below white, all in
        grey levels of 0 to 255, and then the sharpness, from 0 to 1.
    """
    small = picture.copy()
    small.thumbnail((SIDE, SIDE), Image.Resampling.BICUBIC)
    red, green, blue = (np.asarray(band) for band in small.split())
    grey = np.asarray(small.convert("L"), np.float32)
    highlights = np.quantile(np.maximum.reduce([red, green, blue]), 1 - _EXTREME)
    shadows = np.quantile(np.minimum.reduce([red, green, blue]), _EXTREME)
    sharpness = min(_sharpness_downwards(grey), _sharpness_downwards(grey.T))
    return np.array([grey.std(), highlights, _WHITE - shadows, sharpness])


def find_poor_pictures(measures: Floats, labels: Ints) -> list[PoorPicture]:
    """Find the pictures whose quality falls well short of the others'.

    Parameters
    ----------
    measures : ndarray of shape (n_samples, 4)
        What ``measure_quality`` gave for each picture.
    labels : ndarray of shape (n_samples,)
        The number of each picture's class.

    Returns
    -------
    list of PoorPicture
        The faulty pictures, the clearest first. It is empty for fewer than ``LEAST_PICTURES``.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> pictures = [Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)) for _ in range(9)]
    >>> pictures.append(Image.new("RGB", (32, 32), "grey"))
    >>> measures = np.array([measure_quality(picture) for picture in pictures])
    >>> [(poor.row, poor.fault) for poor in find_poor_pictures(measures, np.zeros(10, int))]
    [(9, 'blank')]
    """
    if len(measures) < LEAST_PICTURES:
        return []
    logarithms = np.log(np.maximum(measures, _TINY))
    scores = _shortfalls(logarithms)
    for rows in rows_by_class(labels):
        if len(rows) >= LEAST_PICTURES:
            scores[rows] = np.minimum(scores[rows], _shortfalls(logarithms[rows]))
    faults = list(_MOST_SHARE)
    found = [
        PoorPicture(row, faults[int(np.argmax(scores[row] > 1))], float(scores[row].max()))
        for row in np.flatnonzero((scores > 1).any(axis=1)).tolist()
    ]
    return sorted(found, key=lambda picture: -picture.score)


def _shortfalls(logarithms: Floats) -> Floats:
    """Tell how far each measure lies below the median, in multiples of what is allowed."""
    below = np.median(logarithms, axis=0) - logarithms
    spread = np.median(np.abs(below), axis=0) / _MAD_OF_NORMAL
    allowed = np.maximum(-np.log(list(_MOST_SHARE.values())), _LEAST_Z_SCORE * spread)
    shortfalls: Floats = below / allowed
    return shortfalls


def _sharpness_downwards(grey: Floats) -> float:
    """Give the share of the variation from row to row that a moving average takes away."""
    steps = np.abs(np.diff(grey, axis=0))
    if not steps.any():  # nothing varies this way, as in upright stripes, so nothing is blurred
        return 1.0
    padded = np.pad(grey, ((_REBLUR // 2, _REBLUR // 2), (0, 0)), mode="edge")
    # Two neighbouring averages differ only in the first pixel of one and the last of the other.
    blurred_steps = np.abs(padded[_REBLUR:] - padded[:-_REBLUR]) / _REBLUR
    lost = np.maximum(steps - blurred_steps - _ROUNDING, 0)
    return float(lost.sum() / steps.sum())
