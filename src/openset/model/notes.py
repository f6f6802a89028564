"""The notes that tell a user what to expect of a model, and why its false-alarm rate may not hold.

Each note is one line in lower case without a full stop, as a warning is.
"""

import numpy as np

from openset.base.errors import counted, listed
from openset.conformal.calibration import samples_needed
from openset.conformal.splits import LEAST_FOR_EACH_HELD_OUT, most_examples
from openset.model.model import Model
from openset.model.summary import percent
from openset.samples.table import Role
from openset.samples.tabular.schema import Unused
from openset.screening.strays import LEAST_RATE

# The threshold has moved much if its height above the median score has changed by this factor.
_LARGE_MOVE = 1.5
# Fewer added samples of a class than this were probably chosen one by one, and do not calibrate.
FEW_ADDED = 10
# With too few calibration samples to give this false-alarm rate, the threshold is called rough.
_USUAL_RATE = 0.05


def screening(model: Model) -> list[str]:
    """Say what a fit did about near-copies, strays and small classes, and what follows from it.

    Parameters
    ----------
    model : Model
        A model that has just been fitted. A model file does not record the near-copies.

    Returns
    -------
    list of str
        The notes that apply, which may be none.
    """
    messages = [
        _near_copies_note(model),
        _set_aside_note(model),
        _not_covered_note(model),
        _small_classes_note(model),
    ]
    return [message for message in messages if message]


def cautions(model: Model, false_alarm: float) -> list[str]:
    """Say why a false-alarm rate may not hold for a model.

    Parameters
    ----------
    model : Model
        The model that is about to judge samples.
    false_alarm : float
        The rate that it will use, which need not be the one chosen at fit.

    Returns
    -------
    list of str
        The notes that apply, which may be none.
    """
    messages = [shortfall(model, false_alarm)]
    if 0 < false_alarm < model.false_alarm():
        messages.append(_small_classes_note(model, false_alarm))
        if false_alarm < _share_set_aside(model):
            messages.append(_set_aside_note(model))
    # An older model held the rate within each class by offsets to the scores, which suit one rate.
    by_offsets = model.config.resolved.get("per_class") and model.calibration.closest is None
    if by_offsets and false_alarm not in (0, model.false_alarm()):
        messages.append(
            "this model holds the false-alarm rate within each class only at "
            f"{percent(model.false_alarm())}; fit it again, and it will hold any other rate too"
        )
    return [message for message in messages if message]


def outlook(model: Model, false_alarm: float | None = None) -> list[str]:
    """Say what a model should catch, and where it may go wrong.

    Parameters
    ----------
    model : Model
        A fitted model.
    false_alarm : float, optional
        The rate at which to estimate the catch. By default, the one chosen at fit is used.

    Returns
    -------
    list of str
        Those of ``expected_catch``, ``confused`` and ``own_backdrops`` that apply, in that order.
    """
    messages = [expected_catch(model, false_alarm), confused(model), own_backdrops(model)]
    return [message for message in messages if message]


def expected_catch(model: Model, false_alarm: float | None = None) -> str | None:
    """Say what share of unknown samples a model should catch, to the nearest tenth.

    Parameters
    ----------
    model : Model
        A fitted model.
    false_alarm : float, optional
        The rate at which to estimate. By default, the one chosen at fit is used.

    Returns
    -------
    str or None
        The note, or None if the fit made no estimate or the rate is 0.
    """
    share = model.expected_catch(false_alarm)
    if share is None or not model.false_alarm(false_alarm):
        return None
    tenths = round(10 * share)
    amount = {0: "under 1 in 10", 10: "nearly all"}.get(tenths, f"about {tenths} in 10")
    return (
        f"it should catch {amount} unknown samples, if they differ from your classes about as much "
        "as your classes differ from each other"
    )


def confused(model: Model) -> str | None:
    """Name the pairs of classes that a model often takes for each other, the worst first.

    Parameters
    ----------
    model : Model
        A fitted model. ``model.outlook`` (see ``outlook.py``) records which class each calibration
        sample was taken for.

    Returns
    -------
    str or None
        The note, or None if no classes are confused. Each pair has the share of the two classes'
        calibration samples that were taken for the other class.
    """
    pairs = [
        " and ".join(str(model.classes[label]) for label in pair.labels) + f" ({pair.share:.0%})"
        for pair in model.outlook.confusions()
    ]
    return f"often taken for each other: {listed(pairs, 4)}" if pairs else None


def own_backdrops(model: Model) -> str | None:
    """Name the classes that can be told from the others by their pictures' backdrop alone.

    Parameters
    ----------
    model : Model
        A fitted model, whose outlook lists such classes.

    Returns
    -------
    str or None
        The note, or None if there are none.
    """
    names = [model.classes[label] for label in model.outlook.own_backdrops]
    if not names:
        return None
    return (
        f"the backdrop alone tells {listed(names)} from the other classes, so anything that is "
        "shown against it may pass; take pictures of every class against the same backdrops, or "
        "crop them to the subject"
    )


def columns_left_out(model: Model, *, only_guessed: bool = False) -> str | None:
    """Name the columns of the training table that a model does not use, and say why.

    Parameters
    ----------
    model : Model
        A fitted model of any kind of input.
    only_guessed : bool, default=False
        Whether to name only the columns that openset left out by its own judgement, such as a
        counter, and not the rows' names or those that the user dropped.

    Returns
    -------
    str or None
        The note, or None if there are no such columns.
    """
    left_out = model.schema.left_out if model.schema else {}
    shown = {name: why for name, why in left_out.items() if why.is_guessed or not only_guessed}
    if model.schema and model.schema.label:
        shown.pop(model.schema.label, None)  # the classes are used, though not as a feature
    if not shown:
        return None
    names = listed((f"{name or 'the index'} ({why})" for name, why in shown.items()), 12)
    message = f"it leaves out {names}"
    if any(why.is_guessed for why in shown.values()):
        message += "; to use one of them, name it in --keep-columns"
    if Unused.OTHER_LABEL in shown.values():
        message += ", or in --label-column if it holds the classes"
    return message


