"""Finding classes that were photographed against a backdrop of their own.

A model may then know such a class by its backdrop, and accept anything that is shown against it.
A class has its own backdrop if the rim of the frame alone tells its pictures from all the others.
That is also so for a texture or a landscape, which fills the frame. So the rim must also vary far
less than the middle does, where the subject lies.
"""

import io

import numpy as np
from PIL import Image

from openset.base.arrays import Floats, Ints
from openset.samples.table import Samples
from openset.scorers.numerics.neighbours import Neighbours

_CELLS = 8  # across the frame; the outermost cells are its rim
_LEAST_PICTURES = 8  # of a class, so that chance does not part it from the others
_LEAST_RIGHT = 0.95  # the precision and the recall of the class, by the nearest other rim
_LEAST_OF_RIM = 0.75  # that differs from the other classes by more than it varies
_MOST_VARIANCE = 0.5  # of the rim within the class, as a share of the middle's


def classes_with_own_backdrop(samples: Samples) -> Ints:
    """Give the numbers of such classes, from the thumbnails of independent pictures."""
    if samples.class_count < 2 or not samples.thumbnails:
        return np.zeros(0, np.int64)
    cells = np.stack([*map(_cell_colours, samples.thumbnails)])
    inside = np.pad(np.ones((_CELLS - 2,) * 2, bool), 1)
    rims = cells[:, ~inside].reshape(len(cells), -1)
    middles = cells[:, _CELLS // 4 : -_CELLS // 4, _CELLS // 4 : -_CELLS // 4]
    nearest = Neighbours(rims).nearest(rims, 2)[1]
    is_itself = nearest[:, 0] == np.arange(len(rims))
    taken_for = samples.labels[np.where(is_itself, nearest[:, 1], nearest[:, 0])]

    found = []
    for label in np.flatnonzero(np.bincount(samples.labels) >= _LEAST_PICTURES):
        members = samples.labels == label
        named = taken_for == label
        told_apart = (members & named).sum() >= _LEAST_RIGHT * max(members.sum(), named.sum())
        rim_variance = rims[members].var(axis=0).mean()
        steady = rim_variance < _MOST_VARIANCE * middles[members].var(axis=0).mean()
        # A subject that reaches the edge changes only a part of the rim.
        gaps = rims[members].mean(axis=0) - rims[~members].mean(axis=0)
        of_cells = (gaps**2).reshape(-1, 3).mean(axis=1)
        differs_all_round = np.mean(of_cells > rim_variance) >= _LEAST_OF_RIM
        if told_apart and steady and differs_all_round:
            found.append(label)
    return np.array(found, np.int64)


def _cell_colours(thumbnail: bytes) -> Floats:
    picture = Image.open(io.BytesIO(thumbnail)).convert("RGB")
    return np.asarray(picture.resize((_CELLS, _CELLS), Image.Resampling.BOX), float)
