"""The model that is being served, which is replaced by a new one when its file changes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from openset.base.errors import OpensetError, warn
from openset.base.turns import version_of
from openset.executors.executor import Executor
from openset.model.verdict import COLUMNS
from openset.web.pages import embedded_json, render
from openset.web.pictures import ClosestExamples
from openset.web.serve.batching import Batcher
from openset.workflows.batch import Judging
from openset.workflows.drift import Stream
from openset.workflows.predict import verdicts

# How often the model's file is checked for a new version.
_SECONDS_BETWEEN_LOOKS = 0.5


class Service:
    """One loaded model, with everything that the server keeps for it.

    A request uses the service that was current when it started, even if the model is then replaced.

    Parameters
    ----------
    judging : Judging
        The model, with the false-alarm rate and the other options that make its final verdicts.
    executor : Executor
        Runs the model.

    Attributes
    ----------
    model : Model
        The model of ``judging``.
    expected_rate : float
        The share of known samples that are expected to be called unknown.
    stream : Stream
        Watches the latest samples for drift.
    batcher : Batcher
        Passes the requests' samples through the model.
    closest : ClosestExamples
        Finds the example that the server's page shows beside a sample.
    """

    def __init__(self, judging: Judging, executor: Executor) -> None:
        self.judging = judging
        self.model = judging.model
        self.expected_rate = self.model.calibration.expected_rate(judging.false_alarm)
        self.stream = Stream(self.model, judging.false_alarm)
        self.batcher = Batcher(self.model, executor, judging.false_alarm, self.stream)
        self.closest = ClosestExamples(self.model)
        if not self.model.modality.ready:  # its samples are not a table's rows
            # One made-up sample starts the network, so that the first request need not wait.
            verdicts(self.model, [np.eye(8, dtype=np.uint8)], executor)

    def page(self, title: str, *, keyed: bool) -> bytes | str:
        """Make the server's own page, on which files can be dropped.

        Parameters
        ----------
        title : str
            The page's heading, which is the name of the model's file.
        keyed : bool
            Whether the page asks for an API key.

        Returns
        -------
        bytes
            The HTML, in UTF-8.
        """
        return render(
            __package__,
            title=title,
            keyed=keyed,
            noun="table" if self.model.schema else self.model.modality.noun,
            flagged="Faulty" if self.model.has_maps else "Unknown",
            columns=embedded_json(list(COLUMNS)),
        )


class ModelFile:
    """A model's file, and the service for the last version of it that could be loaded.

    Parameters
    ----------
    path : Path
        The file to watch for new versions.
    start : callable
        Loads the file and returns a ``Service``. It is called now, and for each new version.

    Attributes
    ----------
    current : Service
        The service that answers new requests.
    """

    def __init__(self, path: Path, start: Callable[[], Service]) -> None:
        self.path = path
        self._start = start
        self._seen_version = version_of(path)
        self.current = start()

    @contextmanager
    def follow_changes(self, announce: Callable[[Service], None]) -> Iterator[None]:
        """Load each new version of the file in the background, while the ``with`` block runs.

        The old model goes on answering until the new one is ready, or if the new one cannot be
        loaded.

        Parameters
        ----------
        announce : callable
            Is called with the new ``Service`` each time that the model has been replaced.
        """
        ended = threading.Event()

        def follow() -> None:
            while not ended.wait(_SECONDS_BETWEEN_LOOKS):
                if self._reload_if_changed():
                    announce(self.current)

        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _reload_if_changed(self) -> bool:
        """Load the file if it has changed, and tell whether another model is now current."""
        version = version_of(self.path)
        if version in (None, self._seen_version):
            return False
        self._seen_version = version
        try:
            service = self._start()
        except OpensetError as error:  # it may be half copied, and will then change again
            warn(f"still serving the model {self.current.model.file_id}, since {error}")
            return False
        if service.model.file_id == self.current.model.file_id:
            return False
        self.current = service
        return True
