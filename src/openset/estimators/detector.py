"""Normal, or not."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from openset.base.arrays import Floats, Ints
from openset.base.errors import OpensetError
from openset.estimators.inputs import path_in
from openset.estimators.outputs import Reporting
from openset.model.verdict import UNKNOWN
from openset.samples.folders import find_classes
from openset.samples.table import Label

_NORMAL = "normal"


class OneClassDetector(OutlierMixin, Reporting):  # type: ignore[misc]
    """It answers +1 for a sample like those that it was fitted on, and -1 for any other.

    ``X`` is a folder; a sequence of paths, Pillow images, arrays of pixels, NetworkX graphs or
    adjacency matrices; or a table, as a file, a DataFrame or a 2-D array.
    """

    _kind = "detector"

    def fit(self, X: Any, y: Any = None, groups: Any = None, *, unknown: Any = None) -> Self:
        """Learn that all of ``X`` is normal, subfolders included. ``y`` is ignored.

        Samples with the same entry in ``groups`` stay on one side of each calibration split.
        ``unknown`` holds examples of what is not normal, in any form that ``X`` takes.
        """
        if (folder := path_in(X)) is not None:
            samples = find_classes(folder, self._new_selector(), pooled=True)
        else:
            samples = replace(self._in_memory(X, self._new_selector()), classes=[])
        classes = samples.classes if len(samples.classes) == 1 else [_NORMAL]
        self._fit(replace(samples, classes=classes, labels=0 * samples.labels), groups, unknown)
        return self

    def predict(self, X: Any, *, adapt: bool = False, false_discovery: float | None = None) -> Ints:
        """Give +1 or -1 for each sample; a folder's images come in sorted order."""
        verdicts = self._verdicts(X, adapt, false_discovery)
        return np.array([-1 if verdict.is_unknown else 1 for verdict in verdicts], int)

    def decision_function(self, X: Any) -> Floats:
        """Give ``score_samples`` less ``offset_``, which is negative where ``predict`` gives -1.

        With ``clusters`` and ``per_class``, each sample's own cluster gives the offset.
        """
        verdicts = self._verdicts(X, adapt=False)
        closest = self._model.class_numbers(each.closest_class for each in verdicts)
        classes = len(self._model.classes)
        thresholds = self._model.calibration.thresholds(self._false_alarm(), classes)
        margins: Floats = thresholds[closest] - [each.novelty for each in verdicts]
        return margins

    @property
    def offset_(self) -> float:
        """This is the lowest score that is still normal at the present ``false_alarm``."""
        check_is_fitted(self)
        return -self._model.calibration.threshold(self._false_alarm())

    def _labels(self, y: Any, count: int) -> list[Label]:
        """Take numbers as ``predict`` gives them."""
        if isinstance((labels := super()._labels(y, count))[0], str):
            return labels
        if isinstance(labels[0], bool) or not set(labels) <= {1, -1}:
            raise OpensetError("a detector's labels are +1 for normal and -1 for any other")
        return [self._model.classes[0] if each == 1 else UNKNOWN for each in labels]
