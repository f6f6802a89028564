"""The encoder that gives a grid of patch embeddings for each picture, tile by tile."""

import math

import numpy as np

from openset.base.archive import pack_arrays, unpack_arrays
from openset.base.arrays import Array
from openset.base.graph_builder import GraphBuilder
from openset.encoders.encoder import Encoded, Encoder
from openset.samples.outputs import EMBEDDING, PATCHES

_SIZE = "size"


class PatchEncoder(Encoder):
    """Each tile goes through the trunk alone, and their grids are joined.

    The embedding is the mean patch. Where the trunk also gives a feature of all that it sees, that
    of the whole picture comes first, for which several tiles are also shrunk into one.
    """

    outputs = (EMBEDDING, PATCHES)

    def network_words(self) -> str:
        return f"patches of {super().network_words()}"

    def to_onnx(self, g: GraphBuilder, image: str) -> dict[str, str]:
        trunk, size, (across, down) = self.trunk, self.modality.side, self.modality.tiling
        assert trunk
        pixels = self.modality.to_onnx(g, image)
        tiles = g.Transpose(g.Reshape(pixels, [down, size, across, size, 3]), perm=[0, 2, 1, 3, 4])
        tiles = g.Reshape(tiles, [-1, 1, size, size, 3])
        if self._shrinks:
            blocks = g.cast(g.Reshape(pixels, [1, 1, size, down, size, across, 3]), np.int64)
            frame = g.Div(g.ReduceSum(blocks, [3, 5], keepdims=0), across * down)
            tiles = g.Concat(tiles, g.cast(frame, np.uint8), axis=0)
        same = [0] * 4  # a reshape that changes nothing tells the runtime the rank
        (results,) = g.each(
            tiles, np.uint8, [np.float32], lambda g, tile: [g.Reshape(trunk.to_onnx(g, tile), same)]
        )
        first = [across * down, 1, 2**31]
        grids = g.Slice(results, [0, 0, int(trunk.spec.whole)], first)
        cells = g.Shape(grids, start=2)
        grids = g.Reshape(grids, g.Concat([down, across], cells, axis=0))
        grid = g.Reshape(g.Transpose(grids, perm=[0, 2, 1, 3, 4]), g.Mul(cells, [down, across, 1]))
        grid = g.cast(grid, np.float16)
        embedding = g.ReduceMean(g.cast(grid, np.float64), [0, 1], keepdims=0)
        embedding = g.cast(embedding, np.float32)
        if trunk.spec.whole:
            whole = g.Slice(g.Gather(results, -1), [0, 0, 0], [1, 1, 1])
            embedding = g.Concat(g.Reshape(whole, [-1]), embedding, axis=0)
        return {EMBEDDING: embedding, PATCHES: grid}

    @property
    def _shrinks(self) -> bool:
        return bool(self.trunk and self.trunk.spec.whole) and math.prod(self.modality.tiling) > 1

    def _run_trunk(self, rows: Array, device: str) -> list[dict[str, Array]]:
        assert self.trunk
        assert self._trunk_runners
        size, (across, down) = self.modality.side, self.modality.tiling
        tiles = rows.reshape(-1, down, size, across, size, 3).swapaxes(2, 3)
        tiles = tiles.reshape(len(rows), -1, size, size, 3)
        if self._shrinks:
            sums = rows.reshape(-1, 1, size, down, size, across, 3).sum(axis=(3, 5))
            tiles = np.concatenate([tiles, (sums // (across * down)).astype(np.uint8)], axis=1)
        results = self._trunk_runners.run(tiles.reshape(-1, size, size, 3), device)
        outputs, whole = [], int(self.trunk.spec.whole)
        for result in np.split(results, len(rows)):
            grids = result[: across * down, whole:].astype(np.float16)
            grid = grids.reshape(down, across, *grids.shape[1:]).swapaxes(1, 2)
            grid = grid.reshape(down * grids.shape[1], -1, grids.shape[3])
            mean = grid.mean(axis=(0, 1), dtype=np.float64).astype(np.float32)
            outputs.append({EMBEDDING: np.append(result[-1, :whole, 0], mean), PATCHES: grid})
        return outputs

    def _packed(self, result: Encoded) -> bytes:
        return pack_arrays({**result.outputs, _SIZE: np.array(result.size)})

    def _unpack(self, stored: bytes, result: Encoded) -> None:
        result.outputs = unpack_arrays(stored)
        result.size = tuple(result.outputs.pop(_SIZE).tolist())
