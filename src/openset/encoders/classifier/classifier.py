"""The interface of a guarded classifier, and the kind that a model file holds: an ONNX graph."""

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

# Smaller probabilities are clipped to this before their logarithm is taken. It lies above their
# rounding error.
LEAST_PROBABILITY = 1e-6


class ClassifierSpec(Spec):
    """What a classifier takes and gives. These fields are part of the model file's format.

    Its graph takes float64, of shape (1, height, width, n_channels) or (1, n_columns). It may use
    the operators of "ai.onnx.ml", which trees and linear models need.

    Attributes
    ----------
    name : str
        What messages call the classifier.
    classes : list of Label
        The class behind each of its logits.
    preprocessing : Preprocessing or None
        How a picture is prepared for it, or None if it takes the rows of a table.
    columns : tuple of int
        The places of the table's columns that it takes, in order. It is empty if it takes pictures.
    held_out : bool
        Whether the user has said that it was not trained on the model's samples. Only then may its
        logits and features add to the novelty.
    """

    member: ClassVar[str] = "classifier"
    input: ClassVar[str] = "prepared"
    more_domains: ClassVar[tuple[str, ...]] = ("ai.onnx.ml",)

    name: str
    classes: list[Label] = Field(min_length=2)
    preprocessing: Preprocessing | None = None
    columns: tuple[NonNegativeInt, ...] = ()
    held_out: bool = False

    @model_validator(mode="after")
    def _takes_one_kind(self) -> Self:
        """Refuse a spec that has both a preprocessing and columns, or neither."""
        if bool(self.preprocessing) == bool(self.columns):
            raise ValueError("its classifier must take either pictures or columns")
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one prepared sample."""
        return self.preprocessing.shape if self.preprocessing else (len(self.columns),)


class Classifier(ABC):
    """A user's classifier, which gives logits and last features for each prepared sample.

    The last features are what its final linear layer takes. If those cannot be found, the logits
    stand in for them.

    Attributes
    ----------
    spec : ClassifierSpec
        What it takes, and the classes that it tells apart.
    """

    spec: ClassifierSpec

    @abstractmethod
    def run(self, prepared: Array) -> Floats:
        """Run the classifier on a batch.

        Parameters
        ----------
        prepared : ndarray of shape (n_samples, *spec.shape)
            Preprocessed pictures with their channels last, or the columns that the classifier
            takes.

        Returns
        -------
        ndarray of shape (n_samples, n_classes + n_last_features)
            Each sample's logits, followed by its last features.

        Raises
        ------
        OpensetError
            If the classifier cannot run on these samples.
        """

    @abstractmethod
    def network(self) -> Network[ClassifierSpec]:
        """Give the classifier in the form that a model file and an export hold.

        Returns
        -------
        Network
            An ONNX graph that gives what ``run`` does.

        Raises
        ------
        OpensetError
            If the classifier cannot be converted to ONNX.
        """

    def answers(self, prepared: Sequence[Array]) -> Array:
        """Predict each sample's class.

        Parameters
        ----------
        prepared : sequence of ndarray of shape ``spec.shape``
            Preprocessed pictures with their channels last, or the columns that the classifier
            takes.

        Returns
        -------
        ndarray of shape (n_samples,)
            The place in ``spec.classes`` of each sample's highest logit.
        """
        logits = self.run(np.stack(prepared))[:, : len(self.spec.classes)]
        answers: Array = logits.argmax(axis=1)
        return answers


class GraphClassifier(Classifier):
    """A classifier that is held as an ONNX graph.

    It runs on the CPU and in the precision that it came with, so that its answers stay exact.

    Parameters
    ----------
    network : Network
        The graph, as ``classifier_network`` adapts it or as a model file holds it.
    """

    def __init__(self, network: Network[ClassifierSpec]) -> None:
        self.spec = network.spec
        self._network = network
        self._runners = Runners(network)

    def run(self, prepared: Array) -> Floats:
        return self._runners.run(prepared.astype(np.float64), "cpu")

    def network(self) -> Network[ClassifierSpec]:
        return self._network
