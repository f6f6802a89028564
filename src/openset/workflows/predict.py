"""From a model and new samples to a verdict on each."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial

from openset.base import progress
from openset.executors.executor import Executor
from openset.model.model import Model, Prediction
from openset.model.verdict import Verdict
from openset.samples.table import Sources


def predict(
    model: Model,
    sources: Sources,
    executor: Executor,
    false_alarm: float | None = None,
    *,
    digests: bool = False,
) -> Generator[Prediction, None, None]:
    """Give one prediction a sample, in order, as they become ready.

    With ``digests`` a copy of a training file is known by its content too.
    """
    model.check_takes(sources)
    if executor.remote:
        model = replace(model, samples=replace(model.samples, thumbnails=()))
    job = partial(_predictions, model, model.false_alarm(false_alarm), digests)
    stream = executor.map(job, sources, [Prediction, Verdict])
    stream = progress.track(stream, "Scoring", len(sources)) if executor.remote else stream
    for each, source in zip(stream, sources, strict=True):
        named = isinstance(source, str)
        yield replace(each, verdict=replace(each.verdict, path=str(source))) if named else each


def verdicts(
    model: Model, sources: Sources, executor: Executor, false_alarm: float | None = None
) -> list[Verdict]:
    return [each.verdict for each in predict(model, sources, executor, false_alarm)]


def _predictions(
    model: Model, false_alarm: float, digests: bool, sources: Sources, executor: Executor
) -> Iterator[Prediction]:
    executor = executor.caching(pictures=model.config.thumbnails)
    encoded = model.encoder.encode(sources, executor, digests=digests)
    return model.predict(progress.track(encoded, "Scoring", len(sources)), false_alarm)
