"""Reading and storing masks, which are black pictures that are white where they mark something."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from openset.base.arrays import Mask
from openset.base.errors import OpensetError, UnreadableError
from openset.modalities.image.formats import open_image
from openset.modalities.image.intensity import Intensity
from openset.modalities.image.reading import extent_of, read_image
from openset.samples.files import open_file

# Up to so many grey levels are taken to number kinds of region. More levels mean soft edges.
_MOST_KINDS = 16
# A pixel is grey if it lies this near to half the brightest level, as a share of that level.
_GREY_REACH = 0.35
_MOST_GREY = 0.2  # with a larger share of grey pixels, a file is a picture and not a mask
_ASPECT_TOLERANCE = 0.02  # the share by which the aspect ratios of a mask and a picture may differ


def read_mask(path: str) -> Mask:
    """Read a mask from an image file.

    Parameters
    ----------
    path : str
        The file. Every pixel that is not black is marked. But in a JPEG, or a mask with soft
        edges, only the pixels above half the brightest level are.

    Returns
    -------
    ndarray of bool, of shape (height, width)
        True at the marked pixels.

    Raises
    ------
    OpensetError
        If the file is unreadable, partly transparent, or too grey to be a mask.
    """
    try:
        extent = extent_of(path)
        image = read_image(path, Intensity.fit([extent] if extent else []))
    except UnreadableError as error:
        raise OpensetError(f"cannot read the mask {path}: {error}") from error
    with open_file(path) as file, open_image(file) as stored:
        # In a partly transparent mask, either the painted parts or the holes could be meant.
        if stored.has_transparency_data and not np.asarray(stored.convert("RGBA"))[..., 3].all():
            raise OpensetError(f"the mask {path} is partly transparent; save it as white on black")
    levels = np.atleast_3d(np.asarray(image)).max(axis=2)
    distinct_levels = np.count_nonzero(np.bincount(levels.ravel()))
    if distinct_levels <= _MOST_KINDS and stored.format != "JPEG":
        return np.array(levels > 0, bool)
    is_grey = np.abs(levels / (levels.max() or 1) - 0.5) < _GREY_REACH
    if is_grey.mean() > _MOST_GREY:
        raise OpensetError(f"{path} is a picture and not a mask; paint it white on black")
    return np.array(levels > levels.max() / 2, bool)


def has_other_aspect(mask: Mask, size: Sequence[int]) -> bool:
    """Tell whether a mask has another aspect ratio than a picture, and so cannot belong to it.

    Parameters
    ----------
    mask : ndarray of bool, of shape (height, width)
        The mask, at any resolution.
    size : sequence of int
        The picture's width and height.

    Returns
    -------
    bool
        Whether the two ratios differ by more than 2%.
    """
    height, width = mask.shape
    return bool(abs(width * size[1] / (height * size[0]) - 1) > _ASPECT_TOLERANCE)


def dilate(mask: Mask, pixels: int) -> Mask:
    """Grow the marked part of a mask in every direction.

    Parameters
    ----------
    mask : ndarray of bool, of shape (height, width)
        The mask, which is left unchanged.
    pixels : int
        How far it grows, both across and down.

    Returns
    -------
    ndarray of bool, of shape (height, width)
        The grown mask.
    """
    for _ in range(2):  # each pass grows the mask up and down, and then transposes it
        padded = np.pad(mask, ((pixels, pixels), (0, 0)))
        mask = np.any([padded[n : n + len(mask)] for n in range(2 * pixels + 1)], axis=0).T
    return mask


def to_runs(mask: Mask) -> str:
    """Write a mask as text, by run-length encoding, for a model file to hold.

    Parameters
    ----------
    mask : ndarray of bool, of shape (height, width)
        The mask, which is read row after row.

    Returns
    -------
    str
        The lengths of the unmarked and the marked runs in turn. The first is 0 if the mask starts
        with a marked pixel.

    Examples
    --------
    >>> to_runs(np.array([[False, True, True], [True, False, False]]))
    '1 3 2'
    """
    edges = np.flatnonzero(np.diff(mask.ravel(), prepend=False))
    return " ".join(map(str, np.diff(edges, prepend=0, append=mask.size)))


@lru_cache(maxsize=4)
def from_runs(runs: str, shape: tuple[int, int]) -> Mask:
    """Rebuild the mask that ``to_runs`` wrote.

    Parameters
    ----------
    runs : str
        The lengths of the runs.
    shape : tuple of (int, int)
        The mask's height and width.

    Returns
    -------
    ndarray of bool, of shape (height, width)
        The mask. It is cached, so callers must not change it.

    Raises
    ------
    ValueError
        If the lengths do not add up to that shape, as in a damaged model file.
    """
    lengths = [int(length) for length in runs.split()]
    if sum(lengths) != shape[0] * shape[1] or min(lengths) < 0:
        raise ValueError("its mask does not cover the frame")
    return np.repeat(np.arange(len(lengths)) % 2 > 0, lengths).reshape(shape)
