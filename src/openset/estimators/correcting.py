"""The methods that measure and change a fitted estimator."""

import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from openset.base.errors import OpensetError
from openset.estimators.base import Estimator
from openset.estimators.inputs import labels_in, path_in
from openset.executors.executor import Executor
from openset.model.model import Model
from openset.samples.folders import find_classes, find_inputs
from openset.samples.packed import Part
from openset.samples.table import Label, Samples
from openset.workflows import recalibrate, update
from openset.workflows.batch import Judging
from openset.workflows.compare import check_comparable, compare
from openset.workflows.evaluate import evaluate


class Correctable(Estimator):
    """``X`` is a folder of class folders, or else samples whose labels are in ``y``."""

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        *,
        adapt: bool = False,
        ground_truth: str | os.PathLike[str] | None = None,
    ) -> dict[str, Any]:
        """Give the dictionary of ``evaluate --json``. A label that is no class is unknown."""
        if not (samples := self._labelled(X, y, "test")).classes:
            raise OpensetError("evaluating takes labels; give y, or a folder of class folders")
        judging = Judging(self._model, self._false_alarm(), adapt)
        masks = None if ground_truth is None else Path(ground_truth)
        return asdict(evaluate(judging, samples, self._executor_for(samples), masks=masks)[0])

    def compare(self, new: "Correctable", X: Any) -> dict[str, Any]:
        """Give the dictionary of ``compare --json``: what ``new`` answers differently for ``X``."""
        check_is_fitted(self)
        check_is_fitted(new)
        check_comparable(self._model, new._model)
        return asdict(compare(self.inspect(X), new.inspect(X), self.model_id_, new.model_id_))

    def add(
        self, X: Any, y: Any = None, *, label: Label | None = None, unknown: bool = False
    ) -> Self:
        """Learn more samples: by their labels, all as one ``label``, or as ``unknown``.

        With ``unknown``, a ``label`` or ``y`` names the fault that each example shows.
        """
        check_is_fitted(self)
        if y is not None and label is not None:
            raise OpensetError("y and label each say what the samples are; give one")
        if label is None and not unknown and self._kind == "detector" and y is None:
            label = self._model.classes[0]
        if unknown:
            samples = self._unknown(X)
            if y is not None or label is not None:
                names = labels_in([label] * len(samples) if y is None else y, len(samples))
                samples = replace(samples, fault_names=[str(name) for name in names])
        elif label is not None:
            name = labels_in([label], 1)[0]
            samples = replace(self._unlabelled(X), classes=[name])
        elif not (samples := self._labelled(X, y, "train")).classes:
            raise OpensetError("say what the samples are, with y, label or unknown")
        return self._changed(
            update.add(self._at_present_rate(), samples, self._executor_for(samples))
        )

    def remove(
        self,
        label: Label | None = None,
        *,
        file: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None = None,
        suspects: bool = False,
    ) -> Self:
        """Forget a class, some examples, or with ``suspects`` all those in ``suspects_``.

        ``file`` names examples by their paths, or as ``"#N"`` for row N of an array.
        """
        model = self._at_present_rate()
        if (label is not None) + (file is not None) + suspects != 1:
            raise OpensetError("say what to forget, with either label, file or suspects")
        if label is not None:
            return self._changed(update.remove(model, label))
        if file is None:
            return self._changed(update.remove_suspects(model))
        files = [file] if isinstance(file, str | os.PathLike) else file
        return self._changed(update.remove_files(model, [*map(os.fsdecode, files)]))

    def rename(self, old: Label, new: Label) -> Self:
        """Give a class another name, or merge it into the class of that name."""
        self._adopt(update.rename(self._at_present_rate(), old, labels_in([new], 1)[0]))
        return self

    def calibrate(self, X: Any, y: Any = None, *, miss_rate: float | None = None) -> Self:
        """Set the threshold anew on fresh samples. Without labels, all of them are known.

        With unknowns among them, ``trade_off_`` lists the misses at several false-alarm rates,
        and ``miss_rate`` sets ``false_alarm`` to the lowest that misses at most that share.
        """
        samples = self._labelled(X, y, "test")
        samples = replace(samples, classes=samples.classes or ["unlabelled"])
        executor = self._executor_for(samples)
        result = recalibrate.calibrate(self._at_present_rate(), samples, executor, miss_rate)
        self.trade_off_ = [asdict(point) for point in result.trade_off]
        if miss_rate:
            self.false_alarm, self.per_class = result.model.false_alarm(), False
        return self._changed(result.model)

    def _labels(self, y: Any, count: int) -> list[Label]:
        return labels_in(y, count)

    def _labelled(self, X: Any, y: Any, part: Part) -> Samples:
        check_is_fitted(self)
        folder = path_in(X)
        if y is None and folder is not None:
            return find_classes(
                folder, self._model.selector(), part=part, known=self._model.classes
            )
        if folder is not None:
            samples = find_inputs([folder], self._model.selector())
        else:
            samples = self._in_memory(X, labelled=y is None)
        if y is None and samples.classes:  # a table's own column gave them
            y = samples.label_names
        return samples if y is None else samples.labelled(self._labels(y, len(samples)))

    def _executor_for(self, samples: Samples) -> Executor:
        return self._executor(samples.inputs, self.cache is None or self.cache)

    def _changed(self, model: Model) -> Self:
        self._announce(model)
        self._adopt(model)
        return self
