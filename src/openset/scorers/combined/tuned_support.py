"""Mixing a scorer of the frozen backbone's features with one of the tuned backbone's.

The tuned features are scored by ``support``. The novelty and the class logits are each

    (1 - mix) frozen + mix tuned
"""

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
    """A wrapper whose novelty and logits are weighted means of frozen and tuned evidence.

    Attributes
    ----------
    support : Support
        The scorer of the tuned features.
    mix : ndarray of shape ()
        The weight of the tuned features, from 0 to 1. The inner scorer has the rest.
    """

    support: Support
    mix: Floats

    @classmethod
    def around(cls, inner: Scorer, samples: Samples, mix: float, rng: np.random.Generator) -> Self:
        """Wrap a fitted scorer, so that it also judges by the tuned features.

        Parameters
        ----------
        inner : Scorer
            The scorer of the frozen features.
        samples : Samples
            The rows that it was fitted on, with their tuned features.
        mix : float
            The weight of the tuned features, from 0 to 1.
        rng : numpy.random.Generator
            The source of the random draws in fitting ``support``.

        Returns
        -------
        TunedSupport
            The wrapped scorer.
        """
        tuned = samples.with_embeddings(_tuned_features(samples.outputs).astype(np.float32))
        return cls(inner, Support.fit(tuned, Settings(), rng), np.array(mix))

    def blend(self, inner: Evidence[Floats], outputs: Mapping[str, Output]) -> Evidence[Floats]:
        tuned = evidence_in(self.support.score(_tuned_features(outputs)))
        return Evidence(
            novelty=(1 - self.mix) * inner.novelty + self.mix * tuned.novelty,
            logits=(1 - self.mix) * inner.logits + self.mix * tuned.logits,
        )

    def blend_in_onnx(
        self, g: GraphBuilder, inner: Evidence[str], outputs: Mapping[str, str]
    ) -> Evidence[str]:
        features = g.unit_length(g.cast(g.Reshape(outputs[TUNED], [-1]), np.float64))
        tuned = self.support.outputs_to_onnx(g, {EMBEDDING: features})
        return Evidence(
            novelty=g.Add(g.Mul(inner.novelty, 1 - self.mix), g.Mul(tuned.novelty, self.mix)),
            logits=g.Add(g.Mul(inner.logits, 1 - self.mix), g.Mul(tuned.logits, self.mix)),
        )


def _tuned_features(outputs: Mapping[str, Output]) -> Floats:
    """Join each sample's tuned vectors into one row of unit length."""
    vectors = outputs[TUNED].array
    return unit_length(vectors.reshape(len(vectors), -1).astype(np.float64))
