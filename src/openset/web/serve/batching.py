"""Batching for the server: requests that are waiting at the same time share a pass of the model."""

import asyncio
import threading
import traceback
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from openset.base.errors import cause_of
from openset.executors.executor import Executor
from openset.model.model import Model
from openset.model.prediction import Prediction
from openset.model.verdict import Verdict
from openset.samples.files import NamedContent
from openset.workflows.drift import Stream
from openset.workflows.predict import predict

# Two batches run at once, so that one can start while the last images of the other finish.
_BATCHES_AT_ONCE = 2
# A batch is full once it has this many images for each of the executor's lanes, by device. The
# lanes are the passes of the network that can run at once.
_IMAGES_A_LANE = {"cpu": 4, "cuda": 64, "mps": 32}


class _Request(NamedTuple):
    """The samples of one request, and the future that will hold their predictions."""

    files: Sequence[NamedContent]
    answer: "asyncio.Future[list[Prediction]]"


class Batcher:
    """Joins the waiting requests of one event loop into batches.

    No request is held back for others to arrive. Batches form only while the model is busy.

    Parameters
    ----------
    model : Model
        The model that scores the samples.
    executor : Executor
        Runs the model. Its device and its number of lanes set the size of a batch.
    false_alarm : float
        The false-alarm rate at which samples are called unknown.
    stream : Stream
        The drift monitor, which is shown every prediction.
    """

    def __init__(
        self, model: Model, executor: Executor, false_alarm: float, stream: Stream
    ) -> None:
        self._stream = stream
        self._stream_lock = threading.Lock()  # two batches may finish at once
        self._model = model
        self._executor = executor
        self._false_alarm = false_alarm
        self._full_batch_size = executor.lanes * _IMAGES_A_LANE[executor.device]
        self._waiting: deque[_Request] = deque()
        self._running: set[asyncio.Task[None]] = set()

    async def predict(self, files: Sequence[NamedContent]) -> list[Prediction]:
        """Score one request's samples, together with those of other waiting requests.

        Parameters
        ----------
        files : sequence of NamedContent
            The uploaded files, or the rows of uploaded tables.

        Returns
        -------
        list of Prediction
            A prediction for each sample, in order. One that failed has an error in its verdict.
        """
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append(_Request(files, answer))
        self._start_batch()
        # A cancelled request must not cancel its future, or setting the batch's results would fail.
        rows: list[Prediction] = await asyncio.shield(answer)
        return rows

    def _start_batch(self, finished: "asyncio.Task[None] | None" = None) -> None:
        """Start a batch if requests wait and there is room. Called again whenever a batch ends."""
        self._running -= {finished}
        if self._waiting and len(self._running) < _BATCHES_AT_ONCE:
            batch: list[_Request] = []
            size = 0
            while self._waiting and size < self._full_batch_size:
                request = self._waiting.popleft()
                batch.append(request)
                size += len(request.files)
            task = asyncio.create_task(self._answer_batch(batch))
            self._running.add(task)
            task.add_done_callback(self._start_batch)

    async def _answer_batch(self, batch: list[_Request]) -> None:
        """Score the files of all these requests in one thread, and hand each request its own."""
        all_files = [file for request in batch for file in request.files]
        rows = iter(await asyncio.to_thread(self._predict_files, all_files))
        for request in batch:
            request.answer.set_result([next(rows) for _ in request.files])

    def _predict_files(self, files: Sequence[NamedContent]) -> list[Prediction]:
        """Score a batch. If that fails, score each file alone, so that only the bad one fails."""
        try:
            predictions = list(predict(self._model, files, self._executor, self._false_alarm))
            with self._stream_lock:
                return list(self._stream.watching(predictions))
        except Exception as error:  # noqa: BLE001 - whatever one file does, the others are answered
            if len(files) > 1:
                return [prediction for file in files for prediction in self._predict_files([file])]
            traceback.print_exc()
            cause = f"could not be judged: {cause_of(error)}"
            return [Prediction(Verdict(path=str(files[0]), error=cause))]
