"""Mixing a scorer of frozen features with ``support`` on the features of tuned blocks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Settings
from openset.samples.outputs import EMBEDDING, TUNED, Output
from openset.samples.table import Samples
from openset.scorers.adjustments.wrappers import Blended, Evidence, evidence_in
from openset.scorers.general.support import Support
from openset.scorers.numerics.geometry import unit_length
from openset.scorers.scorer import Scorer


@dataclass(frozen=True)
class TunedSupport(Blended):
    """Novelty and class logits are weighted means, in which the tuned features have ``mix``."""

    support: Support
    mix: Floats

    @classmethod
    def around(cls, inner: Scorer, samples: Samples, mix: float, rng: np.random.Generator) -> Self:
        """Wrap a scorer that was fitted on these samples."""
        tuned = samples.with_embeddings(_features(samples.outputs).astype(np.float32))
        return cls(inner, Support.fit(tuned, Settings(), rng), np.array(mix))

    def blended(self, inner: Evidence[Floats], outputs: Mapping[str, Output]) -> Evidence[Floats]:
        tuned = evidence_in(self.support.score(_features(outputs)))
        pairs = zip(inner, tuned, strict=True)
        return Evidence(*((1 - self.mix) * frozen + self.mix * own for frozen, own in pairs))

    def blended_in_onnx(
        self, g: GraphBuilder, inner: Evidence[str], outputs: Mapping[str, str]
    ) -> Evidence[str]:
        features = g.unit_length(g.cast(g.Reshape(outputs[TUNED], [-1]), np.float64))
        tuned = self.support.outputs_to_onnx(g, {EMBEDDING: features})
        pairs = zip(inner, (tuned.novelty, tuned.logits), strict=True)
        return Evidence(
            *(g.Add(g.Mul(frozen, 1 - self.mix), g.Mul(own, self.mix)) for frozen, own in pairs)
        )


def _features(outputs: Mapping[str, Output]) -> Floats:
    vectors = outputs[TUNED].array
    return unit_length(vectors.reshape(len(vectors), -1).astype(np.float64))
