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

# A picture is averaged down to this many cells along each side. The outermost cells are its rim.
_CELLS = 8
# A class of fewer pictures might differ from the others by chance.
_LEAST_PICTURES = 8
# Each picture is given the class of the picture with the nearest rim. That must find the class with
# at least this precision and recall.
_LEAST_PRECISION_AND_RECALL = 0.95
# This share of the rim's cells must differ from the other classes by more than the rim varies.
_LEAST_SHARE_OF_RIM = 0.75
# Within the class, the rim's variance must be under this share of the middle's.
_MOST_VARIANCE = 0.5


def classes_with_own_backdrop(samples: Samples) -> Ints:
    """Find the classes that their backdrop alone tells from all the others.

    Parameters
    ----------
    samples : Samples
        Labelled pictures with thumbnails. Give only one of any related pictures, such as the frames
        of a video, or their rims will match each other.

    Returns
    -------
    ndarray of shape (n_found,)
        The places of those classes in ``samples.classes``. It is empty if there is only one class,
        or if there are no thumbnails.
    """
    if samples.class_count < 2 or not samples.thumbnails:
        return np.zeros(0, np.int64)
    cells = np.stack([_cell_colours(thumbnail) for thumbnail in samples.thumbnails])
    inside = np.pad(np.ones((_CELLS - 2, _CELLS - 2), bool), 1)
    rims = cells[:, ~inside].reshape(len(cells), -1)
    middles = cells[:, _CELLS // 4 : -_CELLS // 4, _CELLS // 4 : -_CELLS // 4]
    nearest = Neighbours(rims).nearest(rims, 2)[1]
    is_itself = nearest[:, 0] == np.arange(len(rims))
    predicted = samples.labels[np.where(is_itself, nearest[:, 1], nearest[:, 0])]

    found = []
    for label in np.flatnonzero(np.bincount(samples.labels) >= _LEAST_PICTURES):
        members = samples.labels == label
        predicted_members = predicted == label
        told_apart = (members & predicted_members).sum() >= _LEAST_PRECISION_AND_RECALL * max(
            members.sum(), predicted_members.sum()
        )
        rim_variance = rims[members].var(axis=0).mean()
        steady = rim_variance < _MOST_VARIANCE * middles[members].var(axis=0).mean()
        # A subject that reaches the edge changes only a part of the rim.
        gaps = rims[members].mean(axis=0) - rims[~members].mean(axis=0)
        squared_gap_by_cell = (gaps**2).reshape(-1, 3).mean(axis=1)
        differs_all_round = np.mean(squared_gap_by_cell > rim_variance) >= _LEAST_SHARE_OF_RIM
        if told_apart and steady and differs_all_round:
            found.append(label)
    return np.array(found, np.int64)


def _cell_colours(thumbnail: bytes) -> Floats:
    """Average a JPEG down to RGB levels of shape (_CELLS, _CELLS, 3)."""
    picture = Image.open(io.BytesIO(thumbnail)).convert("RGB")
    return np.asarray(picture.resize((_CELLS, _CELLS), Image.Resampling.BOX), float)
