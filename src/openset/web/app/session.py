"""The open project: its history, with Undo and Redo, and the model that follows it.

A step is saved first, so the page can show it at once. The worker then brings the model up to date.
"""

import threading
from collections.abc import Callable
from dataclasses import replace

from openset.base.errors import OpensetError
from openset.executors.executor import Executor
from openset.modalities.image.modality import Images
from openset.modalities.modality import Modality
from openset.modalities.registry import FileSelector
from openset.model.config import Config
from openset.web.app.actions import Action, SetRate
from openset.web.app.contents import Index
from openset.web.app.learned import Learned
from openset.web.app.learning import Learner
from openset.web.app.news import News, described, effect, has_effect, plain
from openset.web.app.photos import Photos
from openset.web.app.project import Project
from openset.web.app.state import Batch, State
from openset.web.app.worker import Job, Worker


class Session:
    """``find_job`` is asked for work whenever there is none. Any thread may call the methods."""

    def __init__(
        self,
        project: Project,
        index: Index,
        config: Config,
        executor: Executor,
        find_job: Callable[["Session"], Job | None],
    ) -> None:
        self.project = project
        self.root = index.root
        self.executor = executor
        self.photos = Photos(project, index)
        self.photos.discard_copies_but(project.taught_photos())
        self.learner = Learner(self.photos, config, executor)
        self.learned = Learned()
        self.news = News()
        self.steps = 0  # counts the news, so that the page can tell the same words twice apart
        self.version = 0  # counts all the changes that the page should draw
        self.is_moving_files = False
        self.lock = threading.Condition()
        self.worker = Worker(self.lock, self._learn, lambda: find_job(self))
        self._notes: list[str] = []  # of the job that is running
        self._is_in_job = False
        self._guesses: dict[str, str] = {}  # the model's labels when it was last up to date

    @property
    def state(self) -> State:
        return self.project.state

    @property
    def modality(self) -> Modality:
        features = self.learner.features
        return features.encoder.modality if features else Images(size=1)

    @property
    def noun(self) -> str:
        return "photo" if self.modality.pixels else self.modality.noun

    @property
    def selector(self) -> FileSelector:
        model = self.learned.model
        return model.selector() if model else FileSelector(files_only=True)

    def batch(self, number: int) -> Batch:
        if number not in self.state.batches:
            raise OpensetError("that batch is no longer there; choose another")
        return self.state.batches[number]

    def check_is_up_to_date(self) -> None:
        if self.worker.is_learning or self.worker.is_paused or not self.learned.model:
            raise OpensetError("it has not learned all of your answers yet; let it finish first")

    def start_job(self, run: Callable[[], None], *, can_cancel: bool = True) -> None:
        self.worker.submit(self.job(run, can_cancel=can_cancel))

    def job(self, run: Callable[[], None], *, can_cancel: bool = True) -> Job:
        """Make a job whose warnings become the notes on its step."""

        def with_notes() -> None:
            self._notes = []
            self._is_in_job = True
            try:
                run()
            finally:
                self._is_in_job = False
                self.photos.index.save()

        return Job(with_notes, can_cancel)

    def hear(self, warning: str) -> None:
        if self._is_in_job and threading.current_thread() is self.worker.thread:
            self._notes.append(plain(warning, self.root))

    def take_notes(self) -> list[str]:
        notes = list(dict.fromkeys(self._notes))
        self._notes = []
        return notes

    def do(self, action: Action, notes: list[str] | None = None, batch: int | None = None) -> None:
        """Take a new step, and tell of it."""
        with self.lock:
            done = self.project.done
            if isinstance(action, SetRate) and done and isinstance(done[-1], SetRate):
                done = done[:-1]  # moves of the slider in a row are one step
            after = State.after([*done, action])
            if not after.is_started:
                raise OpensetError("show it what you know first")
            if not after.classes:
                raise OpensetError("that would leave nothing known; it needs some good examples")
            self.go_to([*done, action], [])
            text = self.described(action)
            self.tell(News(text, "undo", notes or (), batch, has_effect(action)))

    def undo(self, action: Action, result: str = "", notes: list[str] | None = None) -> None:
        """Take a step out of the history, and keep it for Redo."""
        with self.lock:
            text = f"Undone: {self.described(action)} {result}".strip()
            done = [each for each in self.project.done if each is not action]
            self.go_to(done, [*self.project.undone, action])
            self.tell(News(text, "redo", notes or (), awaits_effect=has_effect(action)))

    def redo(self, action: Action) -> None:
        """Take the last undone step again, as ``action``."""
        with self.lock:
            self.go_to([*self.project.done, action], self.project.undone[:-1])
            self.tell(News(self.described(action), "undo", awaits_effect=has_effect(action)))

    def amend(self, action: Action, amended: Action | None) -> None:
        """Change or drop a step where it stands in the history, without making a new one."""
        with self.lock:
            steps = (amended if each is action else each for each in self.project.done)
            self.go_to([each for each in steps if each], self.project.undone)

    def go_to(self, done: list[Action], undone: list[Action]) -> None:
        with self.lock:
            self.project.save(done, undone)
            self.version += 1
            self.worker.learn_again()

    def tell(self, news: News) -> None:
        with self.lock:
            self.news = news
            self.steps += 1

    def described(self, action: Action) -> str:
        return described(action, self.state, self.root, self.noun)

    def _learn(self) -> None:
        state = self.state
        learned = self.learner.learned(state)
        guesses = learned.guesses(state.rate)
        self.photos.index.save()
        with self.lock:
            self.learned = learned
            self.version += 1
            if state is not self.state:
                return
            if self.news.awaits_effect:
                text = f"{self.news.text} {effect(self._guesses, guesses, state)}".strip()
                self.news = replace(self.news, text=text, awaits_effect=False)
            self._guesses = guesses
