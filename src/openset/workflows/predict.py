"""Running a model on new samples, to get a verdict on each."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial

from openset.base import progress
from openset.executors.executor import Executor
from openset.model.model import Model
from openset.model.prediction import Prediction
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
    """Encode and score new samples, and give their predictions in order as they become ready.

    Parameters
    ----------
    model : Model
        The fitted model.
    sources : sequence, or ndarray of shape (n_samples, n_features)
        Paths, samples in memory, or the rows of a table.
    executor : Executor
        Says where the encoding and scoring run: on this machine, or on a cluster.
    false_alarm : float, optional
        The share of known samples that may be called unknown. By default it is the rate that was
        chosen when the model was fitted.
    digests : bool, default=False
        Whether to digest each file, so that a copy of a training file is also recognised by its
        content.

    Yields
    ------
    Prediction
        One for each source. That of an unreadable source has a verdict with an ``error``.

    Raises
    ------
    OpensetError
        If the sources are not of the model's kind, or the rate is invalid.
    """
    model.check_takes(sources)
    if executor.remote:  # the model is sent to each worker, which has no use for its thumbnails
        model = replace(model, samples=replace(model.samples, thumbnails=()))
    job = partial(_predictions, model, model.false_alarm(false_alarm), digests)
    stream = executor.map(job, sources, [Prediction, Verdict])
    if executor.remote:
        stream = progress.track(stream, "Scoring", len(sources))
    for prediction, source in zip(stream, sources, strict=True):
        if isinstance(source, str):
            yield replace(prediction, verdict=replace(prediction.verdict, path=str(source)))
        else:
            yield prediction


def verdicts(
    model: Model, sources: Sources, executor: Executor, false_alarm: float | None = None
) -> list[Verdict]:
    """Judge new samples, and return all their verdicts at once.

    Parameters
    ----------
    model : Model
        The fitted model.
    sources : sequence, or ndarray of shape (n_samples, n_features)
        Paths, samples in memory, or the rows of a table.
    executor : Executor
        Says where the encoding and scoring run: on this machine, or on a cluster.
    false_alarm : float, optional
        The share of known samples that may be called unknown. By default it is the rate that was
        chosen when the model was fitted.

    Returns
    -------
    list of Verdict
        One for each source, in order.

    Raises
    ------
    OpensetError
        If the sources are not of the model's kind, or the rate is invalid.

    Examples
    --------
    >>> import numpy as np
    >>> from openset.executors.executor import LocalExecutor
    >>> from openset.model.config import Config
    >>> from openset.samples.table import Samples
    >>> from openset.workflows.fit import fit
    >>> rows = np.random.default_rng(0).normal(size=(40, 2))
    >>> model = fit(Samples.of(rows, ["bolt"] * 40), Config(), LocalExecutor())
    >>> new_rows = np.array([[0.0, 0.0], [50.0, 50.0]])
    >>> [verdict.label for verdict in verdicts(model, new_rows, LocalExecutor())]
    ['bolt', 'unknown']
    """
    return [prediction.verdict for prediction in predict(model, sources, executor, false_alarm)]


def _predictions(
    model: Model, false_alarm: float, digests: bool, sources: Sources, executor: Executor
) -> Iterator[Prediction]:
    """Encode and score the sources where this is called. An executor runs it as its job."""
    executor = executor.with_picture_caching(pictures=model.config.thumbnails)
    encoded = model.encoder.encode(sources, executor, digests=digests)
    return model.predict(progress.track(encoded, "Scoring", len(sources)), false_alarm)
