"""What the two estimators share: parameters, fitting, verdicts and saving."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from openset.base.arrays import Floats
from openset.base.errors import OpensetError, counted, warn
from openset.data.images import read_image
from openset.encoding.encoder import Runtime
from openset.estimators.inputs import sources_in
from openset.methods.fitting import fit_model
from openset.methods.recipe import FLAGS, Recipe, with_flags
from openset.model.description import EstimatorKind
from openset.model.file import save_model
from openset.model.heat import patch_preprocessing, spread_over
from openset.model.model import Model, Samples
from openset.model.summary import shortfall
from openset.model.verdict import Label, Verdict
from openset.scoring.calibration import checked_rate


class Estimator(BaseEstimator):  # type: ignore[misc]
    _kind: ClassVar[EstimatorKind]

    def __init__(
        self,
        false_alarm: float = 0.05,
        *,
        method: str = "auto",
        preset: str = "default",
        scorer: str | None = None,
        backbone: str | os.PathLike[str] | None = None,
        size: int | None = None,
        clusters: int | str | None = None,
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

        ``settings`` holds the values of ``--set`` and ``random_state`` is ``--seed``. ``cache``
        is by default on for fitting and off for predicting. A change to ``false_alarm``,
        ``device`` or ``cache`` applies without fitting again.
        """
        self.false_alarm = false_alarm
        self.method = method
        self.preset = preset
        self.scorer = scorer
        self.backbone = backbone
        self.size = size
        self.clusters = clusters
        self.reference = reference
        self.pretext = pretext
        self.loss = loss
        self.steps = steps
        self.settings = settings
        self.random_state = random_state
        self.thumbnails = thumbnails
        self.device = device
        self.cache = cache

    def inspect(self, X: Any) -> list[Verdict]:
        """The rows of ``openset predict``, in the order given. An unreadable input gets one too."""
        check_is_fitted(self)
        model, samples = self._model, self._samples(X, reset=False)
        if self.false_alarm != model.description.false_alarm and (
            message := shortfall(model, model.rate(self.false_alarm))
        ):
            warn(message)
        runtime = self._runtime(samples, cache=bool(self.cache))
        return list(model.predict(samples, runtime, self.false_alarm))

    def heatmaps(self, X: Any) -> list[Floats]:
        """For method ``patch``: each image's novelty at every pixel, as it is displayed."""
        check_is_fitted(self)
        model, samples, maps = self._model, self._samples(X, reset=False), []
        intensity = patch_preprocessing(model).intensity
        encoded = model.encode(samples, self._runtime(samples, cache=False))
        for row, (verdict, *_, distances) in enumerate(model.judge(encoded, samples)):
            if distances is None:
                raise _unreadable(row, verdict)
            maps.append(spread_over(distances, read_image(samples[row], intensity).size))
        return maps

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that ``load`` and the command line open, with the present rate."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        changes = {
            "estimator": self._kind,
            "false_alarm": self._model.rate(self.false_alarm),
            "feature_names": None if names is None else names.tolist(),
        }
        description = self._model.description.model_copy(update=changes)
        save_model(replace(self._model, description=description), Path(path))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _fit(self, samples: Samples, labels: Sequence[Label], groups: Any) -> None:
        if groups is not None:
            # NaN, which pandas gives for an empty cell, is the one value unequal to itself.
            groups = [name if name == name else None for name in groups]
            if len(groups) != len(samples):
                raise OpensetError(
                    f"{counted(len(groups), 'group')} for {counted(len(samples), 'sample')}; "
                    "give one a sample, with None for a sample in no group"
                )
        seed = self.random_state
        recipe = Recipe(
            method=self.method,
            preset=self.preset,
            scorer=self.scorer,
            backbone=None if self.backbone is None else os.fspath(self.backbone),
            size=self.size,
            clusters=self.clusters,
            false_alarm=checked_rate(self.false_alarm),
            seed=int(
                seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
            ),
            settings=with_flags(self.settings or {}, **{f: getattr(self, f) for f in FLAGS}),
            thumbnails=self.thumbnails,
        )
        runtime = self._runtime(samples, cache=self.cache is None or self.cache)
        fitted = fit_model(samples, labels, recipe, runtime, groups)
        for name, why in fitted.prepared.read.unreadable.items():
            warn(f"left out {name}: {why}")
        if message := shortfall(fitted.model, self.false_alarm):
            warn(message)
        self._adopt(fitted.model)

    def _adopt(self, model: Model) -> None:
        self._model = model
        if model.encoder:
            for name in ("n_features_in_", "feature_names_in_"):
                if hasattr(self, name):
                    delattr(self, name)
        else:
            self.n_features_in_ = model.width
            if names := model.description.feature_names:
                self.feature_names_in_ = np.array(names, dtype=object)

    def _samples(self, X: Any, *, reset: bool) -> Samples:
        if (sources := sources_in(X, None if reset else self._model.kind)) is not None:
            return sources
        features: Samples = validate_data(self, X, reset=reset, dtype=[np.float64, np.float32])
        return features

    def _runtime(self, samples: Samples, *, cache: bool) -> Runtime:
        return (
            Runtime() if isinstance(samples, np.ndarray) else Runtime.of(self.device, cache=cache)
        )

    def _verdicts(self, X: Any) -> list[Verdict]:
        """For the methods whose array of answers has no place for an error."""
        verdicts = self.inspect(X)
        for row, verdict in enumerate(verdicts):
            if verdict.error:
                raise _unreadable(row, verdict)
        return verdicts


def _unreadable(row: int, verdict: Verdict) -> OpensetError:
    return OpensetError(
        f"cannot read {verdict.path or f'sample {row}'}: {verdict.error} "
        "(inspect() goes on past unreadable inputs)"
    )
