"""Scorers that wrap another scorer, and change its input or its results.

``Mapped`` changes what the inner scorer sees. A ``Blended`` wrapper adds the evidence of another of
the encoder's outputs. An ``Adjustment`` changes the novelty from the embedding and the closest
class alone. A model file can hold a wrapper only if it is named in ``WRAPPERS``, in
``registry.py``.
"""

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
    """The base class of scorers that are built around a fitted scorer.

    Attributes
    ----------
    inner : Scorer
        The wrapped scorer, which may be a wrapper itself.
    """

    inner: Scorer

    @classmethod
    def fit(cls, samples: Samples, settings: Any, rng: np.random.Generator) -> Self:
        """Refuse to fit, since a wrapper is made by its constructor.

        Raises
        ------
        TypeError
            Always.
        """
        raise TypeError("a wrapper is made around a scorer that has been fitted")

    def features(self, embeddings: Floats) -> Floats:
        return self.inner.features(embeddings)

    def lone_novelty(self) -> float:
        return self.inner.lone_novelty()

    def outputs_to_keep(self, samples: Samples) -> dict[str, Output]:
        return self.inner.outputs_to_keep(samples)


@dataclass(frozen=True)
class LinearMap:
    """A change of embeddings by a matrix of low rank.

    Calling it maps each row x to x + (x - centre) down' up, and scales the result to unit length.

    Attributes
    ----------
    centre : ndarray of shape (n_features,)
        The point that is not moved.
    down : ndarray of shape (rank, n_features)
        The directions along which a row is measured.
    up : ndarray of shape (rank, n_features)
        The change that a unit along each of those directions makes.
    """

    centre: Floats
    down: Floats
    up: Floats

    def __call__(self, rows: Floats) -> Floats:
        change = (rows - self.centre) @ self.down.T @ self.up
        return unit_length(rows + change).astype(rows.dtype)


@dataclass(frozen=True)
class Mapped(Wrapper, LinearMap):
    """A wrapper that passes the embeddings through a linear map first, which is DOC's adapter."""

    def features(self, embeddings: Floats) -> Floats:
        return self(embeddings)

    def score(self, features: Floats) -> Scores:
        return self.inner.score(self(features))

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        x = outputs[EMBEDDING]
        change = g.MatMul(g.MatMul(self.down, g.Sub(x, self.centre)), self.up)
        return self.inner.outputs_to_onnx(g, {EMBEDDING: g.unit_length(g.Add(x, change))})


class Evidence(NamedTuple, Generic[T]):
    """A novelty score and class logits, as arrays or as the names of tensors in an ONNX graph.

    Attributes
    ----------
    novelty : ndarray of shape (n_samples,), or str
        The anomaly score, which is higher for a stranger sample.
    logits : ndarray of shape (n_samples, n_classes), or str
        The logarithms of the class probabilities, up to a constant for each sample.
    """

    novelty: T
    logits: T


@dataclass(frozen=True)
class Blended(Wrapper):
    """The base class of wrappers that add the evidence of another of the encoder's outputs."""

    def score(self, features: Floats) -> Scores:
        """Score by the embeddings alone, where no other output is at hand."""
        return self.inner.score(features)

    def score_outputs(self, outputs: Mapping[str, Output]) -> Scores:
        evidence = self.blend(evidence_in(self.inner.score_outputs(outputs)), outputs)
        return Scores(evidence.novelty, softmax(evidence.logits))

    @abstractmethod
    def blend(self, inner: Evidence[Floats], outputs: Mapping[str, Output]) -> Evidence[Floats]:
        """Combine the inner scorer's evidence with that of the other output.

        Parameters
        ----------
        inner : Evidence of ndarray
            The inner scorer's novelty and logits.
        outputs : mapping of str to Output
            The same samples' outputs, by name.

        Returns
        -------
        Evidence of ndarray
            The wrapper's novelty and logits.
        """

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        inner = self.inner.outputs_to_onnx(g, outputs)
        assert inner.logits
        evidence = self.blend_in_onnx(g, Evidence(inner.novelty, inner.logits), outputs)
        return Written(evidence.novelty, g.argmax(evidence.logits), logits=evidence.logits)

    @abstractmethod
    def blend_in_onnx(
        self, g: GraphBuilder, inner: Evidence[str], outputs: Mapping[str, str]
    ) -> Evidence[str]:
        """Write ``blend`` for one sample in an ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The graph to add the nodes to.
        inner : Evidence of str
            The names of the inner scorer's novelty and logits.
        outputs : mapping of str to str
            For each of the encoder's outputs, the name of its tensor.

        Returns
        -------
        Evidence of str
            The names of the wrapper's novelty and logits.
        """


def evidence_in(scores: Scores) -> Evidence[Floats]:
    """Turn a scorer's probabilities back into logits, so that more evidence can be added to them.

    Parameters
    ----------
    scores : Scores
        What the scorer gave.

    Returns
    -------
    Evidence of ndarray
        The same novelty, and the logits. They stay finite where a probability was rounded to zero.
    """
    return Evidence(scores.novelty, np.log(scores.probabilities.clip(np.finfo(float).tiny)))


