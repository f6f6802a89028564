"""Learning from faulty examples which strange patches are faults, and which are harmless.

Every picture has a few strangest patches. Those of good parts are dust, glints and the like. A
kernel ridge regression tells the examples' patches from those, by their direction after whitening.
It looks only at what a patch shows, so it finds a fault anywhere in the frame and on other parts.

Nobody says where an example's fault is. Among its strangest patches, the one is taken that is most
like those of the other examples, and least like those of good parts.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from openset.base.arrays import Array, Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.samples.patch_store import Rounded
from openset.scorers.numerics.geometry import unit_length

STRANGEST = 8  # patches of a picture that are looked at
MOST_FAULTY = 200  # examples that are learned
MOST_GOOD = 100  # pictures whose strangest patches they are told from

_CANDIDATES = 6  # of those patches, which are learned from
_BEST = 2  # responses whose mean is a picture's evidence
_NEIGHBOURS = 2
_RANK_COST = 0.03  # of cosine similarity, for each place that a candidate is less strange
_RIDGE = 0.1


@dataclass(frozen=True)
class TaughtFaults:
    points: Rounded  # whitened patches at unit length; there are none if nothing was taught
    weights: Floats

    def __post_init__(self) -> None:
        if self.weights.shape != self.points.steps.shape:
            raise ValueError("its taught patches and their weights do not agree")

    @classmethod
    def none(cls, width: int) -> Self:
        return cls(Rounded.of(np.zeros((0, width), np.float32)), np.zeros(0, np.float32))

    @classmethod
    def fit(cls, faulty: Floats, good: Floats) -> Self:
        """Fit on the ``directions`` of some pictures' strangest patches, the strangest first."""
        harmless = np.concatenate(good[:, :_CANDIDATES])
        faults = _likeliest_faults(faulty[:, :_CANDIDATES], harmless)
        points = Rounded.of(np.concatenate([faults, harmless]))
        gram = _kernel(points.values, points.values).astype(np.float64)
        is_fault = np.arange(len(gram)) < len(faults)
        weights = np.linalg.solve(gram + _RIDGE * np.eye(len(gram)), is_fault.astype(float))
        return cls(points, weights.astype(np.float32))

    def __bool__(self) -> bool:
        return bool(len(self.weights))

    def responses(self, patches: Floats) -> Floats:
        """Say how much each of these ``directions`` looks like a fault, from about 0 to 1."""
        responses: Floats = _kernel(patches, self._values) @ self.weights
        return responses

    def responses_in_onnx(self, g: GraphBuilder, whitened: str) -> str:
        cosines = g.MatMul(g.LpNormalization(whitened), self._values.T)
        return g.MatMul(g.Sub(g.Exp(g.Sub(cosines, 1.0)), float(np.exp(-1))), self.weights)

    @cached_property
    def _values(self) -> Floats:
        return self.points.values


def strangest_cells(anomaly_map: Floats) -> Ints:
    """Number the cells of a map that are looked at, the strangest first."""
    return np.argsort(-anomaly_map, axis=None, kind="stable")[:STRANGEST]


def directions(patches: Array, whitening: Floats) -> Floats:
    """Whiten centred patches, and bring each to unit length. One that was not kept becomes zero."""
    rows = np.nan_to_num(patches).reshape(-1, len(whitening)) @ whitening
    return unit_length(rows).reshape(patches.shape)


def evidence_of(responses: Floats) -> Floats:
    """Reduce the responses of each picture's patches to one number."""
    evidence: Floats = np.sort(responses, axis=-1)[..., -_BEST:].mean(axis=-1, dtype=np.float64)
    return evidence


def evidence_in_onnx(g: GraphBuilder, responses: str) -> str:
    best = g.several(2, "TopK", responses, g.Min(g.Shape(responses), [_BEST]))[0]
    return g.cast(g.mean(best), np.float64)


def _kernel(first: Floats, second: Floats) -> Floats:
    """It is a Gaussian on the sphere, lowered so that unrelated patches give zero."""
    values: Floats = np.exp(first @ second.T - 1) - np.float32(np.exp(-1))
    return values


def _likeliest_faults(candidates: Floats, harmless: Floats) -> Floats:
    examples = np.arange(len(candidates))
    merits = -np.sort(candidates @ harmless.T)[..., -_NEIGHBOURS:].mean(axis=-1)
    merits -= _RANK_COST * np.arange(candidates.shape[1])
    if len(candidates) > _NEIGHBOURS:
        # Each candidate's similarity with the nearest candidate of each other example.
        likeness = np.tensordot(candidates, candidates, axes=(2, 2)).max(axis=3)
        likeness[examples, :, examples] = -1
        merits += np.sort(likeness)[..., -_NEIGHBOURS:].mean(axis=-1)
    faults: Floats = candidates[examples, merits.argmax(axis=1)]
    return faults
