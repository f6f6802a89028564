"""Telling whether two thumbnails show one photograph, however it was mirrored, turned or cropped.

The middle of one thumbnail, the template, is looked for in the other. It is first searched for
under a fixed bank of turns, scales and shifts. The best of these is then refined by Lucas and
Kanade's affine alignment. The mismatch is one minus the correlation of the two pictures' fine
detail once they are aligned, so brightness and contrast do not count.
"""

import io
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image

from openset.base.arrays import Floats, Ints

_SIDE = 64  # every thumbnail is stretched to this square, whose coordinates run from -1 to 1
# The window is the middle of the square. With this half-width it stays inside when it is turned.
_WINDOW = 0.66
# The window is sampled on a grid with so many points across.
_SEARCH_POINTS = 10
_COMPARISON_POINTS = 42
# These blurs are the standard deviations of Gaussians.
_SEARCH_BLUR = 2.5  # in pixels of the square
_NOISE_BLUR = 0.5  # likewise; it is applied before the comparison
_DETAIL_BLUR = 2.0  # in points of the grid; what this blur removes is the fine detail
_FAINT_DETAIL = 2  # in grey levels; a detail of this contrast counts half as much as the strongest
_LEAST_OVERLAP = 0.6  # a match needs more than this share of the window inside the other picture
_FREQUENCIES = 12  # a thumbnail's signature has so many of the lowest frequencies along each side


class _Stage(NamedTuple):
    """One stage of the refinement: its blur in pixels, its grid's points across, and its steps."""

    blur: float
    points: int
    iterations: int


_STAGES = (_Stage(4.0, 14, 3), _Stage(2.0, 14, 3), _Stage(0.8, 24, 3))


class _MapBank(NamedTuple):
    """Affine maps as 3 x 3 matrices, and the pixels that each takes the search's grid to."""

    maps: Floats
    cells: Ints


class Thumbnails:
    """The ``Comparer`` of images, which aligns their thumbnails to find near-copies.

    Each thumbnail is decoded when it is first compared.

    Parameters
    ----------
    jpegs : sequence of bytes
        The thumbnails. ``best_match`` names them by their indices here.
    """

    def __init__(self, jpegs: Sequence[bytes]) -> None:
        self._pixels = cache(lambda place: _decode_square(jpegs[place]))
        self._blurred = cache(lambda place: _blur(self._pixels(place), _SEARCH_BLUR).ravel())

    def best_match(self, rows: Ints, candidates: Ints) -> tuple[Ints, Floats]:
        """Find, for each of some thumbnails, the candidate that it can be aligned with best.

        Parameters
        ----------
        rows : ndarray of int, of shape (n_rows,)
            The indices of the thumbnails to match.
        candidates : ndarray of int, of shape (n_rows, n_candidates)
            For each row, the indices of the thumbnails to compare it with.

        Returns
        -------
        chosen : ndarray of int, of shape (n_rows,)
            The index of the candidate that each row matched best in the coarse search.
        mismatch : ndarray of shape (n_rows,)
            The mismatch of each such pair: 0 for a copy, and about 1 if they are unrelated.
        """
        searched = _searched_maps()
        symmetries = _symmetries()
        chosen = np.empty_like(rows)
        maps = np.empty((len(rows), 2, 3), np.float32)
        for place, (row, others) in enumerate(zip(rows, candidates, strict=True)):
            # Correlate each symmetry of each candidate's window with each searched part of the row.
            blurred_others = np.array([self._blurred(other) for other in others])
            windows = _standardise(blurred_others[:, symmetries.cells])
            parts = _standardise(self._blurred(row).take(searched.cells))
            best = (windows.reshape(-1, _SEARCH_POINTS**2) @ parts.T).argmax()
            shape = len(others), len(symmetries.maps), len(searched.maps)
            best_other, best_symmetry, best_map = np.unravel_index(best, shape)
            chosen[place] = others[best_other]
            # Join the two into one map from the candidate to the row. A symmetry's transpose is its
            # inverse.
            maps[place] = (searched.maps[best_map] @ symmetries.maps[best_symmetry].T)[:2]
        templates = np.array([self._pixels(place) for place in chosen])
        images = np.array([self._pixels(place) for place in rows])
        return chosen, _mismatch(templates, images, maps)


