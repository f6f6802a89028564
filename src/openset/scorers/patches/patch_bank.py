"""A memory bank of normal patches, and the anomaly map that it gives a picture.

The bank is a greedy coreset, as in PatchCore (Roth et al., "Towards Total Recall in Industrial
Anomaly Detection"). A patch x is taken less its picture's mean patch, which removes the light and
the batch, and is whitened. With m the nearest row of the bank,

    distance(x) = |x - m| / sqrt(spacing(m))

where the spacing is m's mean distance to the nearest rows from other pictures. So a patch may stray
further where good parts vary than where they do not. The map averages each distance with the 3 x 3
around it. A patch that is NaN was not kept, and counts as usual.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from openset.base.arrays import Array, Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.samples.patch_store import Rounded
from openset.scorers.numerics.neighbours import Neighbours, squared_lengths

WORST = 3  # patches whose mean is a map's peak


@dataclass(frozen=True)
class PatchBank:
    whitening: Floats  # (width, width)
    rows: Rounded  # centred but not whitened, in order of label
    labels: Ints
    spacing: Floats

    def __post_init__(self) -> None:
        count, width = self.rows.levels.shape
        shapes = self.whitening.shape, self.labels.shape, self.spacing.shape
        if shapes != ((width, width), (count,), (count,)) or self.spacing.min() <= 0:
            raise ValueError("its patches do not agree")

    def map(self, grid: Array, mean: Floats, label: int) -> Floats:
        """Give a picture's anomaly map against one class, given its ``mean`` patch."""
        patches = grid.reshape(-1, len(mean))
        kept, distances = ~np.isnan(patches[:, 0]), np.zeros(len(patches), np.float32)
        index, spacing = self._indexes[label]
        squared, nearest = index.least((patches[kept] - mean.astype(np.float32)) @ self.whitening)
        distances[kept] = np.sqrt(squared / spacing[nearest])
        return smoothed(distances.reshape(grid.shape[:2]))

    def whitened_in_onnx(self, g: GraphBuilder, grid: str, mean: str) -> str:
        moved = g.Sub(g.cast(grid, np.float32), g.cast(mean, np.float32))
        return g.MatMul(g.Reshape(moved, [-1, len(self.whitening)]), self.whitening)

    def map_in_onnx(self, g: GraphBuilder, patches: str, shape: str, label: str) -> str:
        rows = self.rows.values @ self.whitening
        barred = g.Where(g.Equal(self.labels, label), squared_lengths(rows), np.float32(1e30))
        parts = g.Gemm(patches, rows, barred, alpha=-2.0, transB=1)
        squared = g.Relu(g.Add(g.ReduceMin(parts, [1]), g.ReduceSumSquare(patches, [1])))
        distances = g.Sqrt(g.Div(squared, g.Gather(self.spacing, g.ArgMin(parts, axis=1))))
        return smoothed_in_onnx(g, g.Reshape(distances, shape))

    @cached_property
    def _indexes(self) -> list[tuple[Neighbours, Floats]]:
        starts = np.flatnonzero(np.diff(self.labels)) + 1
        banks = np.split(self.rows.values @ self.whitening, starts)
        indexes = [Neighbours(rows, np.float32, centred=True) for rows in banks]
        return [*zip(indexes, np.split(self.spacing, starts), strict=True)]


def mean_patches(embeddings: Floats) -> Floats:
    """Take the mean patch, which is the second half of an embedding."""
    return embeddings[..., embeddings.shape[-1] // 2 :]


def box_sums(grid: Array) -> Floats:
    """Add up the 3 x 3 cells around each cell."""
    padded = np.pad(grid.astype(np.float32), 1)
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    sums: Floats = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]
    return sums


def smoothed(grid: Floats) -> Floats:
    """Average each patch's own distance with the mean of the 3 x 3 patches around it."""
    return (grid + box_sums(grid) / box_sums(np.ones_like(grid))) / 2


def smoothed_in_onnx(g: GraphBuilder, grid: str) -> str:
    around = g.AveragePool(g.Unsqueeze(grid, [0, 1]), kernel_shape=[3, 3], pads=[1] * 4)
    return g.Mean(grid, g.Squeeze(around, [0, 1]))


def peak(anomaly_map: Floats) -> float:
    return float(np.sort(anomaly_map, axis=None)[-WORST:].mean(dtype=np.float64))


def peak_in_onnx(g: GraphBuilder, anomaly_map: str) -> str:
    cells = g.Reshape(anomaly_map, [-1])
    worst = g.several(2, "TopK", cells, g.Min(g.Shape(cells), [WORST]))[0]
    return g.cast(g.mean(worst), np.float64)
