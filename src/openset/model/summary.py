"""Describing a model by plain values, as ``openset info --json`` prints them."""

from typing import Any

import numpy as np

from openset.model.model import Model
from openset.samples.table import Role


def summarise(model: Model) -> dict[str, Any]:
    """Describe what a model is, and what to expect of it.

    Parameters
    ----------
    model : Model
        A fitted model.

    Returns
    -------
    dict
        Its method, inputs, settings, classes, calibration and outlook, as values that JSON can
        hold. Users' programs read the keys. A part that the model lacks is None.
    """
    config = model.config
    calibration = model.calibration
    modality = model.modality
    false_alarm = model.false_alarm()
    classes = model.classes
    held_out = np.bincount(calibration.labels, minlength=len(classes))
    flagged = np.bincount(
        calibration.labels[calibration.flagged(false_alarm, len(classes))], minlength=len(classes)
    )
    examples = np.bincount(model.examples.labels)
    return {
        "id": model.file_id,
        "method": config.method,
        "preset": config.preset,
        "scorer": config.chosen_scorer,
        "inputs": None if modality.ready else modality.name,
        "backbone": model.encoder.trunk.spec.name if model.encoder.trunk else None,
        "classifier": _describe_classifier(model),
        "licence": _licence(model),
        "preprocessing": None if modality.ready else modality.model_dump() or None,
        "features": model.width,
        "columns": _describe_columns(model),
        "settings": config.resolved,
        "seed": config.seed,
        "classes": classes,
        "examples": int(examples.sum()),
        "set_aside": list(model.samples.rows_with_roles(Role.SET_ASIDE).ids),
        "unknown_examples": len(model.unknown),
        "thumbnails": bool(model.examples.thumbnails),
        "false_alarm": false_alarm,
        "calibration": {
            "kind": calibration.kind,
            "samples": len(calibration.scores),
            "expected_rate": calibration.expected_rate(false_alarm),
            "rate_range": calibration.rate_range(false_alarm),
            "samples_missing": calibration.count_missing_samples(false_alarm),
        },
        "expected_catch": model.expected_catch(),
        "confused": [
            {"classes": [classes[label] for label in pair.labels], "share": pair.share}
            for pair in model.outlook.confusions()
        ],
        "own_backdrops": [classes[label] for label in model.outlook.own_backdrops],
        "tuned_share": model.encoder.tuned_share,
        "clusters": model.origins,
        "by_class": {
            name: {"examples": int(count), "calibration_samples": int(held), "flagged": int(hits)}
            for name, count, held, hits in zip(classes, examples, held_out, flagged, strict=True)
        },
    }


def _describe_classifier(model: Model) -> dict[str, Any] | None:
    """Describe a guarded classifier, with its accuracy on the first fit's calibration samples."""
    if not model.classifier:
        return None
    truth, answers = model.outlook.answers.T
    accuracy = float((truth == answers).sum() / max(len(truth), 1))
    return {**model.classifier.spec.model_dump(mode="json"), "accuracy": accuracy}


def _describe_columns(model: Model) -> dict[str, Any] | None:
    """List a table's columns: those that are used, their categories, and why others are not."""
    schema = model.schema
    if not schema:
        return None
    return {
        "used": schema.used if schema.names or schema.left_out or schema.categories else None,
        "categories": {name: list(values) for name, values in schema.categories.items()},
        "left_out": {name: str(why) for name, why in schema.left_out.items()},
    }


def _licence(model: Model) -> str | None:
    """Name the terms of the backbone's weights, which a model file and an export both hold."""
    trunk = model.encoder.trunk
    if not trunk:
        return None
    # A partner is a second backbone that runs beside the first.
    specs = filter(None, (trunk.spec, trunk.spec.partner))
    return " and ".join(dict.fromkeys(spec.licence or "not recorded" for spec in specs))


def percent(share: float) -> str:
    """Write a share as a percentage, for a message.

    Parameters
    ----------
    share : float
        A share, where 1 is the whole.

    Returns
    -------
    str
        The percentage to three significant digits, or to two if it is under 10%.

    Examples
    --------
    >>> percent(0.05), percent(1 / 6), percent(0.00123)
    ('5%', '16.7%', '0.12%')
    """
    digits = 3 if share >= 0.1 else 2
    rounded = float(f"{100 * share:.{digits}g}")
    return f"{np.format_float_positional(rounded, trim='-')}%"
