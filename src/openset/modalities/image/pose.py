"""Telling whether pictures of parts show a fixed pose, or would look alike if they were turned.

A turn is allowed if it leaves the mean picture nearly as it is, both in where it is bright and in
where it has edges of each direction. That holds for round parts and for loose parts on a tray. It
does not for a part that always points one way, so such a part is still flagged when it is turned.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from openset.base.arrays import Floats, Pixels

_CELLS = 20  # along each side
# The squared change that a turn may make to the mean picture, as a share of a picture's own.
_MOST_CHANGE_OF_BRIGHTNESS = 0.05
_MOST_CHANGE_OF_EDGES = 0.2


def free_turns(pictures: Sequence[Pixels], *, square: bool) -> list[int]:
    """List the numbers of quarter turns that these pictures do not rule out, starting with 0.

    A quarter turn is considered only where they are ``square``, as they were before resizing.
    """
    greys = [picture.mean(axis=2, dtype=np.float32) for picture in pictures]
    if not _looks_alike(greys, 2):
        return [0]
    return [0, 1, 2, 3] if square and _looks_alike(greys, 1) else [0, 2]


def _looks_alike(greys: Sequence[Floats], quarters: int) -> bool:
    turned = [np.rot90(grey, quarters) for grey in greys]
    limits = {_brightness: _MOST_CHANGE_OF_BRIGHTNESS, _edges: _MOST_CHANGE_OF_EDGES}
    return all(
        _change_of_mean(np.array([*map(look, greys)]), np.array([*map(look, turned)])) < limit
        for look, limit in limits.items()
    )


def _change_of_mean(before: Floats, after: Floats) -> float:
    """Estimate the squared change of the mean from pairs of different pictures.

    What varies at random from picture to picture then adds nothing, however few there are.
    """
    changes = before - after
    count = len(changes)
    squared = (changes.sum(axis=0) ** 2).sum() - (changes**2).sum()
    if count == 1:
        squared = (changes**2).sum()
    return float(squared / max(1, count * (count - 1)) / ((before**2).sum(axis=1).mean() or 1))


def _brightness(grey: Floats) -> Floats:
    cells = _coarse(grey)
    centred: Floats = cells - cells.mean()
    return centred


def _edges(grey: Floats) -> Floats:
    return np.concatenate([_coarse(np.abs(np.diff(grey, axis=axis))) for axis in (0, 1)])


def _coarse(values: Floats) -> Floats:
    image = Image.fromarray(np.ascontiguousarray(values, np.float32))
    return np.asarray(image.resize((_CELLS, _CELLS), Image.Resampling.BOX), np.float64).ravel()
