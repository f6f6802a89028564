"""A known class, or unknown."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from openset.base.arrays import Array, Floats
from openset.base.errors import OpensetError
from openset.estimators.inputs import labels_in, path_in
from openset.estimators.outputs import Reporting
from openset.model.model import Model
from openset.samples.folders import find_classes
from openset.samples.table import name_key

_UNLABELLED = "unlabelled"


class OpenSetClassifier(ClassifierMixin, Reporting):  # type: ignore[misc]
    """It answers one of ``classes_``, or else ``"unknown"`` among strings and -1 among numbers.

    ``X`` is a folder; a sequence of paths, Pillow images, arrays of pixels, NetworkX graphs or
    adjacency matrices; or a table, as a file, a DataFrame or a 2-D array.
    """

    _kind = "classifier"

    def fit(self, X: Any, y: Any = None, groups: Any = None, *, unknown: Any = None) -> Self:
        """Learn the classes. A folder's subfolders are its labels; ``clusters`` needs no labels.

        Samples with the same entry in ``groups`` stay on one side of each calibration split.
        ``unknown`` holds examples of what should be called unknown, in any form that ``X`` takes.
        """
        if (folder := path_in(X)) is not None:
            if y is not None:
                raise OpensetError(
                    "a folder's subfolders are its labels; leave y out, or give paths"
                )
            samples = find_classes(folder, self._new_selector(), pooled=self.clusters is not None)
        else:
            own_labels = y is None and self.clusters is None
            samples = self._in_memory(X, self._new_selector(), labelled=own_labels)
            if y is not None:
                samples = samples.labelled(labels_in(y, len(samples)))
            elif self.clusters is not None:
                samples = samples.labelled([_UNLABELLED] * len(samples))
            elif not samples.classes:
                raise OpensetError(
                    "OpenSetClassifier requires y to be passed, but the target y is None; "
                    "give labels or label_column, set clusters, or use OneClassDetector"
                )
        self._fit(samples, groups, unknown)
        return self

    def predict(
        self, X: Any, *, adapt: bool = False, false_discovery: float | None = None
    ) -> Array:
        """Give one label a sample; a folder's images come in sorted order."""
        labels = [verdict.label for verdict in self._verdicts(X, adapt, false_discovery)]
        return np.array(
            labels, np.array([*self.classes_.tolist(), self._model.unknown_label]).dtype
        )

    def predict_proba(self, X: Any) -> Floats:
        """Give each of ``classes_`` its share, supposing that the sample is of a known class."""
        return np.array([each.probabilities for each in self._readable(X)], float)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the share of right answers. Unknown is right for any label that is no class."""
        answers = self.predict(X).tolist()
        classes = {key: name for name in self._model.classes for key in (name, name_key(name))}
        found = (classes.get(n, classes.get(name_key(n))) for n in labels_in(y, len(answers)))
        truth = (self._model.unknown_label if name is None else name for name in found)
        right = [answer == name for answer, name in zip(answers, truth, strict=True)]
        return float(np.average(right, weights=sample_weight))

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        self.classes_ = np.array(model.classes)
