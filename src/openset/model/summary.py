"""What a model is and what to expect of it, as plain values: ``openset info --json``."""

from typing import Any

import numpy as np

from openset.model.model import Model


def summarise(model: Model) -> dict[str, Any]:
    description, calibration, encoder = model.description, model.calibration, model.encoder
    rate, classes = description.false_alarm, description.classes
    flagged, held_out = calibration.flagged_by_class(rate, len(classes))
    examples = np.bincount(model.examples.labels)
    return {
        "method": description.method,
        "scorer": description.scorer,
        "backbone": encoder.network.spec.name if encoder else None,
        "preprocessing": encoder.preprocessing.model_dump() if encoder else None,
        "features": model.width,
        "settings": description.settings,
        "seed": description.seed,
        "classes": classes,
        "examples": int(examples.sum()),
        "thumbnails": bool(model.thumbnails),
        "false_alarm": rate,
        "calibration": {
            "kind": description.calibration,
            "samples": len(calibration.scores),
            "expected_rate": calibration.expected_rate(rate),
            "rate_range": calibration.rate_range(rate),
            "samples_missing": calibration.missing(rate),
        },
        "by_class": {
            name: {"examples": int(count), "calibration_samples": int(held), "flagged": int(hits)}
            for name, count, held, hits in zip(classes, examples, held_out, flagged, strict=True)
        },
    }
