"""The one thread that does a project's slow work: its jobs, and learning after each change.

Cancelling never takes back a step of the user's. A job makes its step only when it is done, so a
cancelled one leaves nothing. Cancelled learning is only paused, until the next step.
"""

import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from openset.base import progress
from openset.base.errors import OpensetError, cause_of

_IDLE_SECONDS = 1.0  # between looks for other work


class Cancelled(BaseException):
    """No handler of errors on the way up may take it for one."""


@dataclass
class Task:
    words: str
    total: int | None
    done: int = 0


@dataclass(frozen=True)
class Job:
    run: Callable[[], None]
    can_cancel: bool = True


class Worker:
    """``learn`` brings the model up to date. ``find_job`` is asked whenever there is no work."""

    def __init__(
        self,
        lock: threading.Condition,
        learn: Callable[[], None],
        find_job: Callable[[], Job | None],
    ) -> None:
        self.error = ""
        self.is_paused = False  # the model is behind, and stays so until it is asked for again
        self._lock = lock
        self._learning = Job(learn)
        self._find_job = find_job
        self._jobs: deque[Job] = deque()
        self._current: Job | None = None
        self._tasks: list[Task] = []
        self._is_behind = True
        self._is_cancelling = False
        self._is_stopping = False
        self.thread = threading.Thread(target=self._work, daemon=True)

    @property
    def is_learning(self) -> bool:
        return self._current is self._learning or (self._is_behind and not self.is_paused)

    @property
    def is_busy(self) -> bool:
        return bool(self._current or self._jobs or self.is_learning)

    @property
    def task(self) -> Task | None:
        """The outermost task, whose words are the app's own."""
        return next(iter(self._tasks), None)

    def learn_again(self) -> None:
        with self._lock:
            self._is_behind = True
            self.resume()

    def submit(self, job: Job) -> None:
        with self._lock:
            self._jobs.append(job)
            self.resume()

    def resume(self) -> None:
        with self._lock:
            self.error = ""
            self.is_paused = False
            self._lock.notify_all()

    def cancel(self) -> None:
        """Drop the jobs. Only if there are none is learning paused."""
        with self._lock:
            had_jobs = any(job.can_cancel for job in self._jobs)
            self._jobs = deque(job for job in self._jobs if not job.can_cancel)
            if self._current and not (had_jobs and self._current is self._learning):
                self._is_cancelling = self._current.can_cancel

    def stop(self) -> None:
        with self._lock:
            self._is_stopping = True
            self._jobs.clear()
            self.cancel()
            self._lock.notify_all()

    def _work(self) -> None:
        while not self._is_stopping:
            if job := self._next_job():
                self._run(job)
            elif not (self.is_paused or self._is_stopping) and (found := self._find_job()):
                with self._lock:
                    self._jobs.append(found)

    def _next_job(self) -> Job | None:
        with self._lock:
            self._lock.wait_for(lambda: self.is_busy or self._is_stopping, _IDLE_SECONDS)
            if self._is_stopping:
                return None
            if self.is_learning:
                self._is_behind = False
                self._current = self._learning
            elif self._jobs:
                self._current = self._jobs.popleft()
            return self._current

    def _run(self, job: Job) -> None:
        error = None
        try:
            with progress.listening(self._task):
                job.run()
        except Cancelled:
            error = ""
        except OpensetError as refusal:
            error = str(refusal)
        except (OSError, MemoryError) as failure:
            error = cause_of(failure)
        except Exception as fault:  # noqa: BLE001 - the page must hear of it, and go on
            traceback.print_exc()
            error = f"something went wrong inside the app ({cause_of(fault)}); please report it"
        with self._lock:
            # A step that was taken meanwhile may have mended whatever stopped the learning.
            is_outdated = job is self._learning and self._is_behind and bool(error)
            if error is not None and not is_outdated:
                self.error = error
                if job is self._learning:
                    self._is_behind = True
                    self.is_paused = True
            self._current = None
            self._is_cancelling = False
            self._lock.notify_all()

    @contextmanager
    def _task(self, words: str, total: int | None) -> Iterator[Callable[[], None]]:
        def advance(steps: int = 1) -> None:
            if self._is_cancelling:
                raise Cancelled
            task.done += steps

        task = Task(words, total)
        advance(0)
        self._tasks = [*self._tasks, task]
        try:
            yield advance
        finally:
            self._tasks = [each for each in self._tasks if each is not task]
