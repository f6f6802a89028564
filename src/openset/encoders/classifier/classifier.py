"""What a guarded classifier is, and the kind that a model file holds: an ONNX graph."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from openset.base.arrays import Array, Floats
from openset.encoders.classifier.preprocessing import Preprocessing
from openset.encoders.networks.network import Network
from openset.encoders.networks.specs import Spec
from openset.encoders.runners import Runners
from openset.samples.table import Label

# Probabilities are raised to this before their logarithm is taken. It is above their rounding.
LEAST_PROBABILITY = 1e-6


class ClassifierSpec(Spec):
    """What a classifier takes and gives. These fields are part of the model file's format.

    Attributes
    ----------
    classes
        The class behind each of its logits.
    preprocessing
        How a picture is prepared for it, if it takes pictures.
    columns
        The places of the columns that it takes, if it takes the rows of a table.
    held_out
        Whether the user has said that it was not trained on the model's samples. Only then may its
        logits and features add to the novelty.
    """

    member: ClassVar[str] = "classifier"
    input: ClassVar[str] = "prepared"  # float64: 1 x height x width x channels, or 1 x columns
    more_domains: ClassVar[tuple[str, ...]] = ("ai.onnx.ml",)  # trees and linear models

    name: str
    classes: list[Label] = Field(min_length=2)
    preprocessing: Preprocessing | None = None
    columns: tuple[NonNegativeInt, ...] = ()
    held_out: bool = False

    @model_validator(mode="after")
    def _takes_one_kind(self) -> Self:
        if bool(self.preprocessing) == bool(self.columns):
            raise ValueError("its classifier must take either pictures or columns")
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one prepared sample."""
        return self.preprocessing.shape if self.preprocessing else (len(self.columns),)


class Classifier(ABC):
    """It gives a row for each prepared sample: the logits, and then its last features."""

    spec: ClassifierSpec

    @abstractmethod
    def run(self, prepared: Array) -> Floats:
        """Run it on a batch of prepared samples."""

    @abstractmethod
    def network(self) -> Network[ClassifierSpec]:
        """Give it in the form that a model file and an export hold, or refuse."""

    def answers(self, prepared: Sequence[Array]) -> Array:
        """Give the place of the highest logit for each sample."""
        logits = self.run(np.stack(prepared))[:, : len(self.spec.classes)]
        answers: Array = logits.argmax(axis=1)
        return answers


class GraphClassifier(Classifier):
    """It runs in ONNX Runtime on the CPU, in its own precision, so that its answers stay exact."""

    def __init__(self, network: Network[ClassifierSpec]) -> None:
        self.spec = network.spec
        self._network = network
        self._runners = Runners(network)

    def run(self, prepared: Array) -> Floats:
        return self._runners.run(prepared.astype(np.float64), "cpu")

    def network(self) -> Network[ClassifierSpec]:
        return self._network
