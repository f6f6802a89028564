"""Whether two thumbnails show one photograph, however it was mirrored, turned, cropped or resized.

The middle of the first is looked for in the second: among a bank of turns, scales and shifts, and
then by Lucas and Kanade's affine refinement. The mismatch is one less the correlation of their fine
detail once they are aligned, so brightness and contrast do not count.
"""

import io
from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np
from PIL import Image

from openset.base.arrays import Floats, Ints

_SIDE = 64  # every thumbnail is stretched to this square, whose coordinates run from -1 to 1
_WINDOW = 0.66  # the half-width of the middle, which a turn keeps clear of the corners
_COARSE, _FINE = 10, 42  # points across the window, in the search and in the comparison
_STEPS = ((4.0, 14, 3), (2.0, 14, 3), (0.8, 24, 3))  # blur in pixels, points, and iterations
_SEARCH_BLUR, _DETAIL_BLUR = 2.5, 2.0
_FREQUENCIES = 12  # the lowest ones, along each side, make a thumbnail's signature


class Thumbnails:
    """Some thumbnails, which are named by their places and decoded when first compared."""

    def __init__(self, jpegs: Sequence[bytes]) -> None:
        self._pixels = cache(lambda place: _square(jpegs[place]))
        self._soft = cache(lambda place: _blurred(self._pixels(place), _SEARCH_BLUR).ravel())

    def best_match(self, rows: Ints, candidates: Ints) -> tuple[Ints, Floats]:
        """Choose one of each row's candidates. The mismatch is 0 for a copy, and up to about 1."""
        (views, cells), (flips, flipped) = _views(), _flips()
        chosen, maps = np.empty_like(rows), np.empty((len(rows), 2, 3), np.float32)
        for place, (row, some) in enumerate(zip(rows, candidates, strict=True)):
            windows = _standardised(np.array([*map(self._soft, some)])[:, flipped])
            seen = _standardised(self._soft(row).take(cells))
            best = (windows.reshape(-1, _COARSE**2) @ seen.T).argmax()
            other, flip, view = np.unravel_index(best, (len(some), len(flips), len(views)))
            chosen[place], maps[place] = some[other], (views[view] @ flips[flip].T)[:2]
        ours, theirs = (np.array([*map(self._pixels, each)]) for each in (chosen, rows))
        return chosen, _mismatch(ours, theirs, maps)


def signatures(jpegs: Sequence[bytes]) -> Floats:
    """Describe each thumbnail by a row that quarter turns and mirroring leave as it is.

    Mirroring only changes signs in a cosine transform, and a quarter turn also transposes it. So
    each size is paired with that across the diagonal, and the larger of the two goes first.
    """
    frequencies = np.arange(_FREQUENCIES)
    cosines = np.cos(np.outer(frequencies, np.arange(_SIDE) + 0.5) * np.pi / _SIDE)
    # A picture's amplitudes fall with their frequency. This evens them out, and drops the mean.
    weights = np.hypot.outer(frequencies, frequencies)
    upper = np.triu_indices(_FREQUENCIES)
    rows = np.empty((len(jpegs), 2, len(upper[0])), np.float32)
    for row, jpeg in zip(rows, jpegs, strict=True):
        sizes = np.abs(cosines @ _square(jpeg) @ cosines.T) * weights
        row[:] = np.sort([sizes[upper], sizes.T[upper]], axis=0)[::-1]
    return _standardised(rows.reshape(len(jpegs), -1))


def _square(jpeg: bytes) -> Floats:
    grey = Image.open(io.BytesIO(jpeg)).convert("L")
    return np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC), np.float32)


def _mismatch(ours: Floats, theirs: Floats, maps: Floats) -> Floats:
    """Refine the maps from our windows into their images, and compare the detail there."""
    for blur, points, iterations in _STEPS:
        maps = _refined(_blurred(ours, blur), _blurred(theirs, blur), maps, points, iterations)
    grid = _grid(_FINE)
    inside = (np.abs(places := maps @ grid) < 1).all(axis=1)
    details = []
    for pixels, where in ((ours, grid[None, :2]), (theirs, places)):
        window = _sampled(_blurred(pixels, 0.5), where).reshape(-1, _FINE, _FINE)
        detail = (window - _blurred(window, _DETAIL_BLUR)).reshape(len(window), -1)
        # Look-alikes share their strong outlines, so faint marks must count nearly as much.
        details.append(_standardised(inside * detail / (np.abs(detail) + 2)))
    likeness: Floats = (details[0] * details[1]).sum(axis=1)
    return 1 - np.where(inside.mean(axis=1) > 0.6, likeness, 0)


