"""Requests that wait together go through the model together."""

import asyncio
import threading
import traceback
from collections import deque
from collections.abc import Sequence

from openset.base.errors import cause_of
from openset.executors.executor import Executor
from openset.model.model import Model, Prediction
from openset.model.verdict import Verdict
from openset.samples.files import Held
from openset.workflows.drift import Stream
from openset.workflows.predict import predict

_BATCHES_AT_ONCE = 2  # the next one starts while the last images of another finish
_IMAGES_A_LANE = {"cpu": 4, "cuda": 64, "mps": 32}

_Waiting = tuple[Sequence[Held], "asyncio.Future[list[Prediction]]"]


class Batcher:
    """It batches the requests of one event loop. No request waits for others to arrive."""

    def __init__(
        self, model: Model, executor: Executor, false_alarm: float, stream: Stream
    ) -> None:
        self._stream, self._turn = stream, threading.Lock()
        self._model, self._executor, self._false_alarm = model, executor, false_alarm
        self._enough = executor.lanes * _IMAGES_A_LANE[executor.device]
        self._waiting: deque[_Waiting] = deque()
        self._running: set[asyncio.Task[None]] = set()

    async def predict(self, files: Sequence[Held]) -> list[Prediction]:
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((files, answer))
        self._start()
        rows: list[Prediction] = await asyncio.shield(answer)
        return rows

    def _start(self, finished: "asyncio.Task[None] | None" = None) -> None:
        self._running -= {finished}
        if self._waiting and len(self._running) < _BATCHES_AT_ONCE:
            batch: list[_Waiting] = []
            while self._waiting and sum(len(files) for files, _ in batch) < self._enough:
                batch.append(self._waiting.popleft())
            self._running.add(task := asyncio.create_task(self._answer(batch)))
            task.add_done_callback(self._start)

    async def _answer(self, batch: list[_Waiting]) -> None:
        together = [file for files, _ in batch for file in files]
        rows = iter(await asyncio.to_thread(self._predictions, together))
        for files, answer in batch:
            answer.set_result([next(rows) for _ in files])

    def _predictions(self, files: Sequence[Held]) -> list[Prediction]:
        try:
            found = list(predict(self._model, files, self._executor, self._false_alarm))
            with self._turn:
                return [*self._stream.watching(found)]
        except Exception as error:  # noqa: BLE001 - whatever one file does, the others are answered
            if len(files) > 1:
                return [each for file in files for each in self._predictions([file])]
            traceback.print_exc()
            why = f"could not be judged: {cause_of(error)}"
            return [Prediction(Verdict(path=str(files[0]), error=why))]
