"""Judging each moment of a stream, and announcing the changes between known and unknown."""

from collections.abc import Iterable, Iterator
from typing import Any

from openset.base.errors import warn
from openset.executors.executor import Executor
from openset.model.verdict import Verdict
from openset.monitoring.evidence import Evidence
from openset.workflows.batch import Judging
from openset.workflows.decisions import DecisionLog
from openset.workflows.drift import Stream
from openset.workflows.predict import predict
from openset.workflows.watch.sources import Moment

# By default, a change is announced once it has held for this many frames in a row.
PATIENCE = 3

# The name of an event, by the verdict's ``is_unknown``.
_EVENTS = {False: "known", True: "unknown", None: "error"}
# The first frame has none before it, so it is taken to have lasted this long.
_FIRST_FRAME_SECONDS = 0.1


def judge_moments(
    judging: Judging, batches: Iterable[list[Moment]], executor: Executor, log: DecisionLog | None
) -> Iterator[tuple[Moment, Verdict]]:
    """Judge each moment of a stream, and warn of unreadable moments and of drift.

    Parameters
    ----------
    judging : Judging
        The model, and how its scores become verdicts.
    batches : iterable of list of Moment
        The moments in order of time, as ``read_moments`` gives them.
    executor : Executor
        Says where the encoding runs: on which device, and with which feature cache.
    log : DecisionLog or None
        The log in which each verdict is recorded, if there is one.

    Yields
    ------
    tuple of Moment and Verdict
        Each moment with its final verdict.
    """
    model = judging.model
    drift_test = Stream(model, judging.false_alarm)
    for batch in batches:
        sources = [moment.source for moment in batch]
        scored = list(predict(model, sources, executor, judging.false_alarm))
        judged = judging.of(drift_test.watching(scored))
        if log:
            judged = log.recording(judged, sources, model.file_id)
        for moment, prediction in zip(batch, judged.predictions, strict=True):
            verdict = prediction.verdict
            if verdict.error:
                warn(
                    f"cannot read {verdict.path}: {verdict.error}; it is tried again if it changes"
                )
            yield moment, verdict


def announce_every_moment(stream: Iterable[tuple[Moment, Verdict]]) -> Iterator[dict[str, Any]]:
    """Announce every verdict as an event, including those on moments that cannot be read.

    Parameters
    ----------
    stream : iterable of tuple of Moment and Verdict
        The judged moments, in order of time.

    Returns
    -------
    iterator of dict
        One event for each moment, with the keys ``event``, ``frame``, ``time`` and ``since``, and
        the verdict's fields.
    """
    return (_event(moment, verdict, moment.seconds) for moment, verdict in stream)


def announce_changes(
    stream: Iterable[tuple[Moment, Verdict]], patience: int, evidence: Evidence | None = None
) -> Iterator[dict[str, Any]]:
    """Announce each change between known and unknown, and the first state, once it is confirmed.

    Parameters
    ----------
    stream : iterable of tuple of Moment and Verdict
        The judged moments, in order of time. Unreadable ones are passed over.
    patience : int
        The number of frames in a row for which a state must hold.
    evidence : Evidence, optional
        If it is given, a change to unknown waits for enough evidence instead. No frame gives more
        than ``1 / patience`` of what is needed, so one odd frame is not enough, and a run of
        ordinary frames clears what was gathered.

    Yields
    ------
    dict
        An event with the keys ``event``, ``frame``, ``time`` and ``since``, and the verdict's
        fields. ``since`` is the time at which the new state began.

    Examples
    --------
    >>> unknown = [False, False, True, False, True, True]
    >>> stream = [(Moment(n, n / 10, None), Verdict(is_unknown=unknown[n])) for n in range(6)]
    >>> [(event["event"], event["frame"]) for event in announce_changes(stream, patience=2)]
    [('known', 1), ('unknown', 5)]
    """
    # A state is a verdict's ``is_unknown``, or None before the first one.
    state = None
    announced_state = None
    state_since = 0.0
    run_length = 0
    previous_seconds = None
    # The evidence so far, scaled so that ``patience`` raises the alarm. A frame adds at most 1.
    gathered = 0.0
    for moment, verdict in stream:
        if verdict.error:
            continue
        if verdict.is_unknown != state:
            state = verdict.is_unknown
            state_since = moment.seconds
            run_length = 0
        run_length += 1
        confirmed = run_length >= patience
        if evidence:
            if previous_seconds is None:
                duration = _FIRST_FRAME_SECONDS
            else:
                duration = moment.seconds - previous_seconds
            previous_seconds = moment.seconds
            gain = (
                patience
                * evidence.gain_from_frame(verdict.novelty or 0, duration)
                / evidence.needed
            )
            gathered = min(max(gathered + min(gain, 1), 0), patience)
            if state:  # the frame is unknown
                confirmed = gathered >= patience
            elif confirmed and (announced_state or gain < 0):
                # A run of known frames ends an alarm, and a run of ordinary ones clears suspicion.
                gathered = 0
        if confirmed and state != announced_state:
            announced_state = state
            yield _event(moment, verdict, state_since)


def _event(moment: Moment, verdict: Verdict, since: float) -> dict[str, Any]:
    return {
        "event": _EVENTS[verdict.is_unknown],
        "frame": moment.frame,
        "time": round(moment.seconds, 3),
        "since": round(since, 3),
        **vars(verdict),
    }