@dataclass(frozen=True)
class Adjustment(Wrapper):
    """The base class of wrappers that change the novelty, and leave the class as it is."""

    def score(self, features: Floats) -> Scores:
        return self.adjust(self.inner.score(features), features)

    def score_outputs(self, outputs: Mapping[str, Output]) -> Scores:
        return self.adjust(self.inner.score_outputs(outputs), outputs[EMBEDDING].array)

    @abstractmethod
    def adjust(self, scores: Scores, embeddings: Floats) -> Scores:
        """Turn the inner scorer's scores into the wrapper's.

        Parameters
        ----------
        scores : Scores
            What the inner scorer gave.
        embeddings : ndarray of shape (n_samples, n_features)
            The same samples' embeddings.

        Returns
        -------
        Scores
            The scores with a new novelty.
        """

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        return self.adjust_in_onnx(g, self.inner.outputs_to_onnx(g, outputs), outputs[EMBEDDING])

    @abstractmethod
    def adjust_in_onnx(self, g: GraphBuilder, inner: Written, x: str) -> Written:
        """Write ``adjust`` for one sample in an ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The graph to add the nodes to.
        inner : Written
            The names of the inner scorer's results.
        x : str
            The name of the sample's embedding, a float64 vector.

        Returns
        -------
        Written
            The names of the wrapper's results.
        """


@dataclass(frozen=True)
class Counterexamples(Adjustment):
    """An adjustment that raises the novelty near examples of the unknown.

    It adds max(0, sum_i weights_i exp(-|x - points_i|^2 / bandwidths_i)).

    Attributes
    ----------
    points : ndarray of shape (n_points, n_features)
        The centres of the Gaussians: examples of the unknown, and perhaps known samples.
    weights : ndarray of shape (n_points,)
        The height of each Gaussian, which may be negative.
    bandwidths : ndarray of shape (n_points,)
        The squared distance at which each Gaussian has fallen to 1 / e of its height.
    """

    points: Floats
    weights: Floats
    bandwidths: Floats

    def adjust(self, scores: Scores, embeddings: Floats) -> Scores:
        kernel = np.exp(log_kernel(self._index, embeddings, self.bandwidths))
        return scores._replace(novelty=scores.novelty + (kernel @ self.weights).clip(0))

    def adjust_in_onnx(self, g: GraphBuilder, inner: Written, x: str) -> Written:
        gaps = g.Sub(g.double(self.points), x)
        kernel = g.Exp(g.Div(g.sum(g.Mul(gaps, gaps)), -self.bandwidths))
        added = g.Max(g.sum(g.Mul(kernel, self.weights)), np.float64(0))
        return inner._replace(novelty=g.Add(inner.novelty, added))

    @cached_property
    def _index(self) -> Neighbours:
        return Neighbours(self.points)


@dataclass(frozen=True)
class Discriminant(Adjustment):
    """An adjustment that adds how far an embedding lies in the direction of the unknown examples.

    Only models of file format 2 hold one.

    Attributes
    ----------
    direction : ndarray of shape (n_features,)
        The vector whose dot product with the embedding is added to the novelty.
    offset : ndarray of shape ()
        A constant that is added too.
    """

    direction: Floats
    offset: Floats

    def adjust(self, scores: Scores, embeddings: Floats) -> Scores:
        return scores._replace(novelty=scores.novelty + embeddings @ self.direction + self.offset)

    def adjust_in_onnx(self, g: GraphBuilder, inner: Written, x: str) -> Written:
        added = g.Add(g.sum(g.Mul(x, self.direction)), self.offset)
        return inner._replace(novelty=g.Add(inner.novelty, added))


@dataclass(frozen=True)
class ByClass(Adjustment):
    """An adjustment that scales and shifts novelty by the closest class.

    One threshold then serves all the classes. Anomaly maps are changed in the same way.

    Attributes
    ----------
    gains : ndarray of shape (n_classes,)
        The factor for each class. These are all 1, except in some models of file format 2.
    offsets : ndarray of shape (n_classes,)
        What is then added, for each class.
    """

    gains: Floats
    offsets: Floats

    def adjust(self, scores: Scores, embeddings: Floats) -> Scores:
        closest = scores.closest
        gains = self.gains[closest]
        offsets = self.offsets[closest]
        maps = scores.maps
        if maps:
            maps = [gains[row] * grid + offsets[row] for row, grid in enumerate(maps)]
        return scores._replace(novelty=gains * scores.novelty + offsets, maps=maps)

    def adjust_in_onnx(self, g: GraphBuilder, inner: Written, x: str) -> Written:
        def scale_and_shift(values: str) -> str:
            scaled = g.Mul(g.cast(values, np.float64), g.Gather(self.gains, inner.label))
            return g.Add(scaled, g.Gather(self.offsets, inner.label))

        anomaly_map = inner.anomaly_map
        if anomaly_map:
            anomaly_map = scale_and_shift(anomaly_map)
        return Written(scale_and_shift(inner.novelty), inner.label, anomaly_map)


def with_adjustments_of(scorer: Scorer, plain: Scores, embeddings: Floats) -> Scores:
    """Apply a scorer's adjustments to scores that are at hand, without scoring again.

    Parameters
    ----------
    scorer : Scorer
        A scorer inside any number of ``Adjustment`` wrappers, which are applied from the innermost.
    plain : Scores
        Scores that stand for those of the scorer inside them.
    embeddings : ndarray of shape (n_samples, n_features)
        The same samples' embeddings.

    Returns
    -------
    Scores
        The adjusted scores, or ``plain`` itself if there are no adjustments.
    """
    if not isinstance(scorer, Adjustment):
        return plain
    inner_scores = with_adjustments_of(scorer.inner, plain, embeddings)
    return scorer.adjust(inner_scores, embeddings)
