"""Guarding a fitted scikit-learn classifier.

The estimator is called as it is. It is converted to ONNX only when the model is saved or exported.
"""

import copy
import warnings
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np

from openset.base.arrays import Array, Floats
from openset.base.errors import OpensetError, cause_of, missing_extra_error
from openset.encoders.classifier.classifier import (
    LEAST_PROBABILITY,
    Classifier,
    ClassifierSpec,
    GraphClassifier,
)
from openset.encoders.networks.network import Network

# Where the predicted class lacks the highest logit, its logit is put this far above the highest.
_NUDGE = 1e-3
# A probability may differ by this much between the classifier and its conversion to ONNX.
_TOLERANCE = 1e-3


class ScikitClassifier(Classifier):
    """A fitted scikit-learn classifier. Its logits stand in for its last features too.

    Parameters
    ----------
    estimator : scikit-learn classifier
        It must have ``classes_``, and ``predict_proba`` or ``decision_function``. A copy is kept.
    spec : ClassifierSpec
        Its classes, and the columns that it takes.
    trials : ndarray of shape (n_samples, n_columns)
        Rows on which a conversion to ONNX must agree with the estimator.
    """

    def __init__(self, estimator: Any, spec: ClassifierSpec, trials: Array) -> None:
        self.spec = spec
        self._estimator = copy.deepcopy(estimator)  # the caller may fit the original again
        self._trials = trials

    def run(self, prepared: Array) -> Floats:
        estimator = self._estimator
        inputs: Any = prepared
        if hasattr(estimator, "feature_names_in_"):
            from pandas import DataFrame

            inputs = DataFrame(prepared, columns=estimator.feature_names_in_)
        try:
            predicted = np.asarray(estimator.predict(inputs))
            logits = self._logits(inputs)
        except (ValueError, TypeError) as error:
            raise OpensetError(
                f"{self.spec.name} refuses these rows: {cause_of(error)}; give it the columns "
                "that it was fitted on"
            ) from error
        # Some classifiers, such as SVC, may predict another class than their most probable one.
        answers = (predicted[:, None] == np.asarray(estimator.classes_)).argmax(axis=1)
        overruled = np.flatnonzero(answers != logits.argmax(axis=1))
        logits[overruled, answers[overruled]] = logits[overruled].max(axis=1) + _NUDGE
        return np.hstack([logits, logits])  # the second copy stands in for the last features

    def network(self) -> Network[ClassifierSpec]:
        return self._converted_network

    def _logits(self, inputs: Any) -> Floats:
        """Give each class's log probability, or else the value of the decision function."""
        if hasattr(self._estimator, "predict_proba"):
            probabilities = self._estimator.predict_proba(inputs)
            return np.array(np.log(probabilities.clip(LEAST_PROBABILITY)), np.float32)
        scores = np.array(self._estimator.decision_function(inputs), np.float32)
        # With two classes there is one score, the second class's, and the first class gets 0.
        return np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores

    @cached_property
    def _converted_network(self) -> Network[ClassifierSpec]:
        """The estimator converted to ONNX, and checked against the original on the trial rows."""
        if not find_spec("skl2onnx"):
            raise missing_extra_error(f"saving {self.spec.name}", "sklearn")
        from scipy.special import softmax
        from skl2onnx import to_onnx

        from openset.encoders.classifier.graphs import classifier_network

        try:
            with warnings.catch_warnings(action="ignore"):
                graph = to_onnx(self._estimator, self._trials[:1].astype(np.float32))
        except Exception as error:  # the converter has no common error type
            raise self._cannot_save_error(cause_of(error)) from error
        network = classifier_network(graph, self.spec)
        class_count = len(self.spec.classes)
        original = softmax(self.run(self._trials)[:, :class_count], axis=1)
        converted = softmax(GraphClassifier(network).run(self._trials)[:, :class_count], axis=1)
        same_answers = (original.argmax(axis=1) == converted.argmax(axis=1)).all()
        if not (same_answers and np.allclose(original, converted, atol=_TOLERANCE)):
            raise self._cannot_save_error("it gives other results in single precision")
        return network

    def _cannot_save_error(self, cause: str) -> OpensetError:
        return OpensetError(
            f"a model file holds no code, and {self.spec.name} cannot be converted to ONNX "
            f"({cause}); fit the guard again where it is used, or choose another classifier"
        )
