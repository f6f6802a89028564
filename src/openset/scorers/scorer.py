"""What every scorer is: fitted on a sample table, stored as arrays, and scored in NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, get_type_hints

import numpy as np
from pydantic import Field

from openset.base.arrays import Array, Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Settings
from openset.samples.outputs import EMBEDDING, Output
from openset.samples.table import Samples

T = TypeVar("T")

UNSTORED = {"stored": False}  # the metadata of a field that a model file does not keep


class SlackSettings(Settings):
    nu: float = Field(0.1, gt=0, lt=1)  # the share of training samples left outside the boundary


class Scores(NamedTuple):
    novelty: Floats  # (n,); the anomaly score, which is higher for a stranger sample
    probabilities: Floats  # (n, classes); each row sums to one
    maps: Sequence[Floats] | None = None  # each sample's anomaly map
    reasons: Sequence[str] | None = None  # the evidence that counts most against each, in words
    signatures: Floats | None = None  # what its fault looks like, where not as the embedding does

    @property
    def closest(self) -> Ints:
        """The number of each sample's most probable class."""
        closest: Ints = self.probabilities.argmax(axis=1)
        return closest

    @property
    def rivalry(self) -> Floats:
        """Each sample's second highest class probability, as a share of its highest."""
        if self.probabilities.shape[1] < 2:
            return np.zeros(len(self.probabilities))
        second, first = np.partition(self.probabilities, -2, axis=1)[:, -2:].T
        rivalry: Floats = second.astype(np.float64) / first
        return rivalry


class Written(NamedTuple):
    """The names of one sample's results in an ONNX graph."""

    novelty: str
    label: str
    anomaly_map: str | None = None
    logits: str | None = None  # of the classes, where more evidence may be added to them


class Scorer(ABC):
    """A scorer is a frozen dataclass whose fields are arrays, or dataclasses of arrays.

    The field names are part of the model file's format.
    """

    settings: ClassVar[type[Settings]] = Settings
    needs: ClassVar[tuple[str, ...]] = (EMBEDDING,)  # of the encoder's outputs
    cross_fits: ClassVar[bool] = False  # in one fit, and so gives ``cross_fitted``
    faint_unknowns: ClassVar[bool] = False  # they lie among the known, in no kinds of their own
    maps_from: ClassVar[str | None] = None  # the encoder's output that it can draw anomaly maps of
    unrelated_novelty: ClassVar[float | None] = None  # that unrelated photographs nearly all exceed

    @classmethod
    @abstractmethod
    def fit(cls, samples: Samples, settings: Any, rng: np.random.Generator) -> Self:
        """Fit on rows in any order, from one row a class upward. No label is missing."""

    @abstractmethod
    def score(self, features: Floats) -> Scores:
        """Score each row alone: no statistic of the batch may be used."""

    def score_outputs(self, outputs: Mapping[str, Output]) -> Scores:
        """Score those of the encoder's outputs that this scorer needs."""
        return self.score(outputs[EMBEDDING].array)

    def features(self, embeddings: Floats) -> Floats:
        """Give the embeddings in the space where it measures, if it has learned one."""
        return embeddings

    def cross_fitted(self) -> Scores | None:
        """Score the rows that it was just fitted on, each without its own group, if it has."""
        return None

    def outputs_to_keep(self, samples: Samples) -> dict[str, Output]:
        """Give what a model must keep of the other outputs than embeddings, to be fitted again."""
        return {}

    def lone_novelty(self) -> float:
        """Give the novelty to expect of others like the one sample that it was fitted on."""
        return 0.0

    def to_onnx(self, g: GraphBuilder, x: str) -> tuple[str, str]:
        """Write ``score`` for one sample in an ONNX graph, giving its novelty and its class."""
        raise NotImplementedError

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        """Write ``score_outputs`` in the same way. The embedding is in double precision."""
        return Written(*self.to_onnx(g, outputs[EMBEDDING]))

    @classmethod
    def exports(cls) -> bool:
        return (cls.to_onnx, cls.outputs_to_onnx) != (Scorer.to_onnx, Scorer.outputs_to_onnx)


def to_arrays(state: Any, prefix: str) -> dict[str, Array]:
    if not is_dataclass(state):
        return {prefix: np.asarray(state)}
    parts = (to_arrays(getattr(state, name), f"{prefix}.{name}") for name in _stored(state))
    return {name: array for part in parts for name, array in part.items()}


def from_arrays(kind: type[T], arrays: Mapping[str, Array], prefix: str, **given: Any) -> T:
    assert is_dataclass(kind)
    hints, values = get_type_hints(kind), given
    for name in (name for name in _stored(kind) if name not in given):
        key, hint = f"{prefix}.{name}", hints[name]
        nested = isinstance(hint, type) and is_dataclass(hint)
        values[name] = from_arrays(hint, arrays, key) if nested else arrays[key]
    return kind(**values)


def _stored(state: Any) -> list[str]:
    return [each.name for each in fields(state) if each.metadata != UNSTORED]
