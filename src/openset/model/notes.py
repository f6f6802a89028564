"""What a user should be told about a model's false alarms, in plain sentences."""

import numpy as np

from openset.base.errors import counted, listed
from openset.conformal.calibration import samples_needed
from openset.conformal.splits import LEAST_FOR_EACH_HELD_OUT, most_examples
from openset.model.model import Model
from openset.model.summary import percent
from openset.samples.table import Role
from openset.screening.strays import LEAST_RATE

# The threshold has moved much if its height above the usual score has changed by this factor.
_LARGE_MOVE = 1.5
# Fewer added samples of a class than this were probably chosen one by one, and do not calibrate.
FEW_ADDED = 10


def screening(model: Model) -> list[str]:
    """Say what a fit did about near-copies, strays and small classes, and what follows from it."""
    messages = near_copies(model), set_aside(model), not_covered(model), not_held_in(model)
    return [*filter(None, messages)]


def cautions(model: Model, false_alarm: float) -> list[str]:
    """Say why this rate may not hold, where it need not be the one that was chosen at fit."""
    messages = [shortfall(model, false_alarm)]
    if 0 < false_alarm < model.false_alarm():
        messages.append(not_held_in(model, false_alarm))
        if false_alarm < _share_set_aside(model):
            messages.append(set_aside(model))
    by_offsets = model.config.resolved.get("per_class") and model.calibration.closest is None
    if by_offsets and false_alarm not in (0, model.false_alarm()):
        messages.append(
            f"this model set the rate within each class for {percent(model.false_alarm())} alone; "
            "fit it again, and it will hold at any rate"
        )
    return [*filter(None, messages)]


def outlook(model: Model, false_alarm: float | None = None) -> list[str]:
    """Say what the model should catch, and where it may go wrong."""
    messages = [expected_catch(model, false_alarm), confused(model)]
    return [*filter(None, [*messages, own_backdrops(model)])]


def expected_catch(model: Model, false_alarm: float | None = None) -> str | None:
    """Say what share of unknown kinds the model should catch, where that could be estimated."""
    share = model.expected_catch(false_alarm)
    if share is None or not model.false_alarm(false_alarm):
        return None
    tenths = round(10 * share)
    amount = {0: "under 1 in 10", 10: "nearly all"}.get(tenths, f"about {tenths} in 10")
    return (
        f"it should catch {amount} unknown kinds that are as close as your classes are to each "
        "other"
    )


def confused(model: Model) -> str | None:
    pairs = [
        " and ".join(str(model.classes[label]) for label in each.labels) + f" ({each.share:.0%})"
        for each in model.outlook.confusions()
    ]
    return f"often taken for each other: {listed(pairs, 4)}" if pairs else None


def own_backdrops(model: Model) -> str | None:
    names = [model.classes[label] for label in model.outlook.own_backdrops]
    if not names:
        return None
    return (
        f"the backdrop alone tells {listed(names)} from the other classes, so anything that is "
        "shown against it may pass; take pictures of every class against the same backdrops, or "
        "crop them to the subject"
    )


def columns_left_out(model: Model, *, only_guessed: bool = False) -> str | None:
    """Name the columns of a table that are no features, and why."""
    left_out = model.schema.left_out if model.schema else {}
    shown = {name: why for name, why in left_out.items() if why.is_guessed or not only_guessed}
    if not shown:
        return None
    names = listed((f"{name or 'the index'} ({why})" for name, why in shown.items()), 12)
    message = f"it leaves out {names}"
    if any(why.is_guessed for why in shown.values()):
        message += "; to use one of them, name it in --keep-columns"
    return message


def near_copies(model: Model) -> str | None:
    left_out = model.samples.left_out
    if not left_out.near_copies:
        return None
    return (
        f"{left_out.near_copies:,} {model.modality.noun}s are near-copies of one another; all are "
        f"learned, but they count as {left_out.originals:,} in setting the threshold"
    )


def set_aside(model: Model) -> str | None:
    strays = model.samples.having(Role.SET_ASIDE)
    if not len(strays):
        return None
    noun = model.modality.noun
    return (
        f"set aside {counted(len(strays), noun)} as out of place "
        f"({listed(sorted(strays.ids), 2)}); if such {noun}s do belong, expect up "
        f"to {percent(_share_set_aside(model))} more false alarms, or fit with --keep-suspects"
    )


