"""What the two estimators share: parameters, fitting, verdicts and saving."""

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
from openset.encoders.own import name_of
from openset.estimators.backbone import own_encoder
from openset.estimators.frames import frame_of
from openset.estimators.inputs import path_in, sources_in
from openset.estimators.tables import column_names, frame_in, is_data_frame
from openset.executors.executor import Executor, LocalExecutor
from openset.modalities.registry import FileSelector
from openset.model.config import FLAGS, Config
from openset.model.file import id_of, save_model
from openset.model.model import EstimatorKind, Model, Prediction
from openset.model.notes import cautions, columns_left_out, own_backdrops, screening, shortfall
from openset.model.regions import spread_over
from openset.model.verdict import UNKNOWN, Verdict
from openset.samples.folders import find_as, find_inputs, find_unknown, with_unknown
from openset.samples.table import Label, Samples, Sources, group_keys
from openset.samples.tabular.rows import Row, TableRequest, samples_in_memory
from openset.samples.tabular.schema import ColumnChoices
from openset.scorers.own import OWN, check_detector
from openset.workflows.batch import Judging
from openset.workflows.drift import drift
from openset.workflows.fit import fit
from openset.workflows.inspection import AlreadySortedError, Inspection, Outputs
from openset.workflows.predict import predict

# The parameters that a config holds under the same names.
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
    """The default ``false_alarm`` reads as 0.05, and gives way to a preset's own rate."""

    def __call__(self) -> None:
        """Let scikit-learn's checks pass: they admit only plain or callable defaults."""


_PRESET_RATE = _PresetRate(0.05)


