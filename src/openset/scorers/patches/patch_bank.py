"""A memory bank of normal patches, and the anomaly map that it gives a picture.

The bank is a greedy coreset, as in PatchCore (Roth et al., "Towards Total Recall in Industrial
Anomaly Detection"). The picture's mean patch is subtracted from each patch, which removes what the
lighting and the production batch do to them all. The result is whitened, and called x. With m the
nearest patch in the bank,

    distance(x) = |x - m| / sqrt(spacing(m))

where the spacing is m's mean distance to the nearest bank patches from other pictures. So a patch
may stray further where good parts vary than where they do not. The map averages each distance with
the mean of the 3 x 3 around it. A patch that is NaN was not kept by the model, and has a distance
of 0.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from openset.base.arrays import Array, Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.samples.patch_store import QuantisedRows
from openset.scorers.numerics.neighbours import Neighbours, squared_lengths

# A map's peak is the mean of so many of its highest cells.
_PEAK_CELLS = 3
# In an ONNX graph, this stands for the squared length of another class's rows, so none is nearest.
_BARRED = np.float32(1e30)


@dataclass(frozen=True)
class PatchBank:
    """The normal patches that new ones are looked up among, for each class.

    Attributes
    ----------
    whitening : ndarray of shape (width, width)
        The matrix that centred patches are multiplied by before they are compared.
    rows : QuantisedRows
        The bank's patches in 8 bits, centred but not whitened, in order of class.
    labels : ndarray of shape (n_bank,)
        The number of each patch's class.
    spacing : ndarray of shape (n_bank,)
        Each patch's mean distance to the nearest ones from other pictures, which is positive.

    Raises
    ------
    ValueError
        If the shapes do not agree or a spacing is not positive, as in a damaged model file.
    """

    whitening: Floats
    rows: QuantisedRows
    labels: Ints
    spacing: Floats

    def __post_init__(self) -> None:
        count, width = self.rows.levels.shape
        shapes = self.whitening.shape, self.labels.shape, self.spacing.shape
        if shapes != ((width, width), (count,), (count,)) or self.spacing.min() <= 0:
            raise ValueError("its patches do not agree")

    def map(self, grid: Array, mean: Floats, label: int) -> Floats:
        """Draw one picture's anomaly map against the patches of one class.

        Parameters
        ----------
        grid : ndarray of shape (n_rows, n_columns, width)
            The picture's patches, with NaN for any that were not kept.
        mean : ndarray of shape (width,)
            The picture's mean patch.
        label : int
            The number of the class to compare with.

        Returns
        -------
        ndarray of shape (n_rows, n_columns)
            Each patch's distance by the module's formula, smoothed.
        """
        patches = grid.reshape(-1, len(mean))
        kept = ~np.isnan(patches[:, 0])
        whitened = (patches[kept] - mean.astype(np.float32)) @ self.whitening
        index, spacing = self._indexes[label]
        squared, nearest = index.rough_nearest(whitened)
        distances = np.zeros(len(patches), np.float32)
        distances[kept] = np.sqrt(squared / spacing[nearest])
        return smooth_map(distances.reshape(grid.shape[:2]))

    def whitened_in_onnx(self, g: GraphBuilder, grid: str, mean: str) -> str:
        """Write the centring and whitening of one picture's patches in an ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The graph to add the nodes to.
        grid : str
            The name of the patches, of shape (n_rows, n_columns, width).
        mean : str
            The name of the picture's mean patch.

        Returns
        -------
        str
            The name of the whitened patches, in float32, of shape (n_rows * n_columns, width).
        """
        centred_grid = g.Sub(g.cast(grid, np.float32), g.cast(mean, np.float32))
        return g.MatMul(g.Reshape(centred_grid, [-1, len(self.whitening)]), self.whitening)

    def map_in_onnx(self, g: GraphBuilder, patches: str, shape: str, label: str) -> str:
        """Write the rest of ``map`` in an ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The graph to add the nodes to.
        patches : str
            The name of the result of ``whitened_in_onnx``.
        shape : str
            The name of the grid's shape, (n_rows, n_columns).
        label : str
            The name of the number of the class to compare with.

        Returns
        -------
        str
            The name of the anomaly map, in float32.
        """
        rows = self.rows.values @ self.whitening
        lengths = g.Where(g.Equal(self.labels, label), squared_lengths(rows), _BARRED)
        # |row|^2 - 2 patch.row, which lacks only |patch|^2 to be the squared distance.
        partial = g.Gemm(patches, rows, lengths, alpha=-2.0, transB=1)
        squared = g.Relu(g.Add(g.ReduceMin(partial, [1]), g.ReduceSumSquare(patches, [1])))
        distances = g.Sqrt(g.Div(squared, g.Gather(self.spacing, g.ArgMin(partial, axis=1))))
        return smoothed_in_onnx(g, g.Reshape(distances, shape))

    @cached_property
    def _indexes(self) -> list[tuple[Neighbours, Floats]]:
        """For each class, an index of its whitened patches, and their spacing."""
        starts = np.flatnonzero(np.diff(self.labels)) + 1
        banks = np.split(self.rows.values @ self.whitening, starts)
        indexes = [Neighbours(rows, np.float32, centred=True) for rows in banks]
        return list(zip(indexes, np.split(self.spacing, starts), strict=True))


def mean_patches(embeddings: Floats) -> Floats:
    """Give each picture's mean patch, which is the second half of its embedding.

    Parameters
    ----------
    embeddings : ndarray of shape (..., 2 * width)
        Embeddings from an encoder of patches: the whole-picture feature, and then the mean patch.

    Returns
    -------
    ndarray of shape (..., width)
        A view of their second halves.
    """
    return embeddings[..., embeddings.shape[-1] // 2 :]


def box_sums(grid: Array) -> Floats:
    """Add up the 3 x 3 cells around each cell of a grid.

    Parameters
    ----------
    grid : ndarray of shape (n_rows, n_columns)
        Numbers or booleans. Cells beyond the edge count as 0.

    Returns
    -------
    ndarray of shape (n_rows, n_columns)
        The sums, in float32.
    """
    padded = np.pad(grid.astype(np.float32), 1)
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    sums: Floats = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]
    return sums


def smooth_map(grid: Floats) -> Floats:
    """Smooth an anomaly map, so that a lone strange patch counts for less than a strange region.

    Parameters
    ----------
    grid : ndarray of shape (n_rows, n_columns)
        Each patch's distance.

    Returns
    -------
    ndarray of shape (n_rows, n_columns)
        The average of each patch's own distance and the mean of the 3 x 3 patches around it.
    """
    return (grid + box_sums(grid) / box_sums(np.ones_like(grid))) / 2


def smoothed_in_onnx(g: GraphBuilder, grid: str) -> str:
    """Write the smoothing of an anomaly map in an ONNX graph.

    Parameters
    ----------
    g : GraphBuilder
        The graph to add the nodes to.
    grid : str
        The name of the patches' distances, of shape (n_rows, n_columns).

    Returns
    -------
    str
        The name of the smoothed map.
    """
    around = g.AveragePool(g.Unsqueeze(grid, [0, 1]), kernel_shape=[3, 3], pads=[1] * 4)
    return g.Mean(grid, g.Squeeze(around, [0, 1]))


def peak(anomaly_map: Floats) -> float:
    """Reduce an anomaly map to one score for the picture.

    Parameters
    ----------
    anomaly_map : ndarray of shape (n_rows, n_columns)
        The smoothed distances.

    Returns
    -------
    float
        The mean of the three highest cells, wherever they lie.
    """
    return float(np.sort(anomaly_map, axis=None)[-_PEAK_CELLS:].mean(dtype=np.float64))


def peak_in_onnx(g: GraphBuilder, anomaly_map: str) -> str:
    """Write ``peak`` in an ONNX graph.

    Parameters
    ----------
    g : GraphBuilder
        The graph to add the nodes to.
    anomaly_map : str
        The name of the smoothed map.

    Returns
    -------
    str
        The name of the peak, a float64 scalar.
    """
    cells = g.Reshape(anomaly_map, [-1])
    highest, _ = g.multi_output(2, "TopK", cells, g.Min(g.Shape(cells), [_PEAK_CELLS]))
    return g.cast(g.mean(highest), np.float64)
