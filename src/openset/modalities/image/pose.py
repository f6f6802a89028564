"""Telling whether pictures of parts show a fixed pose, or would look alike if they were turned.

A turn is allowed if it leaves the mean picture nearly as it is, both in where it is bright and in
where it has edges of each direction. That holds for round parts and for loose parts on a tray. It
does not for a part that always points one way, so such a part is still flagged when it is turned.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from openset.base.arrays import Floats, Pixels

_CELLS = 20  # pictures are compared on a grid with so many cells along each side
# The squared change that a turn may make to the mean picture, as a share of the squared length of
# a picture's own cells.
_MOST_CHANGE_OF_BRIGHTNESS = 0.05
_MOST_CHANGE_OF_EDGES = 0.2


def allowed_turns(pictures: Sequence[Pixels], *, square: bool) -> list[int]:
    """Find the quarter turns that leave a set of pictures looking the same on average.

    Parameters
    ----------
    pictures : sequence of ndarray of shape (height, width, 3)
        At least one picture of a good part, as RGB bytes.
    square : bool
        Whether the pictures were about square before they were resized. If not, only a half turn
        is considered.

    Returns
    -------
    list of int
        The allowed numbers of quarter turns: [0], [0, 2] or [0, 1, 2, 3].
    """
    greys = [picture.mean(axis=2, dtype=np.float32) for picture in pictures]
    if not _look_alike_when_turned(greys, 2):
        return [0]
    return [0, 1, 2, 3] if square and _look_alike_when_turned(greys, 1) else [0, 2]


def _look_alike_when_turned(greys: Sequence[Floats], quarters: int) -> bool:
    """Tell whether so many quarter turns hardly change the mean brightness and the mean edges."""
    turned = [np.rot90(grey, quarters) for grey in greys]
    limits = {_brightness: _MOST_CHANGE_OF_BRIGHTNESS, _edges: _MOST_CHANGE_OF_EDGES}
    for describe, limit in limits.items():
        before = np.array([describe(grey) for grey in greys])
        after = np.array([describe(grey) for grey in turned])
        if not _change_of_mean(before, after) < limit:
            return False
    return True


def _change_of_mean(before: Floats, after: Floats) -> float:
    """Estimate the squared change of the mean picture, relative to a picture's squared length.

    The estimate uses only products between different pictures. What varies at random from picture
    to picture then adds nothing, however few there are.
    """
    changes = before - after
    count = len(changes)
    squared = (changes.sum(axis=0) ** 2).sum() - (changes**2).sum()
    if count == 1:  # there is no pair, so the one picture's own change must do
        squared = (changes**2).sum()
    return float(squared / max(1, count * (count - 1)) / ((before**2).sum(axis=1).mean() or 1))


def _brightness(grey: Floats) -> Floats:
    """Give each cell's brightness, less the mean of the picture."""
    cells = _shrink_to_cells(grey)
    centred: Floats = cells - cells.mean()
    return centred


def _edges(grey: Floats) -> Floats:
    """Give each cell's strength of horizontal edges, and then that of vertical ones."""
    return np.concatenate([_shrink_to_cells(np.abs(np.diff(grey, axis=axis))) for axis in (0, 1)])


def _shrink_to_cells(values: Floats) -> Floats:
    image = Image.fromarray(np.ascontiguousarray(values, np.float32))
    return np.asarray(image.resize((_CELLS, _CELLS), Image.Resampling.BOX), np.float64).ravel()