def _refined(ours: Floats, theirs: Floats, maps: Floats, points: int, iterations: int) -> Floats:
    """Take inverse compositional steps, in which only the second image is sampled again."""
    grid = _grid(points)
    target = _standardised(_sampled(ours, grid[None, :2]))
    gradient = np.gradient(target.reshape(-1, points, points), grid[0, 1] - grid[0, 0], axis=(2, 1))
    slopes = np.stack([*gradient], axis=1).reshape(len(ours), 2, 1, -1)
    descent = (slopes * grid).reshape(len(ours), 6, -1)
    solver = np.linalg.inv(descent @ descent.swapaxes(1, 2) + np.eye(6, dtype=np.float32) / 100)
    for _ in range(iterations):
        error = _standardised(_sampled(theirs, maps @ grid)) - target
        step = (solver @ (descent @ error[..., None])).reshape(-1, 2, 3).clip(-0.2, 0.2)
        maps = maps - maps[..., :2] @ step
    return maps


@cache
def _views() -> tuple[Floats, Ints]:
    """Give the maps that are searched, and the cells that each shows."""
    shifts = (-0.3, -0.15, 0, 0.15, 0.3)
    tried = [*product([0], (0.6, 0.72, 0.86, 1, 1.18, 1.4), shifts, shifts)]
    tried += product((-30, -20, -10, 10, 20, 30, 45), (0.72, 0.86, 1, 1.2), [0], [0])
    tried += product((-12, 12), (0.8, 1, 1.2), (-0.12, 0.12), (-0.12, 0.12))
    views = np.array([_map(*each) for each in tried], np.float32)
    return views, _nearest_cells(views)


@cache
def _flips() -> tuple[Floats, Ints]:
    """Give the eight symmetries of a square in the same way."""
    turns = [_map(angle, 1, 0, 0) for angle in (0, 90, 180, 270)]
    flips = np.array([*turns, *(np.diag([-1, 1, 1]) @ turn for turn in turns)], np.float32)
    return flips, _nearest_cells(flips)


def _map(degrees: float, scale: float, x: float, y: float) -> Floats:
    cos, sin = scale * np.cos(np.radians(degrees)), scale * np.sin(np.radians(degrees))
    return np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])


@cache
def _grid(points: int) -> Floats:
    """Give the window's points as three rows: x, y and 1."""
    x, y = np.meshgrid(*[np.linspace(-_WINDOW, _WINDOW, points, dtype=np.float32)] * 2)
    return np.stack([x.ravel(), y.ravel(), np.ones(points**2, np.float32)])


def _nearest_cells(maps: Floats) -> Ints:
    cells = ((maps[:, :2] @ _grid(_COARSE) + 1) * _SIDE / 2).clip(0, _SIDE - 1).astype(np.int64)
    return cells[:, 1] * _SIDE + cells[:, 0]


def _sampled(images: Floats, places: Floats) -> Floats:
    """Interpolate each image at its own places, which are a row of x and a row of y."""
    places = ((places + 1) * (_SIDE / 2) - 0.5).clip(0, _SIDE - 1.001)
    whole = np.floor(places)
    x, y = (places - whole).swapaxes(0, 1)
    cells = (whole[:, 1] * _SIDE + whole[:, 0]).astype(np.int64)
    cells = cells + np.arange(len(images))[:, None] * _SIDE**2
    a, b, c, d = (images.take(cells + offset) for offset in (0, 1, _SIDE, _SIDE + 1))
    upper, lower = a + x * (b - a), c + x * (d - c)
    values: Floats = upper + y * (lower - upper)
    return values


def _blurred(images: Floats, sigma: float) -> Floats:
    gaps = np.subtract.outer(*[np.arange(images.shape[-1], dtype=np.float32)] * 2) / sigma
    weights = np.exp(-(gaps**2) / 2) * (np.abs(gaps) < 4)
    weights /= weights.sum(axis=1, keepdims=True)
    blurred: Floats = weights @ images @ weights.T
    return blurred


def _standardised(rows: Floats) -> Floats:
    rows = rows - rows.mean(axis=-1, keepdims=True)
    unit: Floats = rows / (np.sqrt(np.einsum("...i,...i", rows, rows))[..., None] + 1e-3)
    return unit
