"""From a model file to an estimator."""

import os
from pathlib import Path

from openset.estimators.classifier import OpenSetClassifier
from openset.estimators.detector import OneClassDetector
from openset.model.file import load_model


def load(path: str | os.PathLike[str]) -> OpenSetClassifier | OneClassDetector:
    """The fitted estimator that was saved; for a model from the command line, the classifier."""
    model = load_model(Path(path))
    description, encoder = model.description, model.encoder
    kind = OneClassDetector if description.estimator == "detector" else OpenSetClassifier
    estimator = kind(
        description.false_alarm,
        method=description.method,
        preset=description.preset,
        scorer=description.scorer,
        backbone=encoder.backbone if encoder else None,
        size=getattr(encoder.preprocessing, "size", None) if encoder else None,
        clusters=len(description.clusters) if description.clusters else None,
        settings=dict(description.settings),
        random_state=description.seed,
        thumbnails=bool(model.thumbnails) or not encoder,
    )
    estimator._adopt(model)
    return estimator