def signatures(jpegs: Sequence[bytes]) -> Floats:
    """Describe each thumbnail by a row of numbers that quarter turns and mirroring do not change.

    The numbers come from the thumbnail's cosine transform, which is a square matrix. Mirroring
    changes only its signs, so absolute values are taken. A quarter turn also swaps the entries
    (i, j) and (j, i), so each such pair is sorted, with the larger first.

    Parameters
    ----------
    jpegs : sequence of bytes
        The thumbnails.

    Returns
    -------
    ndarray of shape (n_thumbnails, n_features)
        Centred rows of about unit length, which lie close together for copies.
    """
    frequencies = np.arange(_FREQUENCIES)
    cosines = np.cos(np.outer(frequencies, np.arange(_SIDE) + 0.5) * np.pi / _SIDE)
    # A picture's amplitudes fall with their frequency. This evens them out, and drops the mean.
    weights = np.hypot.outer(frequencies, frequencies)
    upper = np.triu_indices(_FREQUENCIES)
    rows = np.empty((len(jpegs), 2, len(upper[0])), np.float32)
    for row, jpeg in zip(rows, jpegs, strict=True):
        amplitudes = np.abs(cosines @ _decode_square(jpeg) @ cosines.T) * weights
        row[:] = np.sort([amplitudes[upper], amplitudes.T[upper]], axis=0)[::-1]
    return _standardise(rows.reshape(len(jpegs), -1))


def _decode_square(jpeg: bytes) -> Floats:
    """Decode a thumbnail to grey levels, stretched to the common square."""
    grey = Image.open(io.BytesIO(jpeg)).convert("L")
    return np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC), np.float32)


def _mismatch(templates: Floats, images: Floats, maps: Floats) -> Floats:
    """Refine the maps from the templates' windows into the images, and compare the detail there."""
    for stage in _STAGES:
        blurred_templates = _blur(templates, stage.blur)
        blurred_images = _blur(images, stage.blur)
        maps = _refine_maps(blurred_templates, blurred_images, maps, stage.points, stage.iterations)
    grid = _grid(_COMPARISON_POINTS)
    places = maps @ grid
    inside = (np.abs(places) < 1).all(axis=1)
    details = []
    for pixels, where in ((templates, grid[None, :2]), (images, places)):
        window = _interpolate(_blur(pixels, _NOISE_BLUR), where)
        window = window.reshape(-1, _COMPARISON_POINTS, _COMPARISON_POINTS)
        detail = (window - _blur(window, _DETAIL_BLUR)).reshape(len(window), -1)
        # Look-alikes share their strong outlines, so faint marks must count nearly as much.
        details.append(_standardise(inside * detail / (np.abs(detail) + _FAINT_DETAIL)))
    likeness: Floats = (details[0] * details[1]).sum(axis=1)
    return 1 - np.where(inside.mean(axis=1) > _LEAST_OVERLAP, likeness, 0)


def _refine_maps(
    templates: Floats, images: Floats, maps: Floats, points: int, iterations: int
) -> Floats:
    """Improve affine maps by inverse compositional steps, which resample only the images."""
    grid = _grid(points)
    target = _standardise(_interpolate(templates, grid[None, :2]))
    gradient = np.gradient(target.reshape(-1, points, points), grid[0, 1] - grid[0, 0], axis=(2, 1))
    slopes = np.stack(list(gradient), axis=1).reshape(len(templates), 2, 1, -1)
    # This is how the template's window changes with each of a map's six numbers.
    descent = (slopes * grid).reshape(len(templates), 6, -1)
    # Each step is a least-squares solution. The damping and the clipping keep it small.
    solver = np.linalg.inv(descent @ descent.swapaxes(1, 2) + np.eye(6, dtype=np.float32) / 100)
    for _ in range(iterations):
        error = _standardise(_interpolate(images, maps @ grid)) - target
        step = (solver @ (descent @ error[..., None])).reshape(-1, 2, 3).clip(-0.2, 0.2)
        maps = maps - maps[..., :2] @ step
    return maps