class Estimator(BaseEstimator):  # type: ignore[misc]
    _kind: ClassVar[EstimatorKind]
    _loaded_from: Path | None = None
    _loaded_version: Version | None = None  # of that file, when it was loaded or last saved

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
        """Each parameter is the flag of ``openset fit`` with the same name.

        Left alone, ``false_alarm`` is the preset's: 0.05, or 0.01 for the paper preset of ``fd``.
        ``settings`` holds the values of ``--set`` and ``random_state`` is ``--seed``. ``cache``
        is by default on for fitting and off for predicting. A change to ``false_alarm``,
        ``device`` or ``cache`` applies without fitting again. ``backbone`` may also be a
        ``torch.nn.Module``, or a function from a list of Pillow images to an array. ``scorer`` may
        be a detector of your own, and ``classifier`` a module or a scikit-learn classifier.
        """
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
        """Give the rows of ``openset predict``, in order. An unreadable input gets one too.

        With ``adapt`` or ``false_discovery``, each verdict depends on the rest of ``X``. The rows
        are a list of ``Verdict``, or ``as_frame`` a pandas DataFrame with the index of ``X``.
        ``review``, ``expect`` and ``log`` are the command's flags of those names.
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
        return frame_of(verdicts, X) if as_frame else verdicts

    def score_samples(self, X: Any, *, adapt: bool = False) -> Floats:
        """Give the novelty negated, so that higher is more like the known samples."""
        return -np.array([verdict.novelty for verdict in self._verdicts(X, adapt)], float)

    def drift(self, X: Any) -> dict[str, Any]:
        """Test a batch against the training set, and give the dictionary of ``drift --json``."""
        check_is_fitted(self)
        sources = self._sources(X)
        executor = self._executor(sources, bool(self.cache))
        return drift(self._model, sources, executor, self._false_alarm())

    def heatmaps(self, X: Any) -> list[Floats]:
        """Give each image's novelty at every pixel, as it is displayed, for method ``patch``."""
        return [spread_over(anomaly_map, each.size) for each, anomaly_map in self._maps(X)]

    def regions(self, X: Any, *, least_area: int = 0) -> list[list[dict[str, Any]]]:
        """List each image's defects with ``bbox``, ``area``, ``segmentation`` and ``score``."""
        return [
            [one.annotation() for one in self._model.regions(each, self._false_alarm(), least_area)]
            for each, _ in self._maps(X)
        ]

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write one file that ``load`` and the command line open, with the present rate.

        It takes ``force`` to replace a file that is not a model, or the file that this was loaded
        from if another program has changed it since.
        """
        model = self._at_present_rate()
        target = Path(path)
        in_place = target.resolve() == self._loaded_from
        turn = sole_writer(target, self._loaded_version) if in_place else locked(target)
        with forced(force), turn:
            save_model(model, target)
            if in_place:
                self._loaded_version = version_of(target)

    @property
    def model_id_(self) -> str | None:
        """The id of the file that it was loaded from, or else of the one that ``save`` would write.

        It is None for a model that cannot be saved.
        """
        return id_of(self._at_present_rate())

    @property
    def suspects_(self) -> list[dict[str, Any]]:
        """The training samples to look at again, as the rows of ``fit --suspects``."""
        check_is_fitted(self)
        return [vars(each).copy() for each in self._model.suspects]

    @property
    def expected_catch_(self) -> float | None:
        """The share of unknown kinds that it should catch, or None where that is not known.

        It is found by hiding the known classes in turn, which takes three or more. So it holds for
        unknown kinds that are as close to the classes as those are to each other.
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

    def _maps(self, X: Any) -> Iterator[tuple[Prediction, Floats]]:
        check_is_fitted(self)
        self._model.check_has_maps()
        return ((each, np.asarray(each.anomaly_map)) for each in self._readable(X))

    def _readable(self, X: Any) -> Iterator[Prediction]:
        """Predict, and raise on an unreadable input, since an array has no place for its error."""
        check_is_fitted(self)
        sources = self._sources(X)
        executor = self._executor(sources, bool(self.cache))
        for row, each in enumerate(predict(self._model, sources, executor, self._false_alarm())):
            if each.verdict.error:
                raise _unreadable(row, each.verdict)
            yield each

    def _fit(self, samples: Samples, groups: Any, unknown: Any) -> None:
        if groups is not None:
            # NaN, which pandas gives for an empty cell, is the one value unequal to itself.
            groups = [name if name == name else None for name in groups]
            if len(groups) != len(samples):
                raise OpensetError(
                    f"{counted(len(groups), 'group')} for {counted(len(samples), 'sample')}; "
                    "give one a sample, with None for a sample in no group"
                )
            samples = samples.in_groups(group_keys(groups))
        if unknown is not None:
            alike = self._new_selector().like(samples)
            samples = with_unknown(samples, self._unknown(unknown, alike))
        seed, encoder = self.random_state, None
        own = self.backbone is not None and path_in(self.backbone) is None
        given = {name: getattr(self, name) for name in PARAMETERS if not own or name != "backbone"}
        for name in ("drop_columns", "keep_columns"):
            given[name] = list(column_names(given[name])) or None
        if self.classifier is not None:
            given["classifier"] = path_in(self.classifier) or name_of(self.classifier)
        if not isinstance(self.scorer, str | None):
            check_detector(self.scorer)
            given |= {"scorer": OWN, "own_scorer": copy.deepcopy(self.scorer)}
        config = Config(
            **given,
            false_alarm=self._asked_false_alarm(),
            seed=int(
                seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
            ),
            settings=self.settings or {},
        )
        cache = self.cache is None or self.cache
        if own:
            encoder, config = own_encoder(self.backbone, samples, config)
        executor = LocalExecutor() if samples.outputs else self._executor((), cache)
        model = fit(samples, config, executor, encoder, self.classifier)
        self._announce(model)
        if message := columns_left_out(model, only_guessed=True):
            warn(message)
        model.encoder.log = None  # it holds earlier encoders and the reference set
        self._adopt(replace(model, estimator=self._kind))

    def _announce(self, model: Model) -> None:
        for name, why in model.examples.left_out.unreadable.items():
            warn(f"left out {name}: {why}")
        if model.config.tune and model.encoder.log and not model.encoder.is_trained:
            warn(" ".join(model.encoder.log.notes))
        messages = [shortfall(model, model.false_alarm()), *screening(model), own_backdrops(model)]
        for message in filter(None, messages):
            warn(message)

    def _at_present_rate(self) -> Model:
        check_is_fitted(self)
        if self._false_alarm() == self._model.config.false_alarm:
            return self._model
        config = replace(self._model.config, false_alarm=self._false_alarm())
        return replace(self._model, config=config)

    def _unlabelled(self, X: Any, selector: FileSelector | None = None) -> Samples:
        if (path := path_in(X)) is not None:
            return find_as(UNKNOWN, [path], selector or self._model.selector())
        samples = self._in_memory(X, selector)
        return replace(samples, classes=[], labels=0 * samples.labels)

    def _unknown(self, X: Any, selector: FileSelector | None = None) -> Samples:
        if (path := path_in(X)) is not None:
            return find_unknown([path], selector or self._model.selector())
        return self._unlabelled(X, selector).as_unknown()

    def _adopt(self, model: Model) -> None:
        self._model = model
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if model.schema:
            self.n_features_in_ = model.schema.width
            if model.schema.names:
                self.feature_names_in_ = np.array(model.schema.names, dtype=object)

    def _asked_false_alarm(self) -> float | None:
        asked = self.false_alarm
        return None if isinstance(asked, _PresetRate) else checked_false_alarm(asked)

    def _false_alarm(self) -> float:
        return self._model.false_alarm(self._asked_false_alarm())

    def _new_selector(self) -> FileSelector:
        """Give the selector of the samples to fit on, which may be of any kind."""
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
        """Make a sample of each item or row of ``X``, for the fitted model or for a ``selector``.

        With ``labelled``, the classes are to come from one of a table's own columns.
        """
        model = None if selector else self._model
        selector = selector or self._model.selector()
        # A column of paths makes a list of files, unless the user has said that this is a table.
        said_so = selector.schema or (selector.takes_tables and selector.choices.drop)
        sources = None if said_so and is_data_frame(X) else sources_in(X, model)
        if sources is not None:
            return Samples.of(sources)
        frame = frame_in(X)
        schema = selector.schema
        if schema and not frame.named and not schema.takes_width(width := frame.width):
            raise OpensetError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{len(schema.used)} features as input"
            )
        request = TableRequest(schema=schema, choices=selector.choices, needs_labels=labelled)
        return samples_in_memory(frame, request)

    def _executor(self, sources: Sources, cache: bool) -> Executor:
        ready = isinstance(sources, np.ndarray) or any(isinstance(s, Row) for s in sources[:1])
        return LocalExecutor() if ready else LocalExecutor.on(self.device, cache=cache)

    def _verdicts(self, X: Any, adapt: bool, false_discovery: float | None = None) -> list[Verdict]:
        rows: list[Verdict] = self.inspect(X, adapt=adapt, false_discovery=false_discovery)
        for row, verdict in enumerate(rows):
            if verdict.error:
                raise _unreadable(row, verdict)
        return rows


def _unreadable(row: int, verdict: Verdict) -> OpensetError:
    return OpensetError(
        f"cannot read {verdict.path or f'sample {row}'}: {verdict.error} "
        "(inspect() goes on past unreadable inputs)"
    )
