"""From a model file to an estimator."""

import os
from pathlib import Path

from openset.estimators.classifier import OpenSetClassifier
from openset.estimators.detector import OneClassDetector
from openset.model.file import load_model


def load(path: str | os.PathLike[str]) -> OpenSetClassifier | OneClassDetector:
    """The fitted estimator that was saved; for a model from the command line, the classifier."""
    model = load_model(Path(path))
    description, spec = model.description, model.encoder.network.spec if model.encoder else None
    kind = OneClassDetector if description.estimator == "detector" else OpenSetClassifier
    estimator = kind(
        description.false_alarm,
        method=description.method,
        scorer=description.scorer,
        backbone=spec.name if spec else None,
        size=spec.size if spec else None,
        clusters=len(description.clusters) if description.clusters else None,
        settings=dict(description.settings),
        random_state=description.seed,
        thumbnails=bool(model.thumbnails) or not spec,
    )
    estimator._adopt(model)
    return estimator
