"""Where a flagged picture's defects are, and how large, in the picture's own pixels.

A region is a connected part of the anomaly map that nears the threshold, cut at 60% of its own
height above the usual level. A picture that is strange only as a whole has none.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from openset.base.arrays import Floats, Mask

_MOST_SIDE = 1024  # cells; in a larger picture each stands for several pixels
_USUAL = 0.75  # of the threshold, at most: the median patch may itself be strange
# Shares of the way from the usual level to the threshold, or to a lower peak.
_LEAST_PEAK, _SEED = 0.6, 0.75
_LEAST_SHARE = 0.25  # of the highest peak
_HEIGHT = 0.6  # of a region's own peak, at which it is cut


@dataclass(frozen=True)
class Region:
    cells: Mask  # within its box, each of ``step`` pixels a side
    step: int
    box: tuple[int, int, int, int]  # left, top, width and height
    score: float  # the map's highest value in it

    @property
    def area(self) -> int:
        width, height = self.box[2:]
        down, across = (np.bincount(np.arange(n) // self.step) for n in (height, width))
        return int(down @ self.cells @ across)

    def pixels(self) -> Mask:
        """Mark its pixels within its box."""
        width, height = self.box[2:]
        return self.cells.repeat(self.step, 0).repeat(self.step, 1)[:height, :width]

    def outline(self) -> list[list[float]]:
        """Give its boundary as COCO does: polygons of x, y, x, y and so on."""
        from contourpy import contour_generator

        polygons, corner = [], np.array(self.box[:2])
        for line in contour_generator(z=np.pad(self.cells, 1).astype(float)).lines(0.5):
            points = ((np.asarray(line)[:-1] - 0.5) * self.step).clip(0, self.box[2:]) + corner
            straight = (np.roll(points, 1, 0) + np.roll(points, -1, 0) == 2 * points).all(axis=1)
            polygons.append(points[~straight].ravel().tolist())
        return polygons

    def annotation(self) -> dict[str, Any]:
        shape = {"bbox": [*self.box], "area": self.area, "segmentation": self.outline()}
        return {**shape, "score": self.score}


def spread_over(anomaly_map: Floats, size: tuple[int, ...]) -> Floats:
    """Resize the map to height x width, for a picture of that width and height."""
    grid = Image.fromarray(anomaly_map.astype(np.float32))
    return np.array(grid.resize((size[0], size[1]), Image.Resampling.BICUBIC))


def heights(anomaly_map: Floats, threshold: float) -> Floats:
    """Bring the map to 0 at a usual patch, and 1 at the threshold."""
    usual = min(float(np.median(anomaly_map)), _USUAL * threshold)
    return (anomaly_map - usual) / ((threshold - usual) or 1e-6)


def find_regions(
    anomaly_map: Floats, size: tuple[int, ...], threshold: float, ignored: Mask | None = None
) -> list[Region]:
    """List the regions, the strangest first. ``ignored`` marks the frame at any resolution."""
    from scipy import ndimage

    step = math.ceil(max(size) / _MOST_SIDE)
    shape = math.ceil(size[0] / step), math.ceil(size[1] / step)
    levels = spread_over(heights(anomaly_map, threshold), shape)
    if ignored is not None:
        levels[np.asarray(Image.fromarray(ignored).resize(shape, Image.Resampling.NEAREST))] = 0
    if levels.max() < _LEAST_PEAK:
        return []
    ground = max(0, np.median(levels))  # a gross defect lifts the whole map
    seed = max(_SEED * min(1, levels.max()), ground + _LEAST_SHARE * (levels.max() - ground))
    numbers, count = ndimage.label(levels >= seed)
    peaks = np.append(np.inf, ndimage.maximum(levels, numbers, np.arange(1, count + 1)))
    inside = levels >= ground + _HEIGHT * (peaks[numbers] - ground)
    numbers = ndimage.label(ndimage.binary_fill_holes(inside))[0]
    scores, regions = spread_over(anomaly_map, shape), []
    for number, (rows, columns) in enumerate(ndimage.find_objects(numbers), 1):
        cells, left, top = numbers[rows, columns] == number, step * columns.start, step * rows.start
        box = (
            left,
            top,
            min(step * columns.stop, size[0]) - left,
            min(step * rows.stop, size[1]) - top,
        )
        regions.append(Region(cells, step, box, float(scores[rows, columns][cells].max())))
    return sorted(regions, key=lambda region: -region.score)
