"""Setting a model's threshold again on fresh samples, without changing its scorer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from openset.base.arrays import Floats, Mask
from openset.base.errors import OpensetError, counted, listed, warn
from openset.conformal.calibration import checked_false_alarm, samples_needed
from openset.conformal.misses import OperatingPoint, rate_for_misses, trade_off
from openset.conformal.strategies import Scored, calibration_of, rows_counted_once
from openset.executors.executor import Executor
from openset.model.model import Model
from openset.model.notes import threshold_move
from openset.model.summary import percent
from openset.samples.names import warn_of_near_misses
from openset.samples.table import NO_LABEL, Role, Samples
from openset.scorers.scorer import Scores
from openset.screening.copies import copies_among, merge_copies
from openset.screening.near_copies import group_near_copies, near_copies_among
from openset.workflows.known_folders import true_folder_numbers
from openset.workflows.new_samples import encode_new_samples
from openset.workflows.scorer_steps import trim_for_storage


@dataclass(frozen=True)
class Recalibrated:
    """A recalibrated model, and what was measured on the fresh samples.

    Attributes
    ----------
    model : Model
        The model with its new calibration and false-alarm rate.
    known : int
        The number of fresh known samples.
    unknown : int
        The number of fresh samples of no known class.
    before : float
        The share of the fresh known samples that the old threshold flagged, or 0 if there are none.
    trade_off : list of OperatingPoint
        The share of unknown samples missed at the usual false-alarm rates and at the chosen one. It
        is empty without unknown samples.
    unreadable : mapping of str to str
        Why each unreadable sample could not be read, by its path.
    """

    model: Model
    known: int
    unknown: int
    before: float
    trade_off: list[OperatingPoint]
    unreadable: Mapping[str, str]


def calibrate(
    model: Model,
    samples: Samples,
    executor: Executor,
    miss_rate: float | None = None,
    false_alarm: float | None = None,
) -> Recalibrated:
    """Set the threshold on fresh known samples, and measure the misses on any unknown ones.

    Samples that the model was trained on are left out, with their near-copies and the other members
    of their groups. Without any known samples, the model keeps its calibration scores.

    Parameters
    ----------
    model : Model
        The model to start from. It is not changed.
    samples : Samples
        The fresh samples. Those whose label is none of the model's classes count as unknown. But if
        all have that one label and no miss rate is given, they count as known.
    executor : Executor
        Says where the encoding runs: on which device, and with which feature cache.
    miss_rate : float, optional
        The largest share of unknown samples that may pass as known. The lowest false-alarm rate
        that achieves it is chosen.
    false_alarm : float, optional
        The model's new false-alarm rate. By default it keeps its rate.

    Returns
    -------
    Recalibrated
        The new model, and the measurements.

    Raises
    ------
    OpensetError
        If both rates are given, a rate is invalid or cannot be reached with these samples, or no
        sample is fresh.
    """
    if miss_rate is not None and not checked_false_alarm(miss_rate, "miss rate"):
        raise OpensetError("no number of samples can show a miss rate of 0; allow a few misses")
    if miss_rate and false_alarm is not None:
        raise OpensetError("--miss-rate and --false-alarm each set the threshold; give one")
    rate = model.false_alarm(false_alarm)
    # A single folder that is named after no class holds known samples of any class.
    if not (miss_rate or len(samples.classes) > 1 or _is_known(model, samples).any()):
        samples = replace(samples, classes=[NO_LABEL])
    _check_classes(model, samples, miss_rate)
    # Near-copies are compared by their thumbnails, even if the model keeps none.
    samples = _keep_fresh(model, encode_new_samples(model, samples, executor, thumbnails=True))
    known = _is_known(model, samples)

    flagged_before = np.zeros(0, bool)
    if known.any():
        scores = model.scores_of(samples[known])
        flagged_before = model.flagged(scores)
    calibrated = _without_class_thresholds(model) if miss_rate else model
    if known.any():
        calibrated = _calibrate_on(calibrated, samples[known], scores, rate)
        if message := threshold_move(model, calibrated):
            warn(message)

    unknown_novelty: Floats = np.zeros(0)
    if not known.all():
        unknown = samples[~known]
        unknown_novelty = calibrated.scores_of(unknown[rows_counted_once(unknown)]).novelty
    calibration = calibrated.calibration
    if miss_rate:
        rate = calibrated.false_alarm(rate_for_misses(calibration, unknown_novelty, miss_rate))
    return Recalibrated(
        model=replace(calibrated, config=replace(calibrated.config, false_alarm=rate)),
        known=len(flagged_before),
        unknown=int((~known).sum()),
        before=float(flagged_before.sum() / max(1, len(flagged_before))),
        trade_off=trade_off(calibration, unknown_novelty, rate) if len(unknown_novelty) else [],
        unreadable=samples.left_out.unreadable,
    )


def _is_known(model: Model, samples: Samples) -> Mask:
    """Mark the samples whose label is one of the model's classes, or a folder it clustered.

    A sample without a label counts as known too.
    """
    return samples.is_of_classes([NO_LABEL, *model.classes]) | (
        true_folder_numbers(model, samples) >= 0
    )


def _check_classes(model: Model, samples: Samples, miss_rate: float | None) -> None:
    """Refuse a miss rate without unknown samples, and several labels of which none is known."""
    warn_of_near_misses(samples.classes, model.classes)
    known = _is_known(model, samples)
    if miss_rate and known.all():
        raise OpensetError(
            "a miss rate is measured on unknowns, and there are none; add a folder of them that is "
            "not named after any of the model's classes"
        )
    if not known.any() and len(samples.classes) > 1:
        raise OpensetError(
            f"none of {listed(samples.classes)} is a class of the model; name the known samples "
            f"as {listed(model.classes)}, or give one folder of files alone"
        )


def _keep_fresh(model: Model, samples: Samples) -> Samples:
    """Leave out the samples that are not new to the model, and group the rest as a fit does.

    Such samples look far more familiar than new ones will, and would make the threshold too tight.
    The model has not learned its held-out calibration samples, so those may be given again.
    """
    seeks_near_copies = model.config.resolved.get("near_copies", True)
    learned = model.samples.rows_with_roles(
        Role.TRAIN, Role.CORRECTION, Role.SET_ASIDE, Role.UNKNOWN
    )
    # A key of 0 means that the user gave the row no group.
    in_learned_group = np.isin(samples.group_keys, learned.group_keys) & (samples.group_keys != 0)
    seen = copies_among(samples, learned) | in_learned_group | model.samples.encoder_saw(samples)
    if seeks_near_copies:
        seen[~seen] = _has_learned_near_copy(model, samples[~seen], learned)
    if seen.all():
        raise OpensetError(
            "the model was trained on all of these, on near-copies of them or on their groups; "
            "give fresh samples"
        )
    if seen.any():
        count = counted(int(seen.sum()), model.modality.noun)
        warn(
            f"left out {count} that the model was trained on, or whose near-copy or group it was "
            "trained on"
        )
    samples = merge_copies(samples[~seen].with_classes(), repeats=model.modality.repeats)
    if seeks_near_copies:
        return group_near_copies(samples, model.modality, model.config.seed)
    return samples


def _has_learned_near_copy(model: Model, samples: Samples, learned: Samples) -> Mask:
    """Mark the near-copies of learned samples, comparing known with known and unknown with unknown.

    A part with a faint defect may look like a copy of a good one, and must still count as a miss.
    """
    known = _is_known(model, samples)
    found = np.zeros(len(samples), bool)
    for rows, others in zip((known, ~known), learned.known_and_unknown(), strict=True):
        found[rows] = near_copies_among(samples[rows], others, model.modality, model.config.seed)
    return found


def _without_class_thresholds(model: Model) -> Model:
    """Turn off the thresholds within each class, now and at any later fit."""
    config = model.config
    if not config.resolved.get("per_class"):
        return model
    if len(model.classes) > 1:
        warn(
            "a miss rate sets one threshold for all classes, so the false-alarm rate now holds "
            "overall, and no longer for each class by itself"
        )
    config = replace(
        config,
        per_class=False,
        settings={**config.settings, "per_class": False},
        resolved={**config.resolved, "per_class": False},
    )
    # Without ``closest``, all the classes of a calibration share one threshold.
    return replace(model, config=config, calibration=replace(model.calibration, closest=None))


def _calibrate_on(model: Model, fresh: Samples, scores: Scores, rate: float) -> Model:
    """Calibrate on the fresh samples. Those that calibrated before are learned at the next fit."""
    # A sample whose label is none of the model's classes gets -1 here, and then its closest class.
    given_labels = fresh.with_classes(model.classes).labels
    old = model.samples[~copies_among(model.samples, fresh)]
    old_roles = np.where(old.roles == Role.CALIBRATION, Role.TRAIN, old.roles)
    old = replace(old, roles=old_roles.astype(np.int8))
    fresh = replace(
        fresh,
        classes=model.classes,
        labels=np.where(given_labels >= 0, given_labels, scores.closest),
        roles=np.full_like(fresh.roles, Role.CALIBRATION),
        vouched=np.ones_like(fresh.vouched),
    )
    samples = old.joined(fresh).with_classes(model.classes)
    # Joining has renumbered the fresh groups, to keep them apart from the old ones.
    fresh = replace(fresh, groups=samples.groups[len(old) :])
    all_calibrate = np.ones(len(fresh), bool)
    scored = Scored(
        model.scorer, fresh.labels, all_calibrate, scores.novelty, scores.closest, scores.rivalry
    )
    per_class = bool(model.config.resolved.get("per_class"))
    calibration = calibration_of(fresh, scored, "held-out", per_class=per_class)
    if calibration.count_missing_samples(rate):
        raise OpensetError(
            f"a false-alarm rate of {percent(rate)} takes {samples_needed(rate):,} different known "
            f"samples, and there are {len(calibration.scores):,}; give more, or a higher "
            "--false-alarm"
        )
    config = replace(model.config, recalibrated=True)
    samples = trim_for_storage(replace(samples, left_out=fresh.left_out), config, model.scorer)
    return replace(model, config=config, calibration=calibration, samples=samples)
