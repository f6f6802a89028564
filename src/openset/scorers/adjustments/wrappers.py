"""Scorers that wrap another, and adjust its novelty or its input."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from openset.base.arrays import Floats
from openset.base.graph_builder import GraphBuilder
from openset.samples.outputs import EMBEDDING, Output
from openset.samples.table import Samples
from openset.scorers.numerics.geometry import unit_length
from openset.scorers.numerics.kernel import log_kernel
from openset.scorers.numerics.logistic import softmax
from openset.scorers.numerics.neighbours import Neighbours
from openset.scorers.scorer import Scorer, Scores, Written

T = TypeVar("T")


@dataclass(frozen=True)
class Wrapper(Scorer):
    inner: Scorer

    @classmethod
    def fit(cls, samples: Samples, settings: Any, rng: np.random.Generator) -> Self:
        raise TypeError("a wrapper is made around a scorer that has been fitted")

    def features(self, embeddings: Floats) -> Floats:
        return self.inner.features(embeddings)

    def lone_novelty(self) -> float:
        return self.inner.lone_novelty()

    def outputs_to_keep(self, samples: Samples) -> dict[str, Output]:
        return self.inner.outputs_to_keep(samples)


@dataclass(frozen=True)
class LinearMap:
    """It maps x to x + (x - centre) down' up, at unit length. Both matrices are (rank, width)."""

    centre: Floats
    down: Floats
    up: Floats

    def __call__(self, rows: Floats) -> Floats:
        return unit_length(rows + (rows - self.centre) @ self.down.T @ self.up).astype(rows.dtype)


@dataclass(frozen=True)
class Mapped(Wrapper, LinearMap):
    """The inner scorer sees the embeddings through a linear map, which is DOC's adapter."""

    def features(self, embeddings: Floats) -> Floats:
        return self(embeddings)

    def score(self, features: Floats) -> Scores:
        return self.inner.score(self(features))

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        x = outputs[EMBEDDING]
        change = g.MatMul(g.MatMul(self.down, g.Sub(x, self.centre)), self.up)
        return self.inner.outputs_to_onnx(g, {EMBEDDING: g.unit_length(g.Add(x, change))})


class Evidence(NamedTuple, Generic[T]):
    """Novelty and class logits, as arrays or as names in an ONNX graph."""

    novelty: T
    logits: T


@dataclass(frozen=True)
class Blended(Wrapper):
    """It blends the inner scorer's results with what another of the encoder's outputs shows."""

    def score(self, features: Floats) -> Scores:
        """Score by the embeddings alone, where no other output is at hand."""
        return self.inner.score(features)

    def score_outputs(self, outputs: Mapping[str, Output]) -> Scores:
        novelty, logits = self.blended(evidence_in(self.inner.score_outputs(outputs)), outputs)
        return Scores(novelty, softmax(logits))

    @abstractmethod
    def blended(self, inner: Evidence[Floats], outputs: Mapping[str, Output]) -> Evidence[Floats]:
        """Turn the inner scorer's evidence into this one's."""

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        inner = self.inner.outputs_to_onnx(g, outputs)
        assert inner.logits
        novelty, logits = self.blended_in_onnx(g, Evidence(inner.novelty, inner.logits), outputs)
        return Written(novelty, g.argmax(logits), logits=logits)

    @abstractmethod
    def blended_in_onnx(
        self, g: GraphBuilder, inner: Evidence[str], outputs: Mapping[str, str]
    ) -> Evidence[str]:
        """Write ``blended`` in an ONNX graph."""


def evidence_in(scores: Scores) -> Evidence[Floats]:
    """Turn probabilities back into logits, which stay finite where one has been rounded to zero."""
    return Evidence(scores.novelty, np.log(scores.probabilities.clip(np.finfo(float).tiny)))


@dataclass(frozen=True)
class Adjustment(Wrapper):
    """It changes the inner scorer's results."""

    def score(self, features: Floats) -> Scores:
        return self.adjusted(self.inner.score(features), features)

    def score_outputs(self, outputs: Mapping[str, Output]) -> Scores:
        return self.adjusted(self.inner.score_outputs(outputs), outputs[EMBEDDING].array)

    @abstractmethod
    def adjusted(self, scores: Scores, embeddings: Floats) -> Scores:
        """Turn the inner scorer's scores into this one's."""

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        return self.adjusted_in_onnx(g, self.inner.outputs_to_onnx(g, outputs), outputs[EMBEDDING])

    @abstractmethod
    def adjusted_in_onnx(self, g: GraphBuilder, inner: Written, x: str) -> Written:
        """Write ``adjusted`` in an ONNX graph."""


@dataclass(frozen=True)
class Counterexamples(Adjustment):
    """It adds the positive part of a sum of Gaussians that is high near unknown examples."""

    points: Floats
    weights: Floats
    bandwidths: Floats  # of each point

    def adjusted(self, scores: Scores, embeddings: Floats) -> Scores:
        kernel = np.exp(log_kernel(self._index, embeddings, self.bandwidths))
        return scores._replace(novelty=scores.novelty + (kernel @ self.weights).clip(0))

    def adjusted_in_onnx(self, g: GraphBuilder, inner: Written, x: str) -> Written:
        gaps = g.Sub(g.double(self.points), x)
        kernel = g.Exp(g.Div(g.sum(g.Mul(gaps, gaps)), -self.bandwidths))
        added = g.Max(g.sum(g.Mul(kernel, self.weights)), np.float64(0))
        return inner._replace(novelty=g.Add(inner.novelty, added))

    @cached_property
    def _index(self) -> Neighbours:
        return Neighbours(self.points)


@dataclass(frozen=True)
class Discriminant(Adjustment):
    """It adds how far an embedding lies along the direction of the unknown examples.

    Only models of format 2 hold one.
    """

    direction: Floats
    offset: Floats

    def adjusted(self, scores: Scores, embeddings: Floats) -> Scores:
        return scores._replace(novelty=scores.novelty + embeddings @ self.direction + self.offset)

    def adjusted_in_onnx(self, g: GraphBuilder, inner: Written, x: str) -> Written:
        added = g.Add(g.sum(g.Mul(x, self.direction)), self.offset)
        return inner._replace(novelty=g.Add(inner.novelty, added))


@dataclass(frozen=True)
class ByClass(Adjustment):
    """It scales and shifts novelty by the closest class, so that one threshold serves them all."""

    gains: Floats  # all ones, except in some models of format 2
    offsets: Floats

    def adjusted(self, scores: Scores, embeddings: Floats) -> Scores:
        closest = scores.probabilities.argmax(axis=1)
        gains, offsets = self.gains[closest], self.offsets[closest]
        maps = scores.maps and [gains[i] * each + offsets[i] for i, each in enumerate(scores.maps)]
        return scores._replace(novelty=gains * scores.novelty + offsets, maps=maps)

    def adjusted_in_onnx(self, g: GraphBuilder, inner: Written, x: str) -> Written:
        def moved(values: str) -> str:
            scaled = g.Mul(g.cast(values, np.float64), g.Gather(self.gains, inner.label))
            return g.Add(scaled, g.Gather(self.offsets, inner.label))

        anomaly_map = inner.anomaly_map and moved(inner.anomaly_map)
        return Written(moved(inner.novelty), inner.label, anomaly_map)


def with_adjustments_of(scorer: Scorer, plain: Scores, embeddings: Floats) -> Scores:
    """Apply a scorer's adjustments, from the innermost, to scores of the scorer that they wrap."""
    if not isinstance(scorer, Adjustment):
        return plain
    return scorer.adjusted(with_adjustments_of(scorer.inner, plain, embeddings), embeddings)
