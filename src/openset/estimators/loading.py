"""From a model file to an estimator."""

import os
from dataclasses import replace
from pathlib import Path

from openset.base.errors import OpensetError
from openset.base.turns import version_of
from openset.estimators.base import PARAMETERS
from openset.estimators.classifier import OpenSetClassifier
from openset.estimators.detector import OneClassDetector
from openset.methods.registry import resolve
from openset.model.config import Config
from openset.model.file import load_model


def load(path: str | os.PathLike[str]) -> OpenSetClassifier | OneClassDetector:
    """Open a model file as the fitted estimator that was saved, with the parameters it was given.

    A model from the command line opens as the classifier.
    """
    version = version_of(Path(path))
    config = (model := load_model(Path(path))).config
    kind = OneClassDetector if model.estimator == "detector" else OpenSetClassifier
    estimator = kind(
        config.false_alarm or 0.0,
        **{name: getattr(config, name) for name in PARAMETERS},
        settings=_settings(config, len(model.classes)) or None,
        random_state=config.seed,
    )
    estimator._adopt(model)
    estimator._loaded_from = Path(path).resolve()
    estimator._loaded_version = version
    return estimator


def _settings(config: Config, classes: int) -> dict[str, object]:
    """Add to the user's settings any others that a fit today would not choose by itself."""
    try:
        usual = resolve(replace(config, resolved={}), classes).resolved
    except OpensetError:  # a model of a method that this version lacks can still predict
        return {**config.settings}
    unusual = {k: v for k, v in config.resolved.items() if v != usual.get(k, v)}
    return {**unusual, **config.settings}
