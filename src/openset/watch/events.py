"""From a verdict on each moment to the changes between known and unknown."""

from collections.abc import Iterable, Iterator
from typing import Any

from openset.base.errors import warn
from openset.encoding.encoder import Runtime
from openset.model.model import Model
from openset.model.verdict import Verdict
from openset.watch.sources import Moment


def judged_moments(
    model: Model, batches: Iterable[list[Moment]], runtime: Runtime, rate: float
) -> Iterator[tuple[Moment, Verdict]]:
    """The readable ones."""
    for batch in batches:
        verdicts = model.predict([moment.source for moment in batch], runtime, rate)
        for moment, verdict in zip(batch, verdicts, strict=True):
            if verdict.error:
                warn(f"cannot read {verdict.path}, unless it changes: {verdict.error}")
            else:
                yield moment, verdict


def changes(judged: Iterable[tuple[Moment, Verdict]], patience: int) -> Iterator[dict[str, Any]]:
    """A state, the first one too, is announced once it has held ``patience`` times in a row."""
    announced = last = None
    run, since = 0, 0.0
    for moment, verdict in judged:
        if verdict.is_unknown != last:
            last, run, since = verdict.is_unknown, 0, moment.seconds
        run += 1
        if run >= patience and last != announced:
            announced = last
            yield {
                "event": "unknown" if last else "known",
                "frame": moment.frame,
                "time": round(moment.seconds, 3),
                "since": round(since, 3),
                **vars(verdict),
            }
