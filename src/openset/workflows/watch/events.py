"""From a verdict on each moment to the changes between known and unknown."""

from collections.abc import Iterable, Iterator
from typing import Any

from openset.base.errors import warn
from openset.executors.executor import Executor
from openset.model.model import Model
from openset.model.verdict import Verdict
from openset.monitoring.evidence import Evidence
from openset.workflows.drift import Stream
from openset.workflows.predict import predict
from openset.workflows.watch.sources import Moment

PATIENCE = 3  # frames, by default

_FIRST_FRAME = 0.1  # seconds that it is taken to have lasted


def verdicts_on(
    model: Model, batches: Iterable[list[Moment]], executor: Executor, false_alarm: float
) -> Iterator[tuple[Moment, Verdict]]:
    """Give the verdict on each moment that can be read, and warn of the others and of drift."""
    stream = Stream(model, false_alarm)
    for batch in batches:
        found = list(predict(model, [moment.source for moment in batch], executor, false_alarm))
        for moment, prediction in zip(batch, stream.watching(found), strict=True):
            if (verdict := prediction.verdict).error:
                warn(f"cannot read {verdict.path}, unless it changes: {verdict.error}")
            else:
                yield moment, verdict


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
            yield {
                "event": "unknown" if last else "known",
                "frame": moment.frame,
                "time": round(moment.seconds, 3),
                "since": round(since, 3),
                **vars(verdict),
            }
