"""The encoder that gives summaries of a picture's patches beside its embedding."""

import numpy as np

from openset.base.archive import pack_arrays, unpack_arrays
from openset.base.arrays import Array
from openset.base.graph_builder import GraphBuilder
from openset.encoders.encoder import Encoded, Encoder
from openset.encoders.networks.network import Network
from openset.encoders.networks.specs import BackboneSpec
from openset.encoders.networks.summaries import SUMMARY_COUNT, TUNED_COUNT
from openset.modalities.modality import Modality
from openset.samples.outputs import EMBEDDING, SUMMARIES, TUNED


class SummaryEncoder(Encoder):
    """An encoder that splits the trunk's row into the embedding, summaries and any tuned features.

    All but the embedding are kept in half precision, since a model stores them for each example.

    Parameters
    ----------
    modality : Modality
        The fitted preprocessing of pictures.
    trunk : Network
        A vision transformer whose spec has ``summaries`` set.
    """

    def __init__(self, modality: Modality, trunk: Network[BackboneSpec]) -> None:
        super().__init__(modality, trunk)
        # The row is cut into vectors of the network's width. The first is the embedding, and each
        # other output is a slice of the rest.
        tuned_start = 1 + SUMMARY_COUNT
        self._slices = {SUMMARIES: slice(1, tuned_start)}
        if trunk.spec.tuned:
            self._slices[TUNED] = slice(tuned_start, tuned_start + TUNED_COUNT)
        self._vector_count = max(vector_slice.stop for vector_slice in self._slices.values())
        self.outputs = (EMBEDDING, *self._slices)

    def to_onnx(self, g: GraphBuilder, image: str) -> dict[str, str]:
        vectors = g.Reshape(super().to_onnx(g, image)[EMBEDDING], [self._vector_count, -1])
        outputs = {
            name: g.cast(g.Slice(vectors, [vector_slice.start], [vector_slice.stop]), np.float16)
            for name, vector_slice in self._slices.items()
        }
        return {EMBEDDING: g.Gather(vectors, 0), **outputs}

    def _run_trunk(self, rows: Array, device: str) -> list[dict[str, Array]]:
        return [self._split_row(each[EMBEDDING]) for each in super()._run_trunk(rows, device)]

    def _split_row(self, row: Array) -> dict[str, Array]:
        vectors = row.reshape(self._vector_count, -1)
        outputs = {
            name: vectors[vector_slice].astype(np.float16)
            for name, vector_slice in self._slices.items()
        }
        return {EMBEDDING: vectors[0].copy(), **outputs}

    def _pack(self, result: Encoded) -> bytes:
        return pack_arrays(result.outputs)

    def _unpack(self, stored: bytes, result: Encoded) -> None:
        result.outputs = unpack_arrays(stored)
