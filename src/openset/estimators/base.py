"""What the two estimators share: their parameters, and fitting, judging and saving a model."""

import copy
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from openset.base.arrays import Floats
from openset.base.errors import OpensetError, counted, warn
from openset.base.forcing import forced
from openset.base.turns import Version, locked, sole_writer, version_of
from openset.conformal.calibration import checked_false_alarm
from openset.encoders.own import describe_own_backbone
from openset.estimators.backbone import wrap_backbone
from openset.estimators.frames import verdicts_as_frame
from openset.estimators.inputs import path_in, sources_in
from openset.estimators.tables import column_names, frame_in, is_data_frame
from openset.executors.executor import Executor, LocalExecutor
from openset.modalities.registry import FileSelector
from openset.model.config import FLAGS, Config
from openset.model.file.writing import id_of, save_model
from openset.model.model import EstimatorKind, Model
from openset.model.notes import cautions, columns_left_out, own_backdrops, screening, shortfall
from openset.model.prediction import Prediction
from openset.model.regions import resize_map
from openset.model.verdict import UNKNOWN, Verdict
from openset.samples.features.rows import Row, TableRequest, samples_in_memory
from openset.samples.inputs import find_inputs
from openset.samples.one_label import find_as, find_unknown, with_unknown
from openset.samples.table import Label, Samples, Sources, group_keys
from openset.samples.tabular.lines import is_empty_cell
from openset.samples.tabular.schema import ColumnChoices
from openset.scorers.own import OWN, check_detector
from openset.workflows.batch import Judging
from openset.workflows.drift import drift
from openset.workflows.fit import fit
from openset.workflows.inspection import AlreadySortedError, Inspection, Outputs
from openset.workflows.predict import predict

# The constructor's parameters that ``Config`` holds under the same names.
PARAMETERS = (
    "method",
    "preset",
    "scorer",
    "backbone",
    "size",
    "clusters",
    "tune",
    "thumbnails",
    "label_column",
    "drop_columns",
    "keep_columns",
    "classifier",
    "preprocess",
    *FLAGS,
)


class _PresetRate(float):
    """The type of the default ``false_alarm``, which tells it from a 0.05 that a caller gave.

    The default reads as 0.05 in a signature, but gives way to a preset that has another rate.
    """

    def __call__(self) -> None:
        """Do nothing. scikit-learn's checks admit only defaults that are plain or callable."""


_PRESET_RATE = _PresetRate(0.05)


