"""Setting the threshold anew on fresh samples, with the scorer as it is."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from openset.base.arrays import Floats, Mask
from openset.base.errors import OpensetError, counted, listed, warn
from openset.conformal.calibration import checked_false_alarm, samples_needed
from openset.conformal.misses import OperatingPoint, rate_for_misses, trade_off
from openset.conformal.strategies import Scored, calibration_of, one_of_each
from openset.executors.executor import Executor
from openset.model.model import Model
from openset.model.notes import threshold_move
from openset.model.summary import percent
from openset.samples.names import warn_of_near_misses
from openset.samples.table import Role, Samples
from openset.scorers.scorer import Scores
from openset.screening.copies import copies_among, merge_copies
from openset.screening.near_copies import group_near_copies
from openset.workflows.evaluate import truth_of
from openset.workflows.fit_steps import kept
from openset.workflows.update import encoded_for

_ANY = ""  # the label for known samples whose class is not given


@dataclass(frozen=True)
class Recalibrated:
    model: Model
    known: int
    unknown: int
    before: float  # the share of the fresh known samples that the old threshold flagged
    trade_off: list[OperatingPoint]
    unreadable: Mapping[str, str]


def calibrate(
    model: Model,
    samples: Samples,
    executor: Executor,
    miss_rate: float | None = None,
    false_alarm: float | None = None,
) -> Recalibrated:
    """Calibrate on the known samples, if there are any, and measure the misses on the others."""
    if miss_rate is not None and not checked_false_alarm(miss_rate, "miss rate"):
        raise OpensetError("no number of samples can show a miss rate of 0; allow a few misses")
    if miss_rate and false_alarm is not None:
        raise OpensetError("--miss-rate and --false-alarm each set the threshold; give one")
    rate, before = model.false_alarm(false_alarm), np.zeros(0, bool)
    unknown: Floats = np.zeros(0)
    if not (miss_rate or len(samples.classes) > 1 or _is_known(model, samples).any()):
        samples = replace(samples, classes=[_ANY])
    _check_has(model, samples, miss_rate)
    samples = _fresh(model, encoded_for(model, samples, executor, thumbnails=True))
    known = _is_known(model, samples)
    if known.any():
        scores = model.scores_of(samples[known])
        before = model.flagged(scores)
    calibrated = _pooled(model) if miss_rate else model
    if known.any():
        calibrated = _calibrated_on(calibrated, samples[known], scores, rate)
        if message := threshold_move(model, calibrated):
            warn(message)
    model = calibrated
    if not known.all():
        others = samples[~known]
        unknown = model.scores_of(others[one_of_each(others)]).novelty
    if miss_rate:
        rate = model.false_alarm(rate_for_misses(model.calibration, unknown, miss_rate))
    return Recalibrated(
        replace(model, config=replace(model.config, false_alarm=rate)),
        len(before),
        int((~known).sum()),
        float(before.sum() / max(1, len(before))),
        trade_off(model.calibration, unknown, rate) if len(unknown) else [],
        samples.left_out.unreadable,
    )


def _is_known(model: Model, samples: Samples) -> Mask:
    return samples.among([_ANY, *model.classes]) | (truth_of(model, samples) >= 0)


def _check_has(model: Model, samples: Samples, miss_rate: float | None) -> None:
    warn_of_near_misses(samples.classes, model.classes)
    known = _is_known(model, samples)
    if miss_rate and known.all():
        raise OpensetError("a miss rate is measured on unknowns; add a folder that is no class")
    if not known.any() and len(samples.classes) > 1:
        raise OpensetError(
            f"none of {listed(samples.classes)} is a class of the model; name the known samples "
            f"as {listed(model.classes)}, or give one folder of files alone"
        )


def _fresh(model: Model, samples: Samples) -> Samples:
    """Leave out what the model has learned, and group the rest as a fit does."""
    learned = model.samples.having(Role.TRAIN, Role.CORRECTION, Role.SET_ASIDE, Role.UNKNOWN)
    in_learned_group = np.isin(samples.group_keys, learned.group_keys) & (samples.group_keys != 0)
    seen = copies_among(samples, learned) | in_learned_group | model.samples.encoder_saw(samples)
    if seen.all():
        raise OpensetError(
            "the model was trained on all of these, or on their groups; give fresh samples"
        )
    if seen.any():
        count = counted(int(seen.sum()), model.modality.noun)
        warn(f"left out {count} that it was trained on, or whose group it was trained on")
    samples = merge_copies(samples[~seen].with_classes(), repeats=model.modality.repeats)
    if model.config.resolved.get("near_copies", True):
        return group_near_copies(samples, model.modality, model.config.seed)
    return samples


def _pooled(model: Model) -> Model:
    """Turn off the thresholds within each class, now and at any later fit."""
    config = model.config
    if not config.resolved.get("per_class"):
        return model
    if len(model.classes) > 1:
        warn("a miss rate is one for all classes, so false alarms are no longer held within each")
    config = replace(
        config,
        per_class=False,
        settings={**config.settings, "per_class": False},
        resolved={**config.resolved, "per_class": False},
    )
    return replace(model, config=config, calibration=replace(model.calibration, closest=None))


def _calibrated_on(model: Model, fresh: Samples, scores: Scores, rate: float) -> Model:
    """Make these the rows that calibrate. Those that did so before are learned at the next fit."""
    named = fresh.with_classes(model.classes).labels
    old = model.samples[~copies_among(model.samples, fresh)]
    old = replace(
        old, roles=np.where(old.roles == Role.CALIBRATION, Role.TRAIN, old.roles).astype(np.int8)
    )
    fresh = replace(
        fresh,
        classes=model.classes,
        labels=np.where(named >= 0, named, scores.closest),
        roles=np.full_like(fresh.roles, Role.CALIBRATION),
        vouched=np.ones_like(fresh.vouched),
    )
    samples = old.joined(fresh).with_classes(model.classes)
    fresh = replace(fresh, groups=samples.groups[len(old) :])
    everything = np.ones(len(fresh), bool)
    scored = Scored(
        model.scorer, fresh.labels, everything, scores.novelty, scores.closest, scores.rivalry
    )
    per_class = bool(model.config.resolved.get("per_class"))
    calibration = calibration_of(fresh, scored, "held-out", per_class=per_class)
    if calibration.missing(rate):
        raise OpensetError(
            f"a false-alarm rate of {percent(rate)} takes {samples_needed(rate):,} different known "
            f"samples, and there are {len(calibration.scores):,}; give more, or a higher "
            "--false-alarm"
        )
    config = replace(model.config, recalibrated=True)
    samples = kept(replace(samples, left_out=fresh.left_out), config, model.scorer)
    return replace(model, config=config, calibration=calibration, samples=samples)