def _near_copies_note(model: Model) -> str | None:
    """Say how many samples are near-copies, and so count for less in setting the threshold."""
    left_out = model.samples.left_out
    if not left_out.near_copies:
        return None
    return (
        f"{left_out.near_copies:,} {model.modality.noun}s are near-copies of one another; all are "
        f"learned, but they count as {left_out.originals:,} in setting the threshold"
    )


def _set_aside_note(model: Model) -> str | None:
    """Name the strays that were not learned, and the false alarms that this may cost."""
    strays = model.samples.rows_with_roles(Role.SET_ASIDE)
    if not len(strays):
        return None
    noun = model.modality.noun
    return (
        f"set aside {counted(len(strays), noun)} as out of place "
        f"({listed(sorted(strays.ids), 2)}); if such {noun}s do belong, expect up "
        f"to {percent(_share_set_aside(model))} more false alarms, or fit with --keep-suspects"
    )


def _not_covered_note(model: Model) -> str | None:
    """Name the classes that have no calibration sample, if their share exceeds the rate."""
    covered = np.isin(model.examples.labels, model.calibration.labels)
    if not 0 < model.false_alarm() < np.average(~covered, weights=model.examples.counts):
        return None
    names = dict.fromkeys(model.examples[~covered].label_names)
    return (
        f"the false-alarm rate does not cover {listed(names)}, of which no sample could help to "
        "set the threshold; give more examples of each"
    )


def _small_classes_note(model: Model, false_alarm: float | None = None) -> str | None:
    """Name the classes that have too few samples for a false-alarm rate of their own."""
    closest = model.calibration.closest
    if closest is None or len(model.classes) == 1:  # all the classes share one threshold
        return None
    needed = samples_needed(model.false_alarm(false_alarm))
    small = np.flatnonzero(np.bincount(closest, minlength=len(model.classes)) < needed)
    if not small.size:
        return None
    names = [model.classes[label] for label in small.tolist()]
    return (
        f"the false-alarm rate is not held within {listed(names)} "
        f"(with under {needed:,} samples to set it by); add examples"
    )


def shortfall(model: Model, false_alarm: float) -> str | None:
    """Advise a user who asks for a lower false-alarm rate than the calibration can give.

    Parameters
    ----------
    model : Model
        A fitted model.
    false_alarm : float
        The rate that is asked for.

    Returns
    -------
    str or None
        A note that gives the cause and the remedy, or None if the rate can be given.
    """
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
    if not calibration.count_missing_samples(false_alarm):
        return None
    count = len(calibration.scores)
    message = (
        f"with only {counted(count, 'sample')} to set the threshold by, the lowest false-alarm "
        f"rate is {percent(calibration.lowest_rate)}, not the "
        f"{percent(false_alarm)} asked for; that takes {_remedies(model, false_alarm)}"
    )
    if calibration.least_rank > 1:
        message += "; the samples differ so much that the threshold is only a guess"
    elif count < samples_needed(_USUAL_RATE):
        message += "; until then the threshold is rough, and may also let many unknowns pass"
    return message


def threshold_move(before: Model, after: Model) -> str | None:
    """Warn that a change to a model has moved its threshold much.

    The move is measured by the threshold's height above the median of the old calibration scores.

    Parameters
    ----------
    before : Model
        The model before the change, such as an ``add``.
    after : Model
        The model after it. Both thresholds are taken at this model's false-alarm rate.

    Returns
    -------
    str or None
        The note, or None if the move is small, or the two scorers differ and so do not compare.
    """
    rate = after.false_alarm()
    if not rate or before.config.chosen_scorer != after.config.chosen_scorer:
        return None
    old = before.calibration.threshold(rate)
    new = after.calibration.threshold(rate)
    usual = np.median(before.calibration.scores)
    if old <= usual:  # this happens at a false-alarm rate of a half or more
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
    may_calibrate = model.examples.rows_with_roles(Role.TRAIN, Role.CALIBRATION)
    sample_count = int(may_calibrate.counts.sum())
    missing = calibration.count_missing_samples(false_alarm)
    needed_to_calibrate = len(calibration.scores) + missing
    must_hold_out = (
        model.encoder.is_trained
        or model.config.resolved.get("calibration") == "held-out"
        or max(needed_to_calibrate, sample_count) > most_examples(may_calibrate)
    )
    # With cross-fitting every sample calibrates. Otherwise only one in a few may be held out.
    needed_in_all = needed_to_calibrate
    if must_hold_out and calibration.kind != "uncalibrated":
        needed_in_all *= LEAST_FOR_EACH_HELD_OUT
    more = max(0, needed_in_all - sample_count)
    # A fit holds out as many samples as its own rate needs, so a lower rate calls for a new fit.
    # At its own rate or a higher one, only groups can have left it short.
    fit_again = false_alarm < model.false_alarm() and calibration.kind == "held-out"
    remedies = ["a new fit at that rate"] if fit_again else []
    if more or not fit_again:
        count = more or missing
        more_samples = counted(count, "more training sample")
        if count < FEW_ADDED:  # so few samples would not calibrate if they were added
            more_samples += f" in a new fit (or {FEW_ADDED} more in one openset add)"
        remedies.insert(0, more_samples)
    return " and ".join(remedies)


def _share_set_aside(model: Model) -> float:
    """Measure the share of the known classes' samples that were set aside as strays."""
    return float(1 - model.examples.counts.sum() / model.known.counts.sum())
