"""The model that is being served, which gives way to a new one when its file changes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from openset.base.errors import OpensetError, warn
from openset.base.turns import version_of
from openset.executors.executor import Executor
from openset.model.verdict import COLUMNS
from openset.web.pages import embedded, render
from openset.web.pictures import ClosestExamples
from openset.web.serve.batching import Batcher
from openset.workflows.batch import Judging
from openset.workflows.drift import Stream
from openset.workflows.predict import verdicts

_SECONDS_BETWEEN_LOOKS = 0.5


class Service:
    """All that belongs to one model. A request keeps to the service that it started with."""

    def __init__(self, judging: Judging, executor: Executor) -> None:
        self.judging = judging
        self.model = judging.model
        self.expected_rate = self.model.calibration.expected_rate(judging.false_alarm)
        self.stream = Stream(self.model, judging.false_alarm)
        self.batcher = Batcher(self.model, executor, judging.false_alarm, self.stream)
        self.closest = ClosestExamples(self.model)
        if not self.model.modality.ready:
            verdicts(self.model, [np.eye(8, dtype=np.uint8)], executor)  # starts the network

    def page(self, title: str, *, keyed: bool) -> bytes | str:
        """Make the page that files can be dropped on."""
        return render(
            __package__,
            title=title,
            keyed=keyed,
            noun="table" if self.model.schema else self.model.modality.noun,
            flagged="Faulty" if self.model.has_maps else "Unknown",
            columns=embedded([*COLUMNS]),
        )


class ModelFile:
    """A model's file, and the ``current`` service, which ``start`` has made from it."""

    def __init__(self, path: Path, start: Callable[[], Service]) -> None:
        self.path = path
        self._start = start
        self._seen = version_of(path)
        self.current = start()

    @contextmanager
    def followed(self, announce: Callable[[Service], None]) -> Iterator[None]:
        """Take up each new version of the file. The old model answers until the new one runs."""
        ended = threading.Event()

        def follow() -> None:
            while not ended.wait(_SECONDS_BETWEEN_LOOKS):
                if self._take_up_change():
                    announce(self.current)

        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _take_up_change(self) -> bool:
        version = version_of(self.path)
        if version in (None, self._seen):
            return False
        self._seen = version
        try:
            service = self._start()
        except OpensetError as error:  # it may be half copied, and will then change again
            warn(f"still serving the model {self.current.model.file_id}, since {error}")
            return False
        if service.model.file_id == self.current.model.file_id:
            return False
        self.current = service
        return True
