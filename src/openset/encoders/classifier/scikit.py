"""A fitted scikit-learn classifier. It is called as it is, and converted only to be saved."""

import copy
import warnings
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np

from openset.base.arrays import Array, Floats
from openset.base.errors import OpensetError, cause_of, lacking
from openset.encoders.classifier.classifier import (
    LEAST_PROBABILITY,
    Classifier,
    ClassifierSpec,
    GraphClassifier,
)
from openset.encoders.networks.network import Network

_NUDGE = 1e-3  # by which the logit of the predicted class is put above the others
_TOLERANCE = 1e-3  # of a probability, between the classifier and its conversion


class ScikitClassifier(Classifier):
    """Its logits serve as its features too. A conversion is checked on the prepared ``trials``."""

    def __init__(self, estimator: Any, spec: ClassifierSpec, trials: Array) -> None:
        self.spec = spec
        self._estimator = copy.deepcopy(estimator)  # its owner may fit it again
        self._trials = trials

    def run(self, prepared: Array) -> Floats:
        estimator = self._estimator
        given: Any = prepared
        if hasattr(estimator, "feature_names_in_"):
            from pandas import DataFrame

            given = DataFrame(prepared, columns=estimator.feature_names_in_)
        try:
            predicted = np.asarray(estimator.predict(given))
            logits = self._logits(given)
        except (ValueError, TypeError) as error:
            raise OpensetError(
                f"{self.spec.name} refuses these rows: {cause_of(error)}; give it the columns "
                "that it was fitted on"
            ) from error
        # Some classifiers, such as SVC, may predict another class than their most probable one.
        answers = (predicted[:, None] == np.asarray(estimator.classes_)).argmax(axis=1)
        others = np.flatnonzero(answers != logits.argmax(axis=1))
        logits[others, answers[others]] = logits[others].max(axis=1) + _NUDGE
        return np.hstack([logits, logits])

    def network(self) -> Network[ClassifierSpec]:
        return self._converted

    def _logits(self, given: Any) -> Floats:
        if hasattr(self._estimator, "predict_proba"):
            probabilities = self._estimator.predict_proba(given)
            return np.array(np.log(probabilities.clip(LEAST_PROBABILITY)), np.float32)
        scores = np.array(self._estimator.decision_function(given), np.float32)
        return np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores

    @cached_property
    def _converted(self) -> Network[ClassifierSpec]:
        if not find_spec("skl2onnx"):
            raise lacking(f"saving {self.spec.name}", "sklearn")
        from scipy.special import softmax
        from skl2onnx import to_onnx

        from openset.encoders.classifier.graphs import classifier_network

        try:
            with warnings.catch_warnings(action="ignore"):
                graph = to_onnx(self._estimator, self._trials[:1].astype(np.float32))
        except Exception as error:  # the converter has no common error type
            raise self._cannot_save(cause_of(error)) from error
        network = classifier_network(graph, self.spec)
        classes = len(self.spec.classes)
        own = softmax(self.run(self._trials)[:, :classes], axis=1)
        converted = softmax(GraphClassifier(network).run(self._trials)[:, :classes], axis=1)
        same_answers = (own.argmax(axis=1) == converted.argmax(axis=1)).all()
        if not (same_answers and np.allclose(own, converted, atol=_TOLERANCE)):
            raise self._cannot_save("it gives other results in single precision")
        return network

    def _cannot_save(self, cause: str) -> OpensetError:
        return OpensetError(
            f"a model file holds no code, and {self.spec.name} cannot be converted to ONNX "
            f"({cause}); fit the guard again where it is used, or choose another classifier"
        )
