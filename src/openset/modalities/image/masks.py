"""Masks: black pictures that are white where they mark something."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from openset.base.arrays import Mask
from openset.base.errors import OpensetError, UnreadableError
from openset.modalities.image.formats import open_image
from openset.modalities.image.intensity import Intensity
from openset.modalities.image.reading import extent_of, read_image
from openset.samples.files import open_file

_MOST_KINDS = 16  # levels that number kinds of region; with more, they are soft edges
_MOST_GREY = 0.2
_ASPECT_TOLERANCE = 0.02


def read_mask(path: str) -> Mask:
    """Mark every pixel that is not black. Soft edges are cut half-way."""
    try:
        image = read_image(path, Intensity.fit(filter(None, [extent_of(path)])))
    except UnreadableError as error:
        raise OpensetError(f"cannot read the mask {path}: {error}") from error
    with open_file(path) as file, open_image(file) as stored:
        # Either its strokes or its holes could be meant.
        if stored.has_transparency_data and not np.asarray(stored.convert("RGBA"))[..., 3].all():
            raise OpensetError(f"the mask {path} is partly transparent; save it as white on black")
    levels = np.atleast_3d(np.asarray(image)).max(axis=2)
    if np.count_nonzero(np.bincount(levels.ravel())) <= _MOST_KINDS and stored.format != "JPEG":
        return np.array(levels > 0, bool)
    if (np.abs(levels / (levels.max() or 1) - 0.5) < 0.35).mean() > _MOST_GREY:
        raise OpensetError(f"{path} is a picture and not a mask; paint it white on black")
    return np.array(levels > levels.max() / 2, bool)


def other_shape(mask: Mask, size: Sequence[int]) -> bool:
    """Tell whether the mask's aspect differs from that of a picture of this width and height."""
    height, width = mask.shape
    return bool(abs(width * size[1] / (height * size[0]) - 1) > _ASPECT_TOLERANCE)


def grown(mask: Mask, pixels: int) -> Mask:
    for _ in range(2):
        padded = np.pad(mask, ((pixels, pixels), (0, 0)))
        mask = np.any([padded[n : n + len(mask)] for n in range(2 * pixels + 1)], axis=0).T
    return mask


def to_runs(mask: Mask) -> str:
    """Write the lengths of the runs, row after row, from an unmarked one."""
    edges = np.flatnonzero(np.diff(mask.ravel(), prepend=False))
    return " ".join(map(str, np.diff(edges, prepend=0, append=mask.size)))


@lru_cache(maxsize=4)
def from_runs(runs: str, shape: tuple[int, int]) -> Mask:
    lengths = [*map(int, runs.split())]
    if sum(lengths) != shape[0] * shape[1] or min(lengths) < 0:
        raise ValueError("its mask does not cover the frame")
    return np.repeat(np.arange(len(lengths)) % 2 > 0, lengths).reshape(shape)
