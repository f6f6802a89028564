"""The one thread that does a project's slow work: its jobs, and learning after each change.

Cancelling never takes back a step of the user's. A job takes its step only when it is done, so a
cancelled job leaves nothing behind. Cancelled learning is only paused, until the next step.
"""

import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from openset.base import progress
from openset.base.errors import OpensetError, cause_of

# An idle worker looks for work, such as new files in a followed folder, once in this many seconds.
_IDLE_SECONDS = 1.0


class Cancelled(BaseException):
    """Stops a job that the user has cancelled, at its next report of progress.

    It is not an ``Exception``, so that no handler of errors on the way up catches it.
    """


@dataclass
class Task:
    """The progress of one stage of a job, as the page shows it.

    Attributes
    ----------
    words : str
        What is being done, such as "Learning".
    total : int or None
        The number of items to do, or None if that is not known.
    done : int, default=0
        The number of items that are done.
    """

    words: str
    total: int | None
    done: int = 0


@dataclass(frozen=True)
class Job:
    """A piece of slow work for the worker.

    Attributes
    ----------
    run : callable
        Does the work. It takes no arguments.
    can_cancel : bool, default=True
        Whether the user's Cancel stops it.
    """

    run: Callable[[], None]
    can_cancel: bool = True


class Worker:
    """Runs a project's jobs one at a time. Learning goes before any job that is waiting.

    Parameters
    ----------
    lock : threading.Condition
        The session's lock. It is notified when there is new work, and when a job ends.
    learn : callable
        Brings the model up to date with the project's state.
    find_job : callable
        Is called whenever there is no work, and returns a ``Job`` or None.

    Attributes
    ----------
    error : str
        Why the last job or the learning failed, or an empty string.
    is_paused : bool
        Whether learning was cancelled or has failed. The model then stays behind until ``resume``.
    thread : threading.Thread
        The thread that does the work. The owner starts it.
    """

    def __init__(
        self,
        lock: threading.Condition,
        learn: Callable[[], None],
        find_job: Callable[[], Job | None],
    ) -> None:
        self.error = ""
        self.is_paused = False
        self._lock = lock
        self._learning = Job(learn)
        self._find_job = find_job
        self._jobs: deque[Job] = deque()
        self._current: Job | None = None
        self._tasks: list[Task] = []
        self._is_behind = True  # whether learning must be started, or started again
        self._is_cancelling = False
        self._is_stopping = False
        self.thread = threading.Thread(target=self._work, daemon=True)

    @property
    def is_learning(self) -> bool:
        """Whether the model is being brought up to date, or is about to be."""
        return self._current is self._learning or (self._is_behind and not self.is_paused)

    @property
    def is_busy(self) -> bool:
        """Whether any job or learning is running or waiting."""
        return bool(self._current or self._jobs or self.is_learning)

    @property
    def task(self) -> Task | None:
        """The outermost task under way, if any. The tasks inside it are worded for the commands."""
        return next(iter(self._tasks), None)

    def learn_again(self) -> None:
        """Note that the model is behind the project's state, and have it brought up to date."""
        with self._lock:
            self._is_behind = True
            self.resume()

    def submit(self, job: Job) -> None:
        """Queue a job, and resume learning if that was paused.

        Parameters
        ----------
        job : Job
            The work, which runs after the jobs that are already waiting.
        """
        with self._lock:
            self._jobs.append(job)
            self.resume()

    def resume(self) -> None:
        """Clear the last error, and go on with learning if that was paused."""
        with self._lock:
            self.error = ""
            self.is_paused = False
            self._lock.notify_all()

    def cancel(self) -> None:
        """Cancel the jobs that can be cancelled. Learning is paused only if no such job waits."""
        with self._lock:
            had_jobs = any(job.can_cancel for job in self._jobs)
            self._jobs = deque(job for job in self._jobs if not job.can_cancel)
            if self._current and not (had_jobs and self._current is self._learning):
                self._is_cancelling = self._current.can_cancel

    def stop(self) -> None:
        """Drop the waiting jobs, cancel the running one if possible, and let the thread end."""
        with self._lock:
            self._is_stopping = True
            self._jobs.clear()
            self.cancel()
            self._lock.notify_all()

    def _work(self) -> None:
        while not self._is_stopping:
            job = self._next_job()
            if job:
                self._run(job)
            elif not (self.is_paused or self._is_stopping):
                new_job = self._find_job()
                if new_job:
                    with self._lock:
                        self._jobs.append(new_job)

    def _next_job(self) -> Job | None:
        """Wait a moment for work, and make it the current job. Give None if there is none."""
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
        """Run a job, and keep the reason for the page if it fails."""
        error = ""
        was_cancelled = False
        try:
            with progress.listening(self._track_task):
                job.run()
        except Cancelled:
            was_cancelled = True
        except OpensetError as refusal:
            error = str(refusal)
        except (OSError, MemoryError) as failure:
            error = cause_of(failure)
        except Exception as fault:  # noqa: BLE001 - the page must hear of it, and go on
            traceback.print_exc()
            error = f"something went wrong inside the app ({cause_of(fault)}); please report it"
        with self._lock:
            # If the user changed the project while it was learning, that may have mended the cause
            # of a failure. The learning is then tried again, and no error is shown.
            will_retry = job is self._learning and self._is_behind
            if was_cancelled or (error and not will_retry):
                self.error = error
                if job is self._learning:
                    self._is_behind = True
                    self.is_paused = True
            self._current = None
            self._is_cancelling = False
            self._lock.notify_all()

    @contextmanager
    def _track_task(self, words: str, total: int | None) -> Iterator[Callable[[], None]]:
        """Track a task's progress for the page. Each report of progress is a chance to cancel."""

        def advance(steps: int = 1) -> None:
            if self._is_cancelling:
                raise Cancelled
            task.done += steps

        task = Task(words, total)
        advance(0)  # the start of a task is a chance to cancel too
        # The list is replaced and never changed, since other threads read it.
        self._tasks = [*self._tasks, task]
        try:
            yield advance
        finally:
            self._tasks = [other for other in self._tasks if other is not task]
