"""Finding where a flagged picture's defects are, and how large, in the picture's own pixels.

A region is a connected part of the anomaly map that comes near the threshold. Its edge is drawn at
60% of its own height above the map's usual level. A picture that is strange only as a whole has
no regions.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from openset.base.arrays import Floats, Ints, Mask

# Regions are found on a grid of at most this many cells a side. In a larger picture, each cell
# stands for several pixels.
_MOST_SIDE = 1024
# The usual level is the map's median, but at most this share of the threshold, since the median
# patch may itself be strange.
_MOST_USUAL_LEVEL = 0.75
# The next two are heights, where 0 is the usual level and 1 is the threshold.
_LEAST_PEAK = 0.6  # a map that stays below this has no regions
_SEED_HEIGHT = 0.75  # a region must reach this, or this share of a peak that is below 1
_LEAST_SHARE_OF_PEAK = 0.25  # a region must also rise by this share of the highest peak's rise
_CUT_HEIGHT = 0.6  # a region's edge lies at this share of its own peak's rise


@dataclass(frozen=True)
class Region:
    """One defect in a picture.

    Attributes
    ----------
    cells : ndarray of bool, of shape (n_rows, n_columns)
        A grid over ``box``, which is True in the cells that belong to the region.
    step : int
        The side of one cell, in pixels.
    box : tuple of int
        The left, top, width and height of the smallest box around the region, in pixels.
    score : float
        The highest value of the anomaly map within the region.
    """

    cells: Mask
    step: int
    box: tuple[int, int, int, int]
    score: float

    @property
    def area(self) -> int:
        """The number of the picture's pixels that lie in the region."""
        width, height = self.box[2:]
        # The last row and the last column of cells may be cut short by the picture's edge.
        cell_heights = np.bincount(np.arange(height) // self.step)
        cell_widths = np.bincount(np.arange(width) // self.step)
        return int(cell_heights @ self.cells @ cell_widths)

    def pixels(self) -> Mask:
        """Mark the region's pixels within its box.

        Returns
        -------
        ndarray of bool, of shape (height, width)
            An array of the size of ``box``, which is True inside the region.
        """
        width, height = self.box[2:]
        return self.cells.repeat(self.step, 0).repeat(self.step, 1)[:height, :width]

    def outline(self) -> list[list[float]]:
        """Trace the region's boundary, in the form that COCO annotations use.

        Returns
        -------
        list of list of float
            Polygons, each as x, y, x, y and so on, in the picture's pixels.
        """
        from contourpy import contour_generator

        polygons = []
        corner = np.array(self.box[:2])
        for line in contour_generator(z=np.pad(self.cells, 1).astype(float)).lines(0.5):
            # The last point repeats the first. Taking off half a cell undoes the padding, and
            # measures from the corner of a cell and not from its centre.
            points = ((np.asarray(line)[:-1] - 0.5) * self.step).clip(0, self.box[2:]) + corner
            # A point that lies midway between its neighbours adds nothing to the polygon.
            straight = (np.roll(points, 1, 0) + np.roll(points, -1, 0) == 2 * points).all(axis=1)
            polygons.append(points[~straight].ravel().tolist())
        return polygons

    def annotation(self) -> dict[str, Any]:
        """Describe the region by the fields of a COCO annotation.

        Returns
        -------
        dict
            Its ``bbox``, ``area``, ``segmentation`` and ``score``, as values that JSON can hold.
        """
        return {
            "bbox": list(self.box),
            "area": self.area,
            "segmentation": self.outline(),
            "score": self.score,
        }


def resize_map(anomaly_map: Floats, size: tuple[int, ...]) -> Floats:
    """Resize an anomaly map smoothly to the size of a picture.

    Parameters
    ----------
    anomaly_map : ndarray of shape (n_rows, n_columns)
        A value for each patch.
    size : tuple of int
        The picture's width and height.

    Returns
    -------
    ndarray of shape (height, width)
        A value for each pixel, by bicubic interpolation.
    """
    grid = Image.fromarray(anomaly_map.astype(np.float32))
    return np.array(grid.resize((size[0], size[1]), Image.Resampling.BICUBIC))


def relative_heights(anomaly_map: Floats, threshold: float) -> Floats:
    """Rescale an anomaly map, so that a usual patch is at 0 and the threshold at 1.

    Parameters
    ----------
    anomaly_map : ndarray of shape (n_rows, n_columns)
        The anomaly score of each patch.
    threshold : float
        The score above which a picture is unknown. It must be finite.

    Returns
    -------
    ndarray of shape (n_rows, n_columns)
        Each patch's height, which may be below 0 or above 1.
    """
    usual = min(float(np.median(anomaly_map)), _MOST_USUAL_LEVEL * threshold)
    return (anomaly_map - usual) / ((threshold - usual) or 1e-6)


def find_regions(
    anomaly_map: Floats, size: tuple[int, ...], threshold: float, ignored: Mask | None = None
) -> list[Region]:
    """Find the defects in a picture's anomaly map.

    Parameters
    ----------
    anomaly_map : ndarray of shape (n_rows, n_columns)
        The anomaly score of each patch.
    size : tuple of int
        The picture's width and height, in pixels.
    threshold : float
        The score above which a picture is unknown. It must be finite.
    ignored : ndarray of bool, optional
        The part of the frame that is left out, at any resolution.

    Returns
    -------
    list of Region
        The regions, the strangest first. It is empty if no part comes near the threshold.

    Examples
    --------
    >>> anomaly_map = np.zeros((8, 8))
    >>> anomaly_map[2, 5] = 3.0
    >>> (region,) = find_regions(anomaly_map, size=(80, 80), threshold=1.0)
    >>> left, top, width, height = region.box
    >>> left < 55 < left + width and top < 25 < top + height
    True
    """
    from scipy import ndimage

    step = math.ceil(max(size) / _MOST_SIDE)
    grid_size = math.ceil(size[0] / step), math.ceil(size[1] / step)
    levels = resize_map(relative_heights(anomaly_map, threshold), grid_size)
    if ignored is not None:
        levels[np.asarray(Image.fromarray(ignored).resize(grid_size, Image.Resampling.NEAREST))] = 0
    if levels.max() < _LEAST_PEAK:
        return []
    numbers = _number_regions(levels)
    scores = resize_map(anomaly_map, grid_size)
    regions = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(numbers), 1):
        cells = numbers[rows, columns] == number
        left = step * columns.start
        top = step * rows.start
        width = min(step * columns.stop, size[0]) - left
        height = min(step * rows.stop, size[1]) - top
        score = float(scores[rows, columns][cells].max())
        regions.append(Region(cells, step, (left, top, width, height), score))
    return sorted(regions, key=lambda region: -region.score)


def _number_regions(levels: Floats) -> Ints:
    """Give each cell of a grid of heights its region's number, from 1, or 0 if it is in none."""
    from scipy import ndimage

    ground = max(0, np.median(levels))  # a gross defect lifts the whole map
    highest = levels.max()
    # A seed is a connected area over this height. Each is then cut down to its upper part.
    seed = max(_SEED_HEIGHT * min(1, highest), ground + _LEAST_SHARE_OF_PEAK * (highest - ground))
    seeds, count = ndimage.label(levels >= seed)
    # Cells outside every seed have the number 0. Its infinite peak keeps them out of all regions.
    peaks = np.append(np.inf, ndimage.maximum(levels, seeds, np.arange(1, count + 1)))
    inside = levels >= ground + _CUT_HEIGHT * (peaks[seeds] - ground)
    numbers: Ints = ndimage.label(ndimage.binary_fill_holes(inside))[0]
    return numbers
