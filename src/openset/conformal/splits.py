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
    positions_in_class,
    spare_every_class,
    subsample,
)
from openset.samples.table import Role, Samples

# A model keeps at most so many examples, and so many bytes of their features.
MOST_EXAMPLES = 100_000
_MOST_EXAMPLE_BYTES = 2**28
# At most one sample in so many is held out.
LEAST_FOR_EACH_HELD_OUT = 3

# Cross-fitting takes several fits, so it is used only where the scorer could not spare held-out
# samples. That is so for up to this many samples.
_MOST_CROSS_FITTED = 3000
# It is also so for up to this many, if the classes are small.
_MOST_IN_SMALL_CLASSES = 8000
# Classes are small if they have at most so many samples on average.
_SMALL_CLASS = 20
# Enough samples are held out for this false-alarm rate, even if a higher one is asked for.
_USUAL_RATE = 0.05


def _held_out_count(rows: int, false_alarm: float) -> int:
    """Decide how many of so many rows to hold out for calibration.

    It is a fifth up to 2,000, or a fortieth up to 10,000, or as many as the rate or a rate of 5%
    needs, whichever is the most. It is at least one row, and otherwise no more than a third.
    """
    a_fifth = min(rows // 5, 2000)
    a_fortieth = min(rows // 40, 10_000)
    wanted = max(a_fifth, a_fortieth, samples_needed(_USUAL_RATE), samples_needed(false_alarm))
    return max(1, min(wanted, rows // LEAST_FOR_EACH_HELD_OUT))


def most_examples(samples: Samples) -> int:
    """Count the examples that a model may keep, given how large their features are.

    Parameters
    ----------
    samples : Samples
        Encoded samples, of which only the size of a row's outputs matters. Patches, views and
        changed copies do not count.

    Returns
    -------
    int
        As many rows as fit in 256 MiB, up to ``MOST_EXAMPLES``.
    """
    counted_outputs = samples.outputs.keys() & {EMBEDDING, SUMMARIES, TUNED, LOGITS, LAST_FEATURES}
    row_bytes = sum(samples.outputs[name].row_bytes for name in counted_outputs)
    return min(MOST_EXAMPLES, _MOST_EXAMPLE_BYTES // row_bytes)


def assign_roles(
    samples: Samples, asked: Literal["auto"] | CalibrationKind, false_alarm: float, seed: int
) -> Samples:
    """Decide which rows train, and which are held out to calibrate.

    Rows are held out if that is asked for, or if there are many. Otherwise they all train, and a
    strategy cross-fits them. Corrections keep their role, unless no other row could calibrate.

    Parameters
    ----------
    samples : Samples
        The encoded rows of the known classes, with any roles that an earlier fit gave them.
    asked : {"auto", "cross-fit", "held-out", "uncalibrated"}
        The kind of calibration that is wanted. "auto" chooses by the number of rows. "cross-fit"
        gives way, with a warning, if there are more rows than a model may keep.
    false_alarm : float
        The rate to be kept. A lower rate takes more held-out rows.
    seed : int
        The seed of the draw of the held-out rows.

    Returns
    -------
    Samples
        The same rows, each with the role ``TRAIN``, ``CALIBRATION`` or ``CORRECTION``.

    Raises
    ------
    OpensetError
        If rows must be held out, but no class can spare one.
    """
    corrections = samples.roles == Role.CORRECTION
    if corrections.any() and not calibration_folds(samples, 2, np.random.default_rng(seed)):
        samples = replace(samples, roles=np.full_like(samples.roles, Role.NEW))
    roles = np.where(samples.roles == Role.CORRECTION, Role.CORRECTION, Role.TRAIN)
    if _must_hold_out(samples, asked, false_alarm):
        roles[_choose_held_out(samples, false_alarm, seed)] = Role.CALIBRATION
    return replace(samples, roles=roles.astype(np.int8))


def _must_hold_out(samples: Samples, asked: str, false_alarm: float) -> bool:
    """Decide whether to hold rows out, rather than to fit on them all."""
    rows = len(samples)
    if rows == 1 or asked == "uncalibrated":
        return False
    # Subsampled rows no longer resemble new samples, so cross-fitting on them would break the rate.
    was_subsampled = (samples.counts > 1).any()
    if rows > most_examples(samples) or was_subsampled:
        if asked == "cross-fit":
            warn(
                "there are too many samples to cross-fit, so some are held out to set the threshold"
            )
        return True
    if asked != "auto":
        return asked == "held-out"
    most = np.clip(_SMALL_CLASS * samples.class_count, _MOST_CROSS_FITTED, _MOST_IN_SMALL_CLASSES)
    # A rate may be so low that the held-out rows are too few for it, though all the rows would do.
    rate_needs_all = _held_out_count(rows, false_alarm) < samples_needed(false_alarm) <= rows
    return bool(rows > most and not rate_needs_all)


def _choose_held_out(samples: Samples, false_alarm: float, seed: int) -> Mask:
    """Mark the rows to hold out, in whole groups, and leave every class a row to train on.

    If some rows calibrate already, rows keep their roles where they can, and the same share of the
    new rows is held out.
    """
    # A correction must be learned, and its group goes with it.
    corrected = _in_a_group_with(samples, samples.roles == Role.CORRECTION)
    trains = samples.roles == Role.TRAIN
    calibrates = (samples.roles == Role.CALIBRATION) & ~corrected
    candidates = samples[~corrected]
    if not len(candidates):
        raise nothing_to_hold_out()

    share = _held_out_count(len(candidates), false_alarm) / len(candidates)
    if calibrates.any():
        share = samples.counts[calibrates].sum() / samples.counts[trains | calibrates].sum()
    held_out = np.zeros(len(samples), bool)
    held_out[~corrected] = held_out_share(candidates, share, np.random.default_rng(seed))
    held_out |= _in_a_group_with(samples, calibrates)

    # A row that trained beside held-out rows goes on training. And what the encoder learned from
    # never calibrates, even if it was removed and then added again.
    was_split_before = (samples.roles == Role.CALIBRATION).any()
    learned = (trains & was_split_before) | samples.encoder_saw(samples)
    held_out = spare_every_class(samples, held_out & ~_in_a_group_with(samples, learned))
    if not held_out.any():
        raise nothing_to_hold_out()
    return held_out


def _in_a_group_with(samples: Samples, rows: Mask) -> Mask:
    """Mark these rows, and every row that shares a group with one of them."""
    return np.isin(samples.groups, samples.groups[rows])


def subsample_training_rows(samples: Samples, seed: int) -> Samples:
    """Subsample the training rows, so that no later step grows with the number of samples.

    The largest classes give way first. Rows with any other role are all kept.

    Parameters
    ----------
    samples : Samples
        Encoded rows that have their roles.
    seed : int
        The seed of the draw.

    Returns
    -------
    Samples
        The rows that stay. Their ``counts`` are raised so that each class's total is as it was, and
        ``left_out.surplus`` says how many rows went.
    """
    most = most_examples(samples)
    training = np.flatnonzero(samples.roles == Role.TRAIN)
    # The training rows get what the other rows leave, but at least half of the limit.
    room = max(most - len(samples) + len(training), most // 2)
    if len(training) <= room:
        return samples
    labels = samples.labels[training]
    drawn = subsample(labels, np.random.default_rng(seed), room)
    # Each class's total count is shared out among its drawn rows, as evenly as whole numbers allow.
    totals = np.bincount(labels, samples.counts[training]).astype(np.int64)
    drawn_labels = labels[drawn]
    drawn_in_class = np.bincount(drawn_labels)
    even_share, remainder = np.divmod(totals[drawn_labels], drawn_in_class[drawn_labels])
    takes_one_more = positions_in_class(drawn_labels) < remainder
    counts = samples.counts.copy()
    counts[training[drawn]] = np.where(takes_one_more, even_share + 1, even_share)
    kept = samples.roles != Role.TRAIN
    kept[training[drawn]] = True
    return replace(samples, counts=counts)[kept].with_left_out(surplus=int((~kept).sum()))


def nothing_to_hold_out() -> OpensetError:
    """Make the error for samples among which none can be spared for calibration.

    Returns
    -------
    OpensetError
        The error, for the caller to raise.
    """
    return OpensetError(
        "no class has two independent samples, so none can be held out to set the threshold; "
        "add a different sample (copies, and the members of a group, count as one)"
    )
