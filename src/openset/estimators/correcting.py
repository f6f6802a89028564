"""The methods that measure a fitted estimator, and that change it without the training files."""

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
from openset.samples.folders import find_classes
from openset.samples.inputs import find_inputs
from openset.samples.packed import Part
from openset.samples.table import Label, Samples
from openset.workflows import recalibrate, update
from openset.workflows.batch import Judging
from openset.workflows.compare import check_comparable, compare
from openset.workflows.evaluate import evaluate


class Correctable(Estimator):
    """An estimator that can be evaluated, compared with another, corrected and calibrated anew."""

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        *,
        adapt: bool = False,
        ground_truth: str | os.PathLike[str] | None = None,
    ) -> dict[str, Any]:
        """Measure the model on labelled samples that it was not trained on.

        Parameters
        ----------
        X : path, sequence or table
            The test samples: a folder with a subfolder for each label, or any other form that
            ``fit`` takes.
        y : array-like of shape (n_samples,), default=None
            The true labels, unless the subfolders or a column give them. A label that is not a
            class of the model marks an unknown sample. A detector takes +1 and -1.
        adapt : bool, default=False
            Whether to learn from ``X`` itself what its unknown samples look like. That catches
            more where many are alike, and makes each answer depend on the rest of ``X``.
        ground_truth : str or path, default=None
            For the method ``"patch"``: a folder of masks of the true defects, each named
            ``CLASS/NAME_mask.png``. It adds the figures ``pixel_auroc`` and ``aupro``.

        Returns
        -------
        dict
            What ``openset evaluate --json`` prints. A figure is None if ``X`` lacks the known or
            the unknown samples that it needs. The main keys are:

            - ``unknown_recall``: the share of the unknown samples that is caught;
            - ``false_alarm_rate``: the share of the known samples that is called unknown;
            - ``auroc``: the chance that an unknown sample scores as stranger than a known one;
            - ``closed_set_accuracy``: the share of known samples whose closest class is right;
            - ``by_class``: the counts for each label.

        Raises
        ------
        OpensetError
            If there are no labels, or none of the samples can be read.

        Examples
        --------
        >>> import numpy as np
        >>> from openset import OpenSetClassifier
        >>> rng = np.random.default_rng(0)
        >>> X = np.vstack([rng.normal(0, 1, (50, 2)), rng.normal(8, 1, (50, 2))])
        >>> y = ["cat"] * 50 + ["dog"] * 50
        >>> model = OpenSetClassifier().fit(X, y)
        >>> figures = model.evaluate([[0, 0], [8, 8], [-20, 30]], ["cat", "dog", "fox"])
        >>> figures["unknown_recall"], figures["false_alarm_rate"]
        (1.0, 0.0)
        """
        samples = self._labelled_samples(X, y, "test")
        if not samples.classes:
            raise OpensetError("evaluating takes labels; give y, or a folder of class folders")
        judging = Judging(self._model, self._false_alarm(), adapt)
        masks = None if ground_truth is None else Path(ground_truth)
        evaluation, _ = evaluate(judging, samples, self._executor_for(samples), masks=masks)
        return asdict(evaluation)

    def compare(self, new: "Correctable", X: Any) -> dict[str, Any]:
        """List the samples that another model answers differently, before it replaces this one.

        Parameters
        ----------
        new : OpenSetClassifier or OneClassDetector
            The other fitted estimator.
        X : path, sequence or table
            The samples that both are to judge, in any form that ``fit`` takes.

        Returns
        -------
        dict
            What ``openset compare --json`` prints: the models' ``old_id`` and ``new_id``, the
            number of ``samples``, those that are ``unreadable``, and the ``differences``. Each
            difference has a ``path``, ``old_label``, ``new_label``, ``old_p_value``,
            ``new_p_value`` and ``error``.

        Raises
        ------
        OpensetError
            If the two models are for different kinds of sample.
        """
        check_is_fitted(self)
        check_is_fitted(new)
        check_comparable(self._model, new._model)
        return asdict(compare(self.inspect(X), new.inspect(X), self.model_id_, new.model_id_))

    def add(
        self, X: Any, y: Any = None, *, label: Label | None = None, unknown: bool = False
    ) -> Self:
        """Learn a new class, more samples of a known class, or examples of the unknown.

        Only the new samples are encoded, since the model keeps the embeddings of the old ones. The
        scorer is then fitted and calibrated again. A network that was trained stays as it is.

        Parameters
        ----------
        X : path, sequence or table
            The new samples, in any form that ``fit`` takes.
        y : array-like of shape (n_samples,), default=None
            Each sample's class. With neither ``y`` nor ``label``, a classifier takes the classes
            from the subfolders or from a column, and a detector takes all the samples as normal.
        label : str or int, default=None
            One class for all the samples, in place of ``y``.
        unknown : bool, default=False
            Whether the samples are examples of what should be called unknown. ``y`` or ``label``
            may then name the fault that each shows, which later verdicts give as ``fault``.

        Returns
        -------
        self
            This estimator, changed.

        Raises
        ------
        OpensetError
            If nothing says what the samples are, both ``y`` and ``label`` do, or none of the
            samples can be read.

        Examples
        --------
        >>> import numpy as np
        >>> from openset import OpenSetClassifier
        >>> rng = np.random.default_rng(0)
        >>> X = np.vstack([rng.normal(0, 1, (50, 2)), rng.normal(8, 1, (50, 2))])
        >>> y = ["cat"] * 50 + ["dog"] * 50
        >>> model = OpenSetClassifier().fit(X, y)
        >>> foxes = rng.normal([0, 8], 1, (50, 2))
        >>> model.add(foxes, label="fox").predict([[0, 8]]).tolist()
        ['fox']
        """
        check_is_fitted(self)
        if y is not None and label is not None:
            raise OpensetError("y and label each say what the samples are; give one")
        if label is None and not unknown and self._kind == "detector" and y is None:
            label = self._model.classes[0]
        if unknown:
            samples = self._unknown_samples(X)
            if y is not None or label is not None:
                names = labels_in([label] * len(samples) if y is None else y, len(samples))
                samples = replace(samples, fault_names=[str(name) for name in names])
        elif label is not None:
            name = labels_in([label], 1)[0]
            samples = replace(self._unlabelled_samples(X), classes=[name])
        else:
            samples = self._labelled_samples(X, y, "train")
            if not samples.classes:
                raise OpensetError("say what the samples are, with y, label or unknown")
        return self._adopt_changed(
            update.add(self._model_at_present_rate(), samples, self._executor_for(samples))
        )

    def remove(
        self,
        label: Label | None = None,
        *,
        file: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None = None,
        suspects: bool = False,
    ) -> Self:
        """Forget a class or some training samples, and fit the scorer again without them.

        Give exactly one of the three parameters.

        Parameters
        ----------
        label : str or int, default=None
            The class to forget. ``"unknown"``, or -1 among numbers, forgets the examples of the
            unknown.
        file : str, path or iterable of them, default=None
            The training files or folders to forget. Row N of an array is named ``"#N"``.
        suspects : bool, default=False
            Whether to forget all the samples in ``suspects_``.

        Returns
        -------
        self
            This estimator, changed.

        Raises
        ------
        OpensetError
            If not exactly one parameter is given, the model has no such class or sample, or
            nothing would be left.

        Examples
        --------
        >>> import numpy as np
        >>> from openset import OpenSetClassifier
        >>> rng = np.random.default_rng(0)
        >>> X = np.vstack([rng.normal(0, 1, (50, 2)), rng.normal(8, 1, (50, 2))])
        >>> y = ["cat"] * 50 + ["dog"] * 50
        >>> model = OpenSetClassifier().fit(X, y)
        >>> model.remove("dog").predict([[0, 0], [8, 8]]).tolist()
        ['cat', 'unknown']
        """
        model = self._model_at_present_rate()
        choices_made = sum([label is not None, file is not None, suspects])
        if choices_made != 1:
            raise OpensetError("say what to forget, with either label, file or suspects")
        if label is not None:
            return self._adopt_changed(update.remove(model, label))
        if file is None:
            return self._adopt_changed(update.remove_suspects(model))
        files = [file] if isinstance(file, str | os.PathLike) else file
        return self._adopt_changed(
            update.remove_files(model, [os.fsdecode(path) for path in files])
        )

    def rename(self, old: Label, new: Label) -> Self:
        """Give a class another name, or merge it into another class.

        Parameters
        ----------
        old : str or int
            A class of the model.
        new : str or int
            Its new name. If a class has that name already, the two become one.

        Returns
        -------
        self
            This estimator, changed.

        Raises
        ------
        OpensetError
            If the model has no class ``old``, if ``new`` is empty or means unknown, or if the
            classes are those of your own ``classifier``.

        Examples
        --------
        >>> import numpy as np
        >>> from openset import OpenSetClassifier
        >>> rng = np.random.default_rng(0)
        >>> X = np.vstack([rng.normal(0, 1, (50, 2)), rng.normal(8, 1, (50, 2))])
        >>> y = ["cat"] * 50 + ["dog"] * 50
        >>> model = OpenSetClassifier().fit(X, y)
        >>> model.rename("dog", "wolf").predict([[8, 8]]).tolist()
        ['wolf']
        """
        self._adopt(update.rename(self._model_at_present_rate(), old, labels_in([new], 1)[0]))
        return self

    def calibrate(self, X: Any, y: Any = None, *, miss_rate: float | None = None) -> Self:
        """Set the threshold anew on fresh samples, and leave the scorer as it is.

        Use it when new known samples differ a little from the training samples, as after a change
        of camera. If some of the samples are unknown, ``trade_off_`` then lists several operating
        points. Each has a ``false_alarm`` rate, the share of unknowns ``missed`` at it, a likely
        range for both (``false_alarm_range``, ``missed_range``), and whether it was ``chosen``.

        Parameters
        ----------
        X : path, sequence or table
            Samples that the model was not trained on, in any form that ``fit`` takes.
        y : array-like of shape (n_samples,), default=None
            The true labels, unless the subfolders or a column give them. A label that is not a
            class of the model marks an unknown sample, and a detector takes +1 and -1. Without
            any labels, all the samples count as known.
        miss_rate : float, default=None
            The share of unknown samples that may pass as known. ``false_alarm`` is then set to
            the lowest rate that misses no more, and ``per_class`` is turned off.

        Returns
        -------
        self
            This estimator, changed.

        Raises
        ------
        OpensetError
            If there are too few fresh samples for the rate, or there is a ``miss_rate`` but no
            unknown sample to measure it on.

        Examples
        --------
        >>> import numpy as np
        >>> from openset import OneClassDetector
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> detector = OneClassDetector().fit(X)
        >>> old_offset = detector.offset_
        >>> noisier = np.random.default_rng(1).normal(scale=1.1, size=(200, 2))
        >>> detector.calibrate(noisier).offset_ == old_offset
        False
        """
        samples = self._labelled_samples(X, y, "test")
        samples = replace(samples, classes=samples.classes or ["unlabelled"])
        executor = self._executor_for(samples)
        result = recalibrate.calibrate(self._model_at_present_rate(), samples, executor, miss_rate)
        self.trade_off_ = [asdict(point) for point in result.trade_off]
        if miss_rate:
            self.false_alarm = result.model.false_alarm()
            self.per_class = False
        return self._adopt_changed(result.model)

    def _labels(self, y: Any, count: int) -> list[Label]:
        """Check ``y`` and give it as plain labels. The detector overrides this, for +1 and -1."""
        return labels_in(y, count)

    def _labelled_samples(self, X: Any, y: Any, part: Part) -> Samples:
        """Read ``X`` with the labels of ``y``, or else with those of its folders or its column.

        Of a data set that comes split into training and test samples, only ``part`` is read.
        """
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
        if y is None and samples.classes:  # the labels came from a column of the table
            y = samples.label_names
        return samples if y is None else samples.with_labels(self._labels(y, len(samples)))

    def _executor_for(self, samples: Samples) -> Executor:
        """Choose the executor for new samples, with the cache on unless ``cache`` is False."""
        return self._executor(samples.inputs, self.cache is None or self.cache)

    def _adopt_changed(self, model: Model) -> Self:
        """Take a corrected model as the estimator's own, with the warnings that a fit gives."""
        self._warn_about(model)
        self._adopt(model)
        return self