def not_covered(model: Model) -> str | None:
    """Name the classes that have no calibration sample, if they are enough to break the rate."""
    covered = np.isin(model.examples.labels, model.calibration.labels)
    if not 0 < model.false_alarm() < np.average(~covered, weights=model.examples.counts):
        return None
    names = dict.fromkeys(model.examples[~covered].label_names)
    return (
        f"the rate does not cover {listed(names)}, of which no sample could help to set the "
        "threshold; give more examples of each"
    )


def not_held_in(model: Model, false_alarm: float | None = None) -> str | None:
    """Name the classes that have too few samples for a rate of their own."""
    closest = model.calibration.closest
    if closest is None or len(model.classes) == 1:
        return None
    needed = samples_needed(model.false_alarm(false_alarm))
    small = np.flatnonzero(np.bincount(closest, minlength=len(model.classes)) < needed)
    if not small.size:
        return None
    return (
        f"the rate is not held within {listed(model.classes[label] for label in small.tolist())} "
        f"(with under {needed:,} samples to set it by); add examples"
    )


def shortfall(model: Model, false_alarm: float) -> str | None:
    """Advise a user who asks for a lower rate than the calibration can give."""
    calibration = model.calibration
    if false_alarm and len(model.examples) == 1:
        return (
            "one image cannot set a threshold, and most others will be flagged; rank by novelty, "
            f"or give {max(2, samples_needed(false_alarm)):,} images for {percent(false_alarm)}"
        )
    if calibration.removal_risk and 0 < false_alarm < min(calibration.lowest_rate, LEAST_RATE):
        return (
            f"the lowest false-alarm rate is {percent(calibration.lowest_rate)}, not the "
            f"{percent(false_alarm)} asked for, since some samples were set aside; that takes a "
            "new fit at that rate"
        )
    if not calibration.missing(false_alarm):
        return None
    count = len(calibration.scores)
    message = (
        f"with {counted(count, 'calibration sample')} the lowest false-alarm "
        f"rate is {percent(calibration.lowest_rate)}, not the "
        f"{percent(false_alarm)} asked for; that takes {_remedies(model, false_alarm)}"
    )
    if calibration.least_rank > 1:
        message += "; these are so unlike each other that the threshold is only a guess"
    elif count < samples_needed(0.05):
        message += "; until then the threshold is rough, and may also let many unknowns pass"
    return message


def threshold_move(before: Model, after: Model) -> str | None:
    """Tell of a change that moves the threshold much, measured from the usual sample's novelty."""
    rate = after.false_alarm()
    if not rate or before.config.chosen_scorer != after.config.chosen_scorer:
        return None
    old = before.calibration.threshold(rate)
    new = after.calibration.threshold(rate)
    usual = np.median(before.calibration.scores)
    if old <= usual:  # at a rate of a half or more
        return None
    figures = f"from a novelty of {old:.3g} to {new:.3g}"
    if new - usual > _LARGE_MOVE * (old - usual):
        return f"the threshold rose much, {figures}, so more unknowns may pass as known"
    if _LARGE_MOVE * (new - usual) < old - usual:
        return f"the threshold fell much, {figures}, so more may be called unknown"
    return None


def _remedies(model: Model, false_alarm: float) -> str:
    """Say what it takes to reach a rate: more training samples, a new fit, or both."""
    calibration = model.calibration
    drawn = model.examples.having(Role.TRAIN, Role.CALIBRATION)
    needed = len(calibration.scores) + calibration.missing(false_alarm)
    must_hold_out = (
        model.encoder.is_trained
        or model.config.resolved.get("calibration") == "held-out"
        or max(needed, int(drawn.counts.sum())) > most_examples(drawn)
    )
    if must_hold_out and calibration.kind != "uncalibrated":
        needed *= LEAST_FOR_EACH_HELD_OUT
    more = max(0, needed - int(drawn.counts.sum()))
    # A fit holds out what its own rate needs. Past that, only groups can have left it short.
    fit_again = false_alarm < model.false_alarm() and calibration.kind == "held-out"
    remedies = ["a new fit at that rate"] if fit_again else []
    if more or not fit_again:
        count = more or calibration.missing(false_alarm)
        at_once = f" (in a new fit; or add {FEW_ADDED} at once)" if count < FEW_ADDED else ""
        remedies.insert(0, counted(count, "more training sample") + at_once)
    return " and ".join(remedies)


def _share_set_aside(model: Model) -> float:
    return float(1 - model.examples.counts.sum() / model.known.counts.sum())