@cache
def _searched_maps() -> _MapBank:
    """List the turns, scales and shifts under which a window is searched for."""
    shifts = (-0.3, -0.15, 0, 0.15, 0.3)
    # Each entry is an angle in degrees, a scale, and the shifts across and down.
    tried = list(product([0], (0.6, 0.72, 0.86, 1, 1.18, 1.4), shifts, shifts))
    tried += product((-30, -20, -10, 10, 20, 30, 45), (0.72, 0.86, 1, 1.2), [0], [0])
    tried += product((-12, 12), (0.8, 1, 1.2), (-0.12, 0.12), (-0.12, 0.12))
    maps = np.array([_affine_map(*parameters) for parameters in tried], np.float32)
    return _MapBank(maps, _nearest_cells(maps))


@cache
def _symmetries() -> _MapBank:
    """List the eight symmetries of a square: four quarter turns, each plain and mirrored."""
    turns = [_affine_map(angle, 1, 0, 0) for angle in (0, 90, 180, 270)]
    mirrored = [np.diag([-1, 1, 1]) @ turn for turn in turns]
    maps = np.array(turns + mirrored, np.float32)
    return _MapBank(maps, _nearest_cells(maps))


def _affine_map(degrees: float, scale: float, x: float, y: float) -> Floats:
    cos = scale * np.cos(np.radians(degrees))
    sin = scale * np.sin(np.radians(degrees))
    return np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])


@cache
def _grid(points: int) -> Floats:
    """Give the window's points as three rows: x, y and 1."""
    ticks = np.linspace(-_WINDOW, _WINDOW, points, dtype=np.float32)
    x, y = np.meshgrid(ticks, ticks)
    return np.stack([x.ravel(), y.ravel(), np.ones(points**2, np.float32)])


def _nearest_cells(maps: Floats) -> Ints:
    """Find the flat index of the pixel that each map takes each point of the search's grid to."""
    cells = (
        ((maps[:, :2] @ _grid(_SEARCH_POINTS) + 1) * _SIDE / 2).clip(0, _SIDE - 1).astype(np.int64)
    )
    return cells[:, 1] * _SIDE + cells[:, 0]


def _interpolate(images: Floats, places: Floats) -> Floats:
    """Sample each image bilinearly at its own places, which are a row of x and a row of y."""
    places = ((places + 1) * (_SIDE / 2) - 0.5).clip(0, _SIDE - 1.001)
    corners = np.floor(places)
    x, y = (places - corners).swapaxes(0, 1)
    cells = (corners[:, 1] * _SIDE + corners[:, 0]).astype(np.int64)
    cells = cells + np.arange(len(images))[:, None] * _SIDE**2
    top_left, top_right, bottom_left, bottom_right = (
        images.take(cells + offset) for offset in (0, 1, _SIDE, _SIDE + 1)
    )
    upper = top_left + x * (top_right - top_left)
    lower = bottom_left + x * (bottom_right - bottom_left)
    values: Floats = upper + y * (lower - upper)
    return values


def _blur(images: Floats, sigma: float) -> Floats:
    positions = np.arange(images.shape[-1], dtype=np.float32)
    gaps = np.subtract.outer(positions, positions) / sigma
    weights = np.exp(-(gaps**2) / 2) * (np.abs(gaps) < 4)
    weights /= weights.sum(axis=1, keepdims=True)
    blurred: Floats = weights @ images @ weights.T
    return blurred


def _standardise(rows: Floats) -> Floats:
    """Centre each row and scale it to about unit length, so that dot products are correlations."""
    rows = rows - rows.mean(axis=-1, keepdims=True)
    unit: Floats = rows / (np.sqrt(np.einsum("...i,...i", rows, rows))[..., None] + 1e-3)
    return unit
