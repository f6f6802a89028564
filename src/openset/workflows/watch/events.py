"""From a verdict on each moment to the changes between known and unknown."""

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

PATIENCE = 3  # frames, by default

_EVENTS = {False: "known", True: "unknown", None: "error"}
_FIRST_FRAME = 0.1  # seconds that it is taken to have lasted


def verdicts_on(
    judging: Judging, batches: Iterable[list[Moment]], executor: Executor, log: DecisionLog | None
) -> Iterator[tuple[Moment, Verdict]]:
    """Give the verdict on each moment, and warn of those that cannot be read and of drift."""
    model = judging.model
    stream = Stream(model, judging.false_alarm)
    for batch in batches:
        sources = [moment.source for moment in batch]
        scored = list(predict(model, sources, executor, judging.false_alarm))
        judged = judging.of(stream.watching(scored))
        if log:
            judged = log.recording(judged, sources, model.file_id)
        for moment, prediction in zip(batch, judged.predictions, strict=True):
            if (verdict := prediction.verdict).error:
                warn(f"cannot read {verdict.path}, unless it changes: {verdict.error}")
            yield moment, verdict


def every_moment(stream: Iterable[tuple[Moment, Verdict]]) -> Iterator[dict[str, Any]]:
    """Announce each verdict by itself, also on a moment that cannot be read."""
    return (_event(moment, verdict, moment.seconds) for moment, verdict in stream)


def changes(
    stream: Iterable[tuple[Moment, Verdict]], patience: int, evidence: Evidence | None = None
) -> Iterator[dict[str, Any]]:
    """Announce a state, the first one too, once it has held ``patience`` times in a row.

    With ``evidence``, an alarm waits for enough of that instead. No frame gives more than its
    share of ``patience``, so that one odd frame is never enough, and a run of ordinary frames
    clears it.
    """
    announced = last = before = None
    run, since, gathered = 0, 0.0, 0.0
    for moment, verdict in stream:
        if verdict.error:
            continue
        if verdict.is_unknown != last:
            last, run, since = verdict.is_unknown, 0, moment.seconds
        run += 1
        confirmed = run >= patience
        if evidence:
            lasted = _FIRST_FRAME if before is None else moment.seconds - before
            shares = patience * evidence.gained(verdict.novelty or 0, lasted) / evidence.needed
            gathered, before = min(max(gathered + min(shares, 1), 0), patience), moment.seconds
            if last:
                confirmed = gathered >= patience
            elif confirmed and (announced or shares < 0):
                gathered = 0
        if confirmed and last != announced:
            announced = last
            yield _event(moment, verdict, since)


def _event(moment: Moment, verdict: Verdict, since: float) -> dict[str, Any]:
    return {
        "event": _EVENTS[verdict.is_unknown],
        "frame": moment.frame,
        "time": round(moment.seconds, 3),
        "since": round(since, 3),
        **vars(verdict),
    }
