"""What a model is and what to expect of it, as plain values: ``openset info --json``."""

from typing import Any

import numpy as np

from openset.base.errors import counted, listed
from openset.calibration.by_class import not_held
from openset.calibration.roles import LEAST_FOR_EACH_HELD_OUT, most_examples
from openset.conformal.calibration import samples_needed
from openset.model.model import Model
from openset.samples.table import Role


def summarise(model: Model) -> dict[str, Any]:
    config, calibration, modality = model.config, model.calibration, model.modality
    false_alarm, classes = model.false_alarm(), model.classes
    flagged, held_out = calibration.flagged_by_class(false_alarm, len(classes))
    examples = np.bincount(model.examples.labels)
    return {
        "method": config.method,
        "preset": config.preset,
        "scorer": config.chosen_scorer,
        "inputs": None if modality.ready else modality.name,
        "backbone": model.encoder.trunk.spec.name if model.encoder.trunk else None,
        "licence": _licence(model),
        "preprocessing": None if modality.ready else modality.model_dump() or None,
        "features": model.width,
        "settings": config.resolved,
        "seed": config.seed,
        "classes": classes,
        "examples": int(examples.sum()),
        "set_aside": list(model.samples.having(Role.SET_ASIDE).ids),
        "unknown_examples": len(model.unknown),
        "thumbnails": bool(model.examples.thumbnails),
        "false_alarm": false_alarm,
        "calibration": {
            "kind": calibration.kind,
            "samples": len(calibration.scores),
            "expected_rate": calibration.expected_rate(false_alarm),
            "rate_range": calibration.rate_range(false_alarm),
            "samples_missing": calibration.missing(false_alarm),
        },
        "clusters": model.origins,
        "by_class": {
            name: {"examples": int(count), "calibration_samples": int(held), "flagged": int(hits)}
            for name, count, held, hits in zip(classes, examples, held_out, flagged, strict=True)
        },
    }


def _licence(model: Model) -> str | None:
    """Name the terms of the backbone's weights, which a model file and an export both hold."""
    if not (trunk := model.encoder.trunk):
        return None
    specs = filter(None, (trunk.spec, trunk.spec.partner))
    return " and ".join(dict.fromkeys(spec.licence or "not recorded" for spec in specs))


def percent(share: float) -> str:
    rounded = float(f"{100 * share:.{3 if share >= 0.1 else 2}g}")
    return f"{np.format_float_positional(rounded, trim='-')}%"


def screening(model: Model) -> list[str]:
    """Say what a fit did about near-copies, strays and small classes, and what follows from it."""
    return [*filter(None, [near_copies(model), set_aside(model), not_held_in(model)])]


def cautions(model: Model, false_alarm: float) -> list[str]:
    """Say why this rate may not hold, where it need not be the one that was chosen at fit."""
    messages, own = [shortfall(model, false_alarm)], model.false_alarm()
    if 0 < false_alarm < min(own, _share_set_aside(model)):
        messages.append(set_aside(model))
    if false_alarm not in (0, own) and model.config.resolved.get("per_class"):
        messages.append(
            f"the rate within each class was set for {percent(own)}, and at another rate only the "
            "overall one holds; fit again with the rate that you need"
        )
    return [*filter(None, messages)]


def near_copies(model: Model) -> str | None:
    if not (left_out := model.samples.left_out).near_copies:
        return None
    return (
        f"{left_out.near_copies:,} {model.modality.noun}s are near-copies of one another; all are "
        f"learned, but they count as {left_out.originals:,} in setting the threshold"
    )


def set_aside(model: Model) -> str | None:
    if not len(strays := model.samples.having(Role.SET_ASIDE)):
        return None
    return (
        f"set aside {counted(len(strays), model.modality.noun)} as out of place "
        f"({listed(sorted(strays.ids), 2)}); if such {model.modality.noun}s do belong, expect up "
        f"to {percent(_share_set_aside(model))} more false alarms, or fit with --keep-suspects"
    )


def not_held_in(model: Model) -> str | None:
    """Name the classes in which ``per_class`` could not hold the rate."""
    if not (model.config.resolved.get("per_class") and (false_alarm := model.false_alarm())):
        return None
    few, mistaken = not_held(model.calibration, false_alarm, len(model.classes))
    causes = {
        f"with under {samples_needed(false_alarm):,} samples to set it by": few,
        "too often taken for another class": mistaken,
    }
    parts = [
        f"{listed(model.classes[label] for label in labels)} ({why})"
        for why, labels in causes.items()
        if len(labels)
    ]
    return f"the rate is not held within {' or '.join(parts)}; add examples" if parts else None


def _share_set_aside(model: Model) -> float:
    return float(1 - model.examples.counts.sum() / model.known.counts.sum())


def shortfall(model: Model, false_alarm: float) -> str | None:
    """Advise a user who asks for a lower rate than the calibration can give."""
    calibration, examples, needed = model.calibration, model.examples, samples_needed(false_alarm)
    if false_alarm and len(examples) == 1:
        return (
            "one image cannot set a threshold, and most others will be flagged; rank by novelty, "
            f"or give {max(2, needed):,} images for {percent(false_alarm)}"
        )
    if not (missing := calibration.missing(false_alarm)):
        return None
    must_hold_out = (
        model.encoder.tail
        or model.config.resolved.get("calibration") == "held-out"
        or max(needed, int(examples.counts.sum())) > most_examples(examples)
    )
    each = LEAST_FOR_EACH_HELD_OUT if must_hold_out and calibration.kind != "uncalibrated" else 1
    more = max(0, each * needed - int(examples.counts.sum()))
    # A fit holds out what its own rate needs. Past that, only groups can have left it short.
    again = false_alarm < model.false_alarm() and calibration.kind == "held-out"
    remedies = ["a new fit at that rate"] * again
    if more or not again:
        remedies.insert(0, counted(more or missing, "more training sample"))
    return (
        f"with {counted(len(calibration.scores), 'calibration sample')} the lowest false-alarm "
        f"rate is {percent(calibration.expected_rate(false_alarm))}, not the "
        f"{percent(false_alarm)} asked for; that takes {' and '.join(remedies)}"
    )
