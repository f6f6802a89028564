"""Deciding which rows train and which calibrate, and bounding the rows that a model keeps.

Calibration rows are drawn from all the samples alike. Only then are the training rows subsampled
by class, since that draw no longer resembles new samples.
"""

from dataclasses import replace

import numpy as np

from openset.base.arrays import Mask
from openset.base.errors import OpensetError, warn
from openset.conformal.calibration import samples_needed
from openset.samples.outputs import EMBEDDING, VIEWS
from openset.samples.splits import held_out_share, sparing, subsample, turns_in_class
from openset.samples.table import Role, Samples

MOST_EXAMPLES = 100_000
_MOST_EXAMPLE_BYTES = 2**28
# Cross-fitting takes several fits, so it is kept for where held-out samples would be missed.
_MOST_CROSS_FITTED, _MOST_IN_SMALL_CLASSES = 3000, 8000
_SMALL_CLASS = 20  # samples
_MOST_CROSS_FITTED_BYTES = 2**25  # of outputs on disk, for which each fold takes seconds
LEAST_FOR_EACH_HELD_OUT = 3  # samples


def held_out_count(rows: int, false_alarm: float) -> int:
    """Hold out a fifth up to 2,000, a fortieth up to 10,000, or what the rate or 5% needs."""
    usual = max(min(rows // 5, 2000), min(rows // 40, 10_000))
    wanted = max(usual, samples_needed(0.05), samples_needed(false_alarm))
    return max(1, min(wanted, rows // LEAST_FOR_EACH_HELD_OUT))


def most_examples(samples: Samples) -> int:
    return min(MOST_EXAMPLES, _MOST_EXAMPLE_BYTES // samples.outputs[EMBEDDING].row_bytes)


def bytes_on_disk(samples: Samples) -> int:
    large = (each for name, each in samples.outputs.items() if name not in (EMBEDDING, VIEWS))
    return sum(len(each) * each.row_bytes for each in large)


def assign_roles(samples: Samples, asked: str, false_alarm: float, seed: int) -> Samples:
    """Hold rows out for calibration, unless the kind that is ``asked`` for, or suits, has none."""
    rows, held_out = len(samples), np.zeros(len(samples), bool)
    drawn = rows > most_examples(samples) or (samples.counts > 1).any()
    most = np.clip(_SMALL_CLASS * samples.class_count, _MOST_CROSS_FITTED, _MOST_IN_SMALL_CLASSES)
    few = rows <= most and bytes_on_disk(samples) <= _MOST_CROSS_FITTED_BYTES
    all_needed = held_out_count(rows, false_alarm) < samples_needed(false_alarm) <= rows
    if asked == "cross-fit" and drawn:
        warn("there are too many samples to cross-fit, so some are held out to set the threshold")
    cross_fit = not drawn and (asked == "cross-fit" or (asked == "auto" and (few or all_needed)))
    if rows > 1 and asked != "uncalibrated" and not cross_fit:
        held_out = _held_out(samples, false_alarm, seed)
    return replace(samples, roles=np.where(held_out, Role.CALIBRATION, Role.TRAIN).astype(np.int8))


def _held_out(samples: Samples, false_alarm: float, seed: int) -> Mask:
    """Keep the roles that rows have already, and hold out the same share of the new ones."""
    share, counts = held_out_count(len(samples), false_alarm) / len(samples), samples.counts
    trains, calibrates = samples.roles == Role.TRAIN, samples.roles == Role.CALIBRATION
    if calibrates.any():
        share = counts[calibrates].sum() / counts[trains | calibrates].sum()
    held_out = held_out_share(samples, share, np.random.default_rng(seed))
    if calibrates.any():
        held_out |= np.isin(samples.groups, samples.groups[calibrates])
        held_out = sparing(samples, held_out & ~np.isin(samples.groups, samples.groups[trains]))
    if not held_out.any():
        raise nothing_to_hold_out()
    return held_out


def bounded(samples: Samples, seed: int) -> Samples:
    """Subsample the training rows, so that no later step grows with the samples.

    The rows that stay count for those of their class that go.
    """
    most, training = most_examples(samples), np.flatnonzero(samples.roles == Role.TRAIN)
    room, labels = max(most - len(samples) + len(training), most // 2), samples.labels[training]
    if len(training) <= room:
        return samples
    drawn = subsample(labels, np.random.default_rng(seed), room)
    totals = np.bincount(labels, samples.counts[training]).astype(np.int64)
    each, rest = np.divmod(totals[labels[drawn]], np.bincount(labels[drawn])[labels[drawn]])
    counts, kept = samples.counts.copy(), samples.roles != Role.TRAIN
    counts[training[drawn]] = each + (turns_in_class(labels[drawn]) < rest)
    kept[training[drawn]] = True
    return replace(samples, counts=counts)[kept].leaving_out(surplus=int((~kept).sum()))


def nothing_to_hold_out() -> OpensetError:
    return OpensetError(
        "no class has two independent samples, so none can be held out to set the threshold; "
        "add a different sample (copies, and the members of a group, count as one)"
    )
