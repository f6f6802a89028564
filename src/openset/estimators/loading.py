"""Opening a model file as a fitted estimator."""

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
from openset.model.file.reading import load_model


def load(path: str | os.PathLike[str]) -> OpenSetClassifier | OneClassDetector:
    """Open a saved model as a fitted estimator.

    The estimator has the parameters that the model was fitted with, so it can be fitted again or
    cloned. A model file holds no code, and opening one runs none.

    Parameters
    ----------
    path : str or path
        A file that an estimator's ``save``, the command ``openset fit`` or the app wrote.

    Returns
    -------
    OpenSetClassifier or OneClassDetector
        A detector if a detector saved the file, and otherwise a classifier.

    Raises
    ------
    OpensetError
        If the file is missing, is damaged, or is not a model that this version can read.

    Examples
    --------
    >>> import numpy as np
    >>> from openset import OneClassDetector, load
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> OneClassDetector(false_alarm=0.1).fit(X).save("pump.openset")
    >>> detector = load("pump.openset")
    >>> detector.false_alarm
    0.1
    >>> detector.predict([[0, 0], [9, 9]]).tolist()
    [1, -1]
    """
    # The version is taken first, so that ``save`` notices even a change made during the load.
    version = version_of(Path(path))
    model = load_model(Path(path))
    config = model.config
    kind = OneClassDetector if model.estimator == "detector" else OpenSetClassifier
    estimator = kind(
        config.false_alarm or 0.0,
        **{name: getattr(config, name) for name in PARAMETERS},
        settings=_settings_to_reproduce(config, len(model.classes)) or None,
        random_state=config.seed,
    )
    estimator._adopt(model)
    estimator._loaded_from = Path(path).resolve()
    estimator._loaded_version = version
    return estimator


def _settings_to_reproduce(config: Config, class_count: int) -> dict[str, object]:
    """List the settings with which a new fit would be like the one that made the model.

    They are the user's own, and any stored setting that differs from this version's default.
    """
    try:
        usual = resolve(replace(config, resolved={}), class_count).resolved
    except OpensetError:  # a model of a method that this version lacks can still predict
        return {**config.settings}
    unusual = {
        name: value for name, value in config.resolved.items() if value != usual.get(name, value)
    }
    return {**unusual, **config.settings}
