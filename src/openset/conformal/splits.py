"""Deciding which rows train and which calibrate, and bounding the rows that a model keeps.

Calibration rows are drawn from all the samples alike. Only then are the training rows subsampled
by class, since that draw no longer resembles new samples.
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from openset.base.arrays import Mask
from openset.base.errors import OpensetError, warn
from openset.conformal.calibration import CalibrationKind, samples_needed
from openset.samples.outputs import EMBEDDING, LAST_FEATURES, LOGITS, SUMMARIES, TUNED
from openset.samples.splits import (
    calibration_folds,
    held_out_share,
    keeping_every_class,
    subsample,
    turns_in_class,
)
from openset.samples.table import Role, Samples

# A model keeps at most so many examples, and so many bytes of their features.
MOST_EXAMPLES = 100_000
_MOST_EXAMPLE_BYTES = 2**28
# At most one sample in so many is held out.
LEAST_FOR_EACH_HELD_OUT = 3

# Cross-fitting takes several fits, so it is kept for where held-out samples would be missed: up to
# the first count, or up to the second if the classes are small.
_MOST_CROSS_FITTED = 3000
_MOST_IN_SMALL_CLASSES = 8000
_SMALL_CLASS = 20


def held_out_count(rows: int, false_alarm: float) -> int:
    """Hold out a fifth up to 2,000, a fortieth up to 10,000, or what the rate or 5% needs."""
    usual = max(min(rows // 5, 2000), min(rows // 40, 10_000))
    wanted = max(usual, samples_needed(0.05), samples_needed(false_alarm))
    return max(1, min(wanted, rows // LEAST_FOR_EACH_HELD_OUT))


def most_examples(samples: Samples) -> int:
    """Count the rows of this size that a model may keep."""
    kept = samples.outputs.keys() & {EMBEDDING, SUMMARIES, TUNED, LOGITS, LAST_FEATURES}
    row_bytes = sum(samples.outputs[name].row_bytes for name in kept)
    return min(MOST_EXAMPLES, _MOST_EXAMPLE_BYTES // row_bytes)


def assign_roles(
    samples: Samples, asked: Literal["auto"] | CalibrationKind, false_alarm: float, seed: int
) -> Samples:
    """Give each row its role, holding some out unless the kind of calibration needs none.

    Corrections keep their role, unless no other row is left that could calibrate.
    """
    corrections = samples.roles == Role.CORRECTION
    if corrections.any() and not calibration_folds(samples, 2, np.random.default_rng(seed)):
        samples = replace(samples, roles=np.full_like(samples.roles, Role.NEW))
    roles = np.where(samples.roles == Role.CORRECTION, Role.CORRECTION, Role.TRAIN)
    if _must_hold_out(samples, asked, false_alarm):
        roles[_held_out(samples, false_alarm, seed)] = Role.CALIBRATION
    return replace(samples, roles=roles.astype(np.int8))


def _must_hold_out(samples: Samples, asked: str, false_alarm: float) -> bool:
    rows = len(samples)
    if rows == 1 or asked == "uncalibrated":
        return False
    if rows > most_examples(samples) or (samples.counts > 1).any():
        if asked == "cross-fit":
            warn(
                "there are too many samples to cross-fit, so some are held out to set the threshold"
            )
        return True
    if asked != "auto":
        return asked == "held-out"
    most = np.clip(_SMALL_CLASS * samples.class_count, _MOST_CROSS_FITTED, _MOST_IN_SMALL_CLASSES)
    rate_needs_all = held_out_count(rows, false_alarm) < samples_needed(false_alarm) <= rows
    return bool(rows > most and not rate_needs_all)


def _held_out(samples: Samples, false_alarm: float, seed: int) -> Mask:
    """Keep the roles that rows have already, and hold out the same share of the new ones."""
    corrected = np.isin(samples.groups, samples.groups[samples.roles == Role.CORRECTION])
    trains = samples.roles == Role.TRAIN
    calibrates = samples.roles == Role.CALIBRATION
    calibrates &= ~corrected  # a correction must be learned, and its group goes with it
    drawn = samples[~corrected]
    if not len(drawn):
        raise nothing_to_hold_out()
    share = held_out_count(len(drawn), false_alarm) / len(drawn)
    if calibrates.any():
        share = samples.counts[calibrates].sum() / samples.counts[trains | calibrates].sum()
    held_out = np.zeros(len(samples), bool)
    held_out[~corrected] = held_out_share(drawn, share, np.random.default_rng(seed))
    held_out |= np.isin(samples.groups, samples.groups[calibrates])
    # What the encoder learned from never calibrates, even if it was removed and then added again.
    learned = (trains & (samples.roles == Role.CALIBRATION).any()) | samples.encoder_saw(samples)
    held_out = keeping_every_class(
        samples, held_out & ~np.isin(samples.groups, samples.groups[learned])
    )
    if not held_out.any():
        raise nothing_to_hold_out()
    return held_out


def bounded(samples: Samples, seed: int) -> Samples:
    """Subsample the training rows, so that no later step grows with the samples.

    The rows that stay count for those of their class that go.
    """
    most = most_examples(samples)
    training = np.flatnonzero(samples.roles == Role.TRAIN)
    room = max(most - len(samples) + len(training), most // 2)
    if len(training) <= room:
        return samples
    labels = samples.labels[training]
    drawn = subsample(labels, np.random.default_rng(seed), room)
    totals = np.bincount(labels, samples.counts[training]).astype(np.int64)
    each, remainder = np.divmod(totals[labels[drawn]], np.bincount(labels[drawn])[labels[drawn]])
    counts = samples.counts.copy()
    counts[training[drawn]] = each + (turns_in_class(labels[drawn]) < remainder)
    kept = samples.roles != Role.TRAIN
    kept[training[drawn]] = True
    return replace(samples, counts=counts)[kept].leaving_out(surplus=int((~kept).sum()))


def nothing_to_hold_out() -> OpensetError:
    return OpensetError(
        "no class has two independent samples, so none can be held out to set the threshold; "
        "add a different sample (copies, and the members of a group, count as one)"
    )
