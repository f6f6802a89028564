"""The encoder that gives a grid of patch embeddings for each picture, tile by tile."""

import numpy as np

from openset.base.arrays import Array
from openset.base.graph_builder import GraphBuilder
from openset.encoders.encoder import Encoder
from openset.encoders.network import Network
from openset.encoders.specs import BackboneSpec, TailSpec
from openset.modalities.modality import Modality
from openset.samples.outputs import EMBEDDING, PATCHES


class PatchEncoder(Encoder):
    """Each tile goes through the trunk alone, and their grids are joined."""

    outputs = (EMBEDDING, PATCHES)

    def network_words(self) -> str:
        return f"patches of {super().network_words()}"

    def to_onnx(self, g: GraphBuilder, image: str) -> str:
        trunk, size, (columns, rows) = self.trunk, self.modality.side, self.modality.tiling
        assert trunk
        tiles = g.Reshape(self.modality.to_onnx(g, image), [rows, size, columns, size, 3])
        tiles = g.Reshape(g.Transpose(tiles, perm=[0, 2, 1, 3, 4]), [-1, 1, size, size, 3])
        (grids,) = g.each(tiles, [np.float32], lambda g, tile: [trunk.to_onnx(g, tile)])
        cells = g.Shape(grids, start=2)
        grids = g.Reshape(grids, g.Concat([rows, columns], cells, axis=0))
        grid = g.Reshape(g.Transpose(grids, perm=[0, 2, 1, 3, 4]), g.Mul(cells, [rows, columns, 1]))
        return g.cast(grid, np.float16)

    def _run_trunk(self, rows: Array, device: str) -> list[dict[str, Array]]:
        assert self._trunk_runners
        size, (across, down) = self.modality.side, self.modality.tiling
        tiles = rows.reshape(-1, size, across, size, 3).swapaxes(1, 2)
        grids = self._trunk_runners.run(tiles.reshape(-1, size, size, 3), device)
        joined = grids.reshape(-1, across, *grids.shape[1:]).swapaxes(1, 2).astype(np.float16)
        return [
            {EMBEDDING: grid.mean(axis=(0, 1), dtype=np.float32), PATCHES: grid}
            for grid in joined.reshape(len(rows), down * grids.shape[1], -1, grids.shape[3])
        ]


def encoder_from(
    modality: Modality, trunk: Network[BackboneSpec] | None, tail: Network[TailSpec] | None
) -> Encoder:
    """Put together the encoder whose parts a model file holds."""
    return (PatchEncoder if trunk and trunk.spec.layers else Encoder)(modality, trunk, tail)