class Estimator(BaseEstimator):  # type: ignore[misc]
    """The base of ``OpenSetClassifier`` and ``OneClassDetector``, which wraps a fitted ``Model``.

    Those two classes explain each parameter, for users. Here they are grouped by where they go.

    Parameters
    ----------
    method, preset, scorer, backbone, size, clusters, tune, thumbnails
        These go into the fit's ``Config`` under the same names.
    label_column, drop_columns, keep_columns
        These go into the ``Config`` too, and choose the columns when a table is read.
    classifier, preprocess
        The classifier is handed to the fit, and the ``Config`` holds its name and these steps.
    reference, pretext, loss, steps, per_class, keep_suspects, ignore
        Each of these is short for the entry of that name in ``settings``.
    settings, random_state
        These become the ``settings`` and the ``seed`` of the ``Config``.
    false_alarm, device, cache
        These are read at every call, so a change applies without fitting again.
    """

    _kind: ClassVar[EstimatorKind]
    # The file that ``load`` read, and its version then or when it was last saved. With these,
    # ``save`` notices that another program has changed the file.
    _loaded_from: Path | None = None
    _loaded_version: Version | None = None

    def __init__(
        self,
        false_alarm: float = _PRESET_RATE,
        *,
        method: str = "auto",
        preset: str = "default",
        scorer: Any = None,
        backbone: str | os.PathLike[str] | Callable[..., Any] | None = None,
        size: int | None = None,
        clusters: int | str | None = None,
        tune: bool = False,
        per_class: bool = False,
        keep_suspects: bool = False,
        ignore: str | os.PathLike[str] | None = None,
        label_column: str | None = None,
        drop_columns: Sequence[str] | None = None,
        keep_columns: Sequence[str] | None = None,
        classifier: Any = None,
        preprocess: Mapping[str, object] | None = None,
        reference: str | os.PathLike[str] | None = None,
        pretext: str | None = None,
        loss: str | None = None,
        steps: int | None = None,
        settings: Mapping[str, object] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        thumbnails: bool = True,
        device: str = "auto",
        cache: bool | None = None,
    ) -> None:
        self.false_alarm = false_alarm
        self.method = method
        self.preset = preset
        self.scorer = scorer
        self.backbone = backbone
        self.size = size
        self.clusters = clusters
        self.tune = tune
        self.per_class = per_class
        self.keep_suspects = keep_suspects
        self.ignore = ignore
        self.label_column = label_column
        self.drop_columns = drop_columns
        self.keep_columns = keep_columns
        self.classifier = classifier
        self.preprocess = preprocess
        self.reference = reference
        self.pretext = pretext
        self.loss = loss
        self.steps = steps
        self.settings = settings
        self.random_state = random_state
        self.thumbnails = thumbnails
        self.device = device
        self.cache = cache

    def inspect(
        self,
        X: Any,
        *,
        adapt: bool = False,
        false_discovery: float | None = None,
        least_area: int = 0,
        review: float | None = None,
        expect: Label | None = None,
        log: str | os.PathLike[str] | None = None,
        sort_into: str | os.PathLike[str] | None = None,
        move: bool = False,
        as_frame: bool = False,
    ) -> Any:
        """Give the full verdict on each sample: its label, its score, its closest class and more.

        The verdicts are the rows of ``openset predict``. A sample that cannot be read raises no
        error here. It gets a verdict whose ``error`` says why.

        Parameters
        ----------
        X : path, sequence or table
            The samples to judge: a file, a folder, or any other form that ``fit`` takes. A
            folder's files come in sorted order.
        adapt : bool, default=False
            Whether to learn from ``X`` itself what its unknown samples look like. That catches
            more where many are alike, and makes each answer depend on the rest of ``X``.
        false_discovery : float, default=None
            Set the threshold so that at most this share of the flagged samples is expected to be
            false alarms. It replaces ``false_alarm``, and each answer depends on the rest of ``X``.
        least_area : int, default=0
            For the method ``"patch"``: the fewest pixels that a defect needs to be counted in
            ``region_count`` and ``largest_area``.
        review : float, default=None
            Set ``needs_review`` on the doubtful verdicts, so that about this share of the known
            samples is marked. No label changes. It cannot be used with ``false_discovery``.
        expect : str or int, default=None
            The only class that passes. A sample of any other known class is called unknown too.
        log : str or path, default=None
            A JSON Lines file to which every decision is appended.
        sort_into : str or path, default=None
            A folder to copy each file into, under a subfolder that is named for its label. A file
            that is sorted there already is not judged again, and gets no verdict.
        move : bool, default=False
            With ``sort_into``: whether to move the files instead. ``openset unsort`` undoes it.
        as_frame : bool, default=False
            Whether to return a pandas DataFrame, which keeps the index of ``X`` if it has one.

        Returns
        -------
        list of Verdict, or DataFrame
            A verdict for each sample, in the order of ``X``.

        Raises
        ------
        OpensetError
            If the samples are not of the kind that the model was fitted on, an option does not
            suit the model, or an output cannot be written.

        Examples
        --------
        >>> import numpy as np
        >>> from openset import OpenSetClassifier
        >>> rng = np.random.default_rng(0)
        >>> X = np.vstack([rng.normal(0, 1, (50, 2)), rng.normal(8, 1, (50, 2))])
        >>> y = ["cat"] * 50 + ["dog"] * 50
        >>> model = OpenSetClassifier().fit(X, y)
        >>> usual, strange = model.inspect([[8, 8], [40, 40]])
        >>> usual.label, usual.is_unknown
        ('dog', False)
        >>> strange.label, strange.closest_class, strange.p_value < 0.05
        ('unknown', 'dog', True)
        """
        check_is_fitted(self)
        sources = self._sources(X)
        false_alarm = self._false_alarm()
        if false_alarm != self._model.config.false_alarm:
            for message in cautions(self._model, false_alarm):
                warn(message)
        executor = self._executor(sources, bool(self.cache))
        verdicts: list[Verdict] = []
        inspection = Inspection(
            Judging(self._model, false_alarm, adapt, false_discovery, least_area, review, expect),
            Outputs(
                log=None if log is None else Path(log),
                sort_into=None if sort_into is None else Path(sort_into),
                move=move,
            ),
            receive=verdicts.extend,
        )
        with suppress(AlreadySortedError):  # with no file left to judge, there are no rows
            inspection.run(sources, nullcontext(executor))
        return verdicts_as_frame(verdicts, X) if as_frame else verdicts

    def score_samples(self, X: Any, *, adapt: bool = False) -> Floats:
        """Score how much each sample is like the known ones.

        This is the novelty score negated, as scikit-learn's outlier detectors have it. The scores
        of different models cannot be compared.

        Parameters
        ----------
        X : path, sequence or table
            The samples to judge: a file, a folder, or any other form that ``fit`` takes. A
            folder's files come in sorted order.
        adapt : bool, default=False
            Whether to learn from ``X`` itself what its unknown samples look like. That catches
            more where many are alike, and makes each answer depend on the rest of ``X``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The scores. The lower a score is, the stranger the sample.

        Raises
        ------
        OpensetError
            If a sample cannot be read, or is not of the kind that the model was fitted on.

        Examples
        --------
        >>> import numpy as np
        >>> from openset import OneClassDetector
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> detector = OneClassDetector().fit(X)
        >>> usual, strange = detector.score_samples([[0, 0], [9, 9]])
        >>> bool(usual > strange)
        True
        """
        return -np.array([verdict.novelty for verdict in self._verdicts(X, adapt)], float)

    def drift(self, X: Any) -> dict[str, Any]:
        """Test whether a batch of samples is still like the training samples.

        The false-alarm rate holds only while it is. The test tells drift, where even the ordinary
        samples have changed, from a batch that merely holds some unknown samples.

        Parameters
        ----------
        X : path, sequence or table
            The batch, in any form that ``fit`` takes. It needs at least 10 different samples.

        Returns
        -------
        dict
            What ``openset drift --json`` prints. The main keys are:

            - ``drifted`` and ``p_value``: the result of the test;
            - ``diagnosis``: ``"unchanged"``, ``"unknowns"``, ``"shift"``, ``"unlike"``,
              ``"unclear"``, ``"too_few"`` or ``"uncalibrated"``;
            - ``message``: the diagnosis in words;
            - ``unknown_share``: the estimated share of samples of new kinds, caught or not;
            - ``flagged_share`` and ``expected_flagged_share``: the share that is called unknown,
              and the share that known samples would give.

        Raises
        ------
        OpensetError
            If the samples are not of the kind that the model was fitted on.

        Examples
        --------
        >>> import numpy as np
        >>> from openset import OneClassDetector
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> detector = OneClassDetector().fit(X)
        >>> detector.drift(X + 5)["drifted"]
        True
        """
        check_is_fitted(self)
        sources = self._sources(X)
        executor = self._executor(sources, bool(self.cache))
        return drift(self._model, sources, executor, self._false_alarm())

    def heatmaps(self, X: Any) -> list[Floats]:
        """Map how strange each place in each image is. This needs the method ``"patch"``.

        Parameters
        ----------
        X : path or sequence
            The images, in any form that ``fit`` takes. A folder's files come in sorted order.

        Returns
        -------
        list of ndarray of shape (height, width)
            For each image, the novelty score at every pixel. A map has the image's own size, and
            lies the way up that a viewer shows the image.

        Raises
        ------
        OpensetError
            If the model makes no maps, or an image cannot be read.
        """
        return [
            resize_map(anomaly_map, prediction.size)
            for prediction, anomaly_map in self._anomaly_maps(X)
        ]

    def regions(self, X: Any, *, least_area: int = 0) -> list[list[dict[str, Any]]]:
        """Outline the defects in each image. This needs the method ``"patch"``.

        Parameters
        ----------
        X : path or sequence
            The images, in any form that ``fit`` takes. A folder's files come in sorted order.
        least_area : int, default=0
            Leave out the defects of fewer pixels than this.

        Returns
        -------
        list of list of dict
            For each image, its defects, the strangest first. As in COCO's format, each has a
            ``bbox`` (left, top, width and height), an ``area`` in pixels, a ``segmentation``
            (polygons of x, y, x, y and so on), and its highest novelty as ``score``. An image
            that passes has none, nor has one that is strange only as a whole.

        Raises
        ------
        OpensetError
            If the model makes no maps, or an image cannot be read.
        """
        annotations = []
        for prediction, _ in self._anomaly_maps(X):
            regions = self._model.regions(prediction, self._false_alarm(), least_area)
            annotations.append([region.annotation() for region in regions])
        return annotations

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the model to one file, which ``load`` and the commands can open.

        The file holds the network's weights and the present ``false_alarm``. It holds no code.

        Parameters
        ----------
        path : str or path
            The file to write. By custom its name ends in ``.openset``.
        force : bool, default=False
            Whether to replace a file that is not a model, or the file that this estimator was
            loaded from although another program has changed it since.

        Raises
        ------
        OpensetError
            If the file cannot be written or may not be replaced, or the model holds code of your
            own, such as a function as its backbone.

        Examples
        --------
        >>> import numpy as np
        >>> from openset import OneClassDetector
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> detector = OneClassDetector().fit(X)
        >>> detector.save("pump.openset")
        """
        model = self._model_at_present_rate()
        target = Path(path)
        in_place = target.resolve() == self._loaded_from
        # ``sole_writer`` also refuses a file that another program has saved since the load.
        lock = sole_writer(target, self._loaded_version) if in_place else locked(target)
        with forced(force), lock:
            save_model(model, target)
            if in_place:
                self._loaded_version = version_of(target)

    @property
    def model_id_(self) -> str | None:
        """The id by which logs and exports name the model, or None if it cannot be saved.

        It is the start of the SHA-256 of the file that the model was loaded from, or else of the
        file that ``save`` would write.
        """
        return id_of(self._model_at_present_rate())

    @property
    def suspects_(self) -> list[dict[str, Any]]:
        """The training samples that look mislabelled or out of place, and so should be checked.

        Each is a row of ``fit --suspects``, with ``path``, ``label``, ``reason`` and ``set_aside``.
        """
        check_is_fitted(self)
        return [vars(suspect).copy() for suspect in self._model.suspects]

    @property
    def expected_catch_(self) -> float | None:
        """The estimated share of unknown samples that will be caught, or None with no estimate.

        It is found by hiding known classes in turn, which takes three classes or more. So it holds
        for unknown kinds that are as close to the known classes as those are to each other.
        """
        check_is_fitted(self)
        return self._model.expected_catch(self._false_alarm())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _anomaly_maps(self, X: Any) -> Iterator[tuple[Prediction, Floats]]:
        """Give each image's prediction with its anomaly map, or refuse a model that makes none."""
        check_is_fitted(self)
        self._model.check_has_maps()
        return (
            (prediction, np.asarray(prediction.anomaly_map)) for prediction in self._predictions(X)
        )

    def _predictions(self, X: Any) -> Iterator[Prediction]:
        """Yield each sample's prediction, and raise at the first sample that cannot be read.

        The callers return arrays, which have no place for an error.
        """
        check_is_fitted(self)
        sources = self._sources(X)
        executor = self._executor(sources, bool(self.cache))
        predictions = predict(self._model, sources, executor, self._false_alarm())
        for row, prediction in enumerate(predictions):
            if prediction.verdict.error:
                raise _unreadable_error(row, prediction.verdict)
            yield prediction

    def _fit(self, samples: Samples, groups: Any, unknown: Any) -> None:
        """Fit a model on labelled samples, with ``groups`` and ``unknown`` as ``fit`` got them."""
        if groups is not None:
            samples = _with_groups(samples, groups)
        if unknown is not None:
            same_kind = self._new_selector().like(samples)
            samples = with_unknown(samples, self._unknown_samples(unknown, same_kind))
        backbone_is_object = self.backbone is not None and path_in(self.backbone) is None
        config = self._config(backbone_is_object)
        cache = self.cache is None or self.cache
        encoder = None
        if backbone_is_object:
            encoder, config = wrap_backbone(self.backbone, samples, config)
        # A table's rows come with their outputs, and so need neither a device nor the cache.
        executor = LocalExecutor() if samples.outputs else self._executor((), cache)
        model = fit(samples, config, executor, encoder, self.classifier)
        self._warn_about(model)
        if message := columns_left_out(model, only_guessed=True):
            warn(message)
        # The training log holds earlier encoders and the reference set, which would waste memory.
        model.encoder.log = None
        self.__dict__.pop("trade_off_", None)  # ``calibrate`` set it for an earlier model
        self._adopt(replace(model, estimator=self._kind))

    def _config(self, backbone_is_object: bool) -> Config:
        """Put the parameters into a ``Config``, which holds only what a model file can store."""
        values = {name: getattr(self, name) for name in PARAMETERS}
        if backbone_is_object:
            del values["backbone"]  # ``wrap_backbone`` fills in a name for it
        for name in ("drop_columns", "keep_columns"):
            values[name] = list(column_names(values[name])) or None
        if self.classifier is not None:
            values["classifier"] = path_in(self.classifier) or describe_own_backbone(
                self.classifier
            )
        if not isinstance(self.scorer, str | None):
            check_detector(self.scorer)
            values |= {"scorer": OWN, "own_scorer": copy.deepcopy(self.scorer)}
        return Config(
            **values,
            false_alarm=self._requested_false_alarm(),
            seed=self._seed(),
            settings=self.settings or {},
        )

    def _seed(self) -> int:
        """Return ``random_state`` if it is a whole number, and otherwise draw a seed from it."""
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _warn_about(self, model: Model) -> None:
        """Warn of what a fit left out, and of anything that makes the model less reliable."""
        for name, why in model.examples.left_out.unreadable.items():
            warn(f"left out {name}: {why}")
        # Tuning was asked for but not done, and the training log's notes say why.
        if model.config.tune and model.encoder.log and not model.encoder.is_trained:
            warn(" ".join(model.encoder.log.notes))
        messages = [shortfall(model, model.false_alarm()), *screening(model), own_backdrops(model)]
        for message in filter(None, messages):
            warn(message)

    def _model_at_present_rate(self) -> Model:
        """Return the model with the present ``false_alarm``, which may be newer than the fit."""
        check_is_fitted(self)
        if self._false_alarm() == self._model.config.false_alarm:
            return self._model
        config = replace(self._model.config, false_alarm=self._false_alarm())
        return replace(self._model, config=config)

    def _unlabelled_samples(self, X: Any, selector: FileSelector | None = None) -> Samples:
        """Read ``X`` as one class, whatever its folders or its columns say."""
        if (path := path_in(X)) is not None:
            return find_as(UNKNOWN, [path], selector or self._model.selector())
        samples = self._in_memory(X, selector)
        return replace(samples, classes=[], labels=0 * samples.labels)

    def _unknown_samples(self, X: Any, selector: FileSelector | None = None) -> Samples:
        """Read ``X`` as examples of the unknown."""
        if (path := path_in(X)) is not None:
            return find_unknown([path], selector or self._model.selector())
        return self._unlabelled_samples(X, selector).as_unknown()

    def _adopt(self, model: Model) -> None:
        """Make this the estimator's model, and set the fitted attributes from it."""
        self._model = model
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if model.schema:
            self.n_features_in_ = model.schema.width
            if model.schema.names:
                self.feature_names_in_ = np.array(model.schema.names, dtype=object)

    def _requested_false_alarm(self) -> float | None:
        """Return the rate that the caller set, or None if ``false_alarm`` is at its default."""
        rate = self.false_alarm
        return None if isinstance(rate, _PresetRate) else checked_false_alarm(rate)

    def _false_alarm(self) -> float:
        """Return the rate in force: the caller's, or else the model's own."""
        return self._model.false_alarm(self._requested_false_alarm())

    def _new_selector(self) -> FileSelector:
        """Make the selector for a new fit, which accepts any kind of sample."""
        drop = column_names(self.drop_columns)
        keep = column_names(self.keep_columns)
        return FileSelector(choices=ColumnChoices(self.label_column, drop, keep))

    def _sources(self, X: Any) -> Sources:
        """Find the samples that the fitted model is to judge."""
        if (path := path_in(X)) is not None:
            return find_inputs([path], self._model.selector()).sources
        return self._in_memory(X).inputs

    def _in_memory(
        self, X: Any, selector: FileSelector | None = None, *, labelled: bool = False
    ) -> Samples:
        """Make a sample of each item or row of ``X``, which is not a path.

        The samples must suit ``selector``, or the fitted model if that is None. With ``labelled``,
        the classes are to come from one of a table's columns.
        """
        model = None if selector else self._model
        selector = selector or self._model.selector()
        # A DataFrame with a column of paths is a list of files, unless the model was fitted on a
        # table or the user has named columns to drop.
        is_table = selector.schema or (selector.takes_tables and selector.choices.drop)
        sources = None if is_table and is_data_frame(X) else sources_in(X, model)
        if sources is not None:
            return Samples.of(sources)
        frame = frame_in(X)
        schema = selector.schema
        if schema and not frame.named and not schema.takes_width(frame.width):
            raise OpensetError(
                f"X has {frame.width} features, but {type(self).__name__} is expecting "
                f"{len(schema.used)} features as input"
            )
        request = TableRequest(schema=schema, choices=selector.choices, needs_labels=labelled)
        return samples_in_memory(frame, request, labelled=labelled)

    def _executor(self, sources: Sources, cache: bool) -> Executor:
        """Choose what runs the encoder. A table's rows need neither a device nor the cache."""
        is_table = isinstance(sources, np.ndarray) or any(
            isinstance(first, Row) for first in sources[:1]
        )
        return LocalExecutor() if is_table else LocalExecutor.on(self.device, cache=cache)

    def _verdicts(self, X: Any, adapt: bool, false_discovery: float | None = None) -> list[Verdict]:
        """Give the verdicts of ``inspect``, but raise if any sample cannot be read."""
        verdicts: list[Verdict] = self.inspect(X, adapt=adapt, false_discovery=false_discovery)
        for row, verdict in enumerate(verdicts):
            if verdict.error:
                raise _unreadable_error(row, verdict)
        return verdicts


def _with_groups(samples: Samples, groups: Any) -> Samples:
    """Put each sample into the group that the caller named for it."""
    names = [None if is_empty_cell(name) else name for name in groups]
    if len(names) != len(samples):
        raise OpensetError(
            f"{counted(len(names), 'group')} for {counted(len(samples), 'sample')}; "
            "give one for each sample, with None for a sample in no group"
        )
    return samples.with_group_keys(group_keys(names))


def _unreadable_error(row: int, verdict: Verdict) -> OpensetError:
    return OpensetError(
        f"cannot read {verdict.path or f'sample {row}'}: {verdict.error} "
        "(inspect() goes on past unreadable inputs)"
    )
