"""A known class, or unknown."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from openset.base.arrays import Array
from openset.base.errors import OpensetError, counted
from openset.estimators.base import Estimator
from openset.estimators.inputs import path_in
from openset.modalities.registry import FileSelector
from openset.model.model import Model
from openset.samples.folders import find_classes
from openset.samples.names import one_spelling, warn_of_clashes
from openset.samples.table import Label, Samples

_UNLABELLED = "unlabelled"


class OpenSetClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """It answers one of ``classes_``, or else ``"unknown"`` among strings and -1 among numbers.

    ``X`` is a folder; a sequence of paths, Pillow images, arrays of pixels, NetworkX graphs or
    adjacency matrices; or a 2-D array of ready features.
    """

    _kind = "classifier"

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn the classes. A folder's subfolders are its labels; ``clusters`` needs no labels.

        Samples with the same entry in ``groups`` stay on one side of each calibration split.
        """
        if (folder := path_in(X)) is not None:
            if y is not None:
                raise OpensetError(
                    "a folder's subfolders are its labels; leave y out, or give paths"
                )
            samples = find_classes(folder, FileSelector(), pooled=self.clusters is not None)
        else:
            sources = self._sources(X, reset=True)
            samples = Samples.of(sources, self._labels(y, len(sources)))
        self._fit(samples, groups)
        return self

    def predict(self, X: Any) -> Array:
        """Give one label a sample; a folder's images come in sorted order."""
        labels = [verdict.label for verdict in self._verdicts(X)]
        return np.array(
            labels, np.array([*self.classes_.tolist(), self._model.unknown_label]).dtype
        )

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        self.classes_ = np.array(model.classes)

    def _labels(self, y: Any, count: int) -> list[Label]:
        if y is None:
            if self.clusters is None:
                raise OpensetError(
                    "OpenSetClassifier requires y to be passed, but the target y is None; "
                    "give labels, set clusters, or use OneClassDetector"
                )
            return [_UNLABELLED] * count
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        if len(y) != count:
            raise OpensetError(
                f"{counted(len(y), 'label')} for {counted(count, 'sample')}; give one a sample"
            )
        labels: list[Label] = one_spelling(y.tolist())
        warn_of_clashes(set(labels))
        return labels
