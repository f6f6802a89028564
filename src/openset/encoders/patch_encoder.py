"""The encoder that gives a grid of patch embeddings for each picture, tile by tile."""

import math

import numpy as np

from openset.base.archive import pack_arrays, unpack_arrays
from openset.base.arrays import Array
from openset.base.graph_builder import GraphBuilder
from openset.encoders.encoder import Encoded, Encoder
from openset.samples.outputs import EMBEDDING, PATCHES

_SIZE = "size"  # the name of the picture's width and height in a cache entry


class PatchEncoder(Encoder):
    """An encoder that gives a grid of patch embeddings beside each picture's embedding.

    Each tile of the picture goes through the trunk alone, and the tiles' grids are joined into one
    of shape (n_rows, n_columns, width), in half precision.

    The embedding is the mean of the patches. If the trunk also gives pooled features, those of the
    whole picture come before that mean. A picture of several tiles is shrunk to the size of one
    tile for this, which is called its overview.
    """

    outputs = (EMBEDDING, PATCHES)

    def network_words(self) -> str:
        return f"patches of {super().network_words()}"

    def to_onnx(self, g: GraphBuilder, image: str) -> dict[str, str]:
        trunk = self.trunk
        assert trunk
        size = self.modality.side
        across, down = self.modality.tiling
        pixels = self.modality.to_onnx(g, image)

        # Cut the picture into tiles, and run each through the trunk.
        tiles = g.Transpose(g.Reshape(pixels, [down, size, across, size, 3]), perm=[0, 2, 1, 3, 4])
        tiles = g.Reshape(tiles, [-1, 1, size, size, 3])
        if self._adds_overview:
            # Each pixel of the overview is the mean of a block of down x across pixels.
            blocks = g.cast(g.Reshape(pixels, [1, 1, size, down, size, across, 3]), np.int64)
            overview = g.Div(g.ReduceSum(blocks, [3, 5], keepdims=0), across * down)
            tiles = g.Concat(tiles, g.cast(overview, np.uint8), axis=0)

        def run_trunk(g: GraphBuilder, tile: str) -> list[str]:
            # A reshape that changes nothing tells the runtime that there are four axes.
            return [g.Reshape(trunk.to_onnx(g, tile), [0, 0, 0, 0])]

        (results,) = g.map_samples(tiles, np.uint8, [np.float32], run_trunk)

        # Leave out the overview and each tile's row of pooled features, and join the grids.
        starts = [0, 0, int(trunk.spec.whole)]
        ends = [across * down, 1, 2**31]
        grids = g.Slice(results, starts, ends)
        tile_shape = g.Shape(grids, start=2)
        grids = g.Reshape(grids, g.Concat([down, across], tile_shape, axis=0))
        grids = g.Transpose(grids, perm=[0, 2, 1, 3, 4])
        grid = g.Reshape(grids, g.Mul(tile_shape, [down, across, 1]))
        grid = g.cast(grid, np.float16)

        embedding = g.ReduceMean(g.cast(grid, np.float64), [0, 1], keepdims=0)
        embedding = g.cast(embedding, np.float32)
        if trunk.spec.whole:
            pooled = g.Slice(g.Gather(results, -1), [0, 0, 0], [1, 1, 1])
            embedding = g.Concat(g.Reshape(pooled, [-1]), embedding, axis=0)
        return {EMBEDDING: embedding, PATCHES: grid}

    @property
    def _adds_overview(self) -> bool:
        """Whether the whole picture, shrunk to one tile, is encoded after the tiles."""
        return bool(self.trunk and self.trunk.spec.whole) and math.prod(self.modality.tiling) > 1

    def _run_trunk(self, rows: Array, device: str) -> list[dict[str, Array]]:
        """Run the trunk on each tile and on any overview, and join each picture's grids."""
        assert self.trunk
        assert self._trunk_runners
        size = self.modality.side
        across, down = self.modality.tiling
        tiles = rows.reshape(-1, down, size, across, size, 3).swapaxes(2, 3)
        tiles = tiles.reshape(len(rows), -1, size, size, 3)
        if self._adds_overview:
            # Each pixel of the overview is the mean of a block of down x across pixels.
            sums = rows.reshape(-1, 1, size, down, size, across, 3).sum(axis=(3, 5))
            overviews = (sums // (across * down)).astype(np.uint8)
            tiles = np.concatenate([tiles, overviews], axis=1)
        results = self._trunk_runners.run(tiles.reshape(-1, size, size, 3), device)
        pooled_rows = int(self.trunk.spec.whole)  # on top of each tile's grid
        outputs = []
        for result in np.split(results, len(rows)):
            grids = result[: across * down, pooled_rows:].astype(np.float16)
            grid = grids.reshape(down, across, *grids.shape[1:]).swapaxes(1, 2)
            grid = grid.reshape(down * grids.shape[1], -1, grids.shape[3])
            mean = grid.mean(axis=(0, 1), dtype=np.float64).astype(np.float32)
            pooled = result[-1, :pooled_rows, 0]  # of the overview, or of the only tile
            outputs.append({EMBEDDING: np.append(pooled, mean), PATCHES: grid})
        return outputs

    def _pack(self, result: Encoded) -> bytes:
        return pack_arrays({**result.outputs, _SIZE: np.array(result.size)})

    def _unpack(self, stored: bytes, result: Encoded) -> None:
        result.outputs = unpack_arrays(stored)
        result.size = tuple(result.outputs.pop(_SIZE).tolist())
