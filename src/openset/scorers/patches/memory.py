"""The scorer ``memory``: how far a sample's strangest patches lie from a bank of normal ones.

The bank is a greedy coreset, as in PatchCore (Roth et al., "Towards Total Recall in Industrial
Anomaly Detection").

Patches are whitened, so that the ways in which normal ones vary count for less. Each class has
its own memory, which is searched wherever in the picture a patch lay. The class is the one whose
memory is nearest on average. A sample without patches counts as one patch.

Models of formats 1 and 2 may hold this scorer. It cannot be fitted: ``defects`` takes its place.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from openset.base.arrays import Array, Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Settings
from openset.samples.outputs import EMBEDDING, PATCHES, Output
from openset.samples.table import Samples
from openset.scorers.numerics.geometry import probabilities_of
from openset.scorers.numerics.neighbours import Neighbours, squared_lengths
from openset.scorers.patches.patch_bank import peak, peak_in_onnx, smooth_map, smoothed_in_onnx
from openset.scorers.scorer import Scorer, Scores, Written


@dataclass(frozen=True)
class Memory(Scorer):
    """Novelty is the peak of the map of each patch's distance to the nearest one in the bank.

    Attributes
    ----------
    centre : ndarray of shape (width,)
        What is subtracted from every patch.
    whitening : ndarray of shape (width, width)
        The matrix that centred patches are then multiplied by.
    rows : ndarray of shape (n_bank, width)
        The bank's patches, centred and whitened, in order of class.
    labels : ndarray of shape (n_bank,)
        The number of each one's class.
    """

    maps_from = PATCHES

    centre: Floats
    whitening: Floats
    rows: Floats
    labels: Ints

    @classmethod
    def fit(cls, samples: Samples, settings: Settings, rng: np.random.Generator) -> Self:
        """Refuse to fit, since only saved models still use this scorer.

        Raises
        ------
        TypeError
            Always.
        """
        raise TypeError("the scorer memory only scores for the saved models that hold it")

    def score(self, features: Iterable[Array]) -> Scores:
        """Score samples that are each a grid of patches, or else an embedding."""
        mean_distances = []
        maps = []
        for sample in features:
            patches = _centre_patches(sample, self.centre) @ self.whitening
            distances = np.sqrt([index.rough_squared_distance(patches) for index in self._indexes])
            by_class = distances.mean(axis=1, dtype=np.float64)
            grid_shape = sample.shape[:-1] or (1, 1)
            mean_distances.append(by_class)
            maps.append(smooth_map(distances[by_class.argmin()].reshape(grid_shape)))
        novelty = np.array([peak(anomaly_map) for anomaly_map in maps])
        return Scores(novelty, probabilities_of(np.array(mean_distances)), maps)

    def score_outputs(self, outputs: Mapping[str, Output]) -> Scores:
        return self.score(_grids(outputs))

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        x = g.cast(outputs.get(PATCHES, outputs[EMBEDDING]), np.float64)
        centred_rows = g.Reshape(g.Sub(x, g.double(self.centre)), [-1, len(self.centre)])
        patches = g.MatMul(g.cast(centred_rows, np.float32), self.whitening)
        columns = [
            g.ReduceMin(g.Gemm(patches, rows, squared_lengths(rows), alpha=-2.0, transB=1), [1])
            for rows in self._banks()
        ]
        squared = g.Add(g.Concat(*columns, axis=1), g.ReduceSumSquare(patches, [1]))
        distances = g.Transpose(g.Sqrt(g.Relu(squared)))
        label = g.argmax(g.Neg(g.mean(distances)))
        shape = g.Shape(x, end=2) if PATCHES in outputs else [1, 1]
        grid = smoothed_in_onnx(g, g.Reshape(g.Gather(distances, label), shape))
        return Written(peak_in_onnx(g, grid), label, grid)

    def _banks(self) -> list[Floats]:
        """Split the bank's rows by class."""
        return np.split(self.rows, np.flatnonzero(np.diff(self.labels)) + 1)

    @cached_property
    def _indexes(self) -> list[Neighbours]:
        return [Neighbours(rows, np.float32, centred=True) for rows in self._banks()]


def _grids(outputs: Mapping[str, Output]) -> Output:
    """Take the samples' patches, or their embeddings if the encoder gives no patches."""
    return outputs.get(PATCHES, outputs[EMBEDDING])


def _centre_patches(sample: Array, centre: Floats) -> Floats:
    """Give a grid's patches as centred rows. Of an embedding, take the mean patch at its end."""
    rows = sample[..., -len(centre) :].reshape(-1, len(centre))
    patches: Floats = (rows - centre).astype(np.float32, copy=False)
    return patches
