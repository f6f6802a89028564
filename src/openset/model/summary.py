"""What a model is and what to expect of it, as plain values: ``openset info --json``."""

import sys
from bisect import bisect_left
from typing import Any

import numpy as np

from openset.base.errors import counted
from openset.model.model import Model
from openset.scoring.folds import held_out_count


def summarise(model: Model) -> dict[str, Any]:
    description, calibration, encoder = model.description, model.calibration, model.encoder
    rate, classes = description.false_alarm, description.classes
    flagged, held_out = calibration.flagged_by_class(rate, len(classes))
    examples = np.bincount(model.examples.labels)
    return {
        "method": description.method,
        "preset": description.preset,
        "scorer": description.scorer,
        "inputs": model.kind,
        "backbone": encoder.backbone if encoder else None,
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
        "clusters": description.clusters,
        "by_class": {
            name: {"examples": int(count), "calibration_samples": int(held), "flagged": int(hits)}
            for name, count, held, hits in zip(classes, examples, held_out, flagged, strict=True)
        },
    }


def percent(share: float) -> str:
    return f"{100 * share:.{3 if share >= 0.1 else 2}g}%"


def shortfall(model: Model, rate: float) -> str | None:
    """What to tell a user who asks for a lower rate than the calibration can give."""
    calibration = model.calibration
    missing = calibration.missing(rate)
    if rate and len(model.example_names) == 1:
        return (
            "one image cannot set a threshold, and most others will be flagged; rank by novelty, "
            f"or give {max(2, 1 + missing):,} images for {percent(rate)}"
        )
    if not missing:
        return None
    # A held-out split calibrates on only a share of the samples that are added.
    held_out, more = model.examples.held_out, missing
    if held_out.any():
        rows = len(held_out)
        wanted = min(held_out_count(rows) + missing, held_out_count(sys.maxsize))
        more = bisect_left(range(rows, sys.maxsize), wanted, key=held_out_count) or missing
    return (
        f"with {counted(len(calibration.scores), 'calibration sample')} the lowest false-alarm "
        f"rate is {percent(calibration.expected_rate(rate))}, not the {percent(rate)} asked for; "
        f"that takes {counted(more, 'more training sample')}"
    )
