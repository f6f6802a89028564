"""The open project: its history, with Undo and Redo, and the model that follows that history.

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
from openset.web.app.news import News, describe_action, describe_effect, has_effect, plain_sentence
from openset.web.app.photos import Photos
from openset.web.app.project import Project
from openset.web.app.state import Batch, State
from openset.web.app.worker import Job, Worker


class Session:
    """The open project, with its model and its worker. Any thread may call the methods.

    Parameters
    ----------
    project : Project
        The project to work on. Its copies of photos that it no longer needs are deleted.
    index : Index
        The index of the root folder, which all projects share.
    config : Config
        The settings for a new model, such as its backbone.
    executor : Executor
        Runs the encoder.
    find_job : callable
        Is called with this session whenever the worker is idle, and returns a ``Job`` or None.

    Attributes
    ----------
    root : Root
        The folder that the app was opened on.
    photos : Photos
        Finds and reads the project's photos.
    learner : Learner
        Fits the model, in the worker's thread.
    learned : Learned
        The latest model and its predictions, which may be behind the state.
    news : News
        What the page says about the last step.
    news_serial : int
        Counts the news, so that the page notices new news even if the words are the same.
    version : int
        Counts the changes after which the page must ask for a new overview.
    is_moving_files : bool
        Whether a sort, or the undoing of one, is waiting or under way.
    lock : threading.Condition
        Guards the history and the worker's queue. It is notified whenever a job ends.
    worker : Worker
        Does the slow work. Its thread has not been started yet.
    """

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
        self.photos.discard_copies_except(project.taught_photos())
        self.learner = Learner(self.photos, config, executor)
        self.learned = Learned()
        self.news = News()
        self.news_serial = 0
        self.version = 0
        self.is_moving_files = False
        self.lock = threading.Condition()
        self.worker = Worker(self.lock, self._learn, lambda: find_job(self))
        self._notes: list[str] = []  # the warnings of the job that is running
        self._is_in_job = False
        self._guesses: dict[str, str] = {}  # the model's labels when it was last up to date

    @property
    def state(self) -> State:
        """The project's state after its last action."""
        return self.project.state

    @property
    def modality(self) -> Modality:
        """The kind of sample that the project holds. Until there is an encoder, it is images."""
        features = self.learner.features
        return features.encoder.modality if features else Images(size=1)

    @property
    def noun(self) -> str:
        """The word for one sample in messages, such as "photo" or "graph"."""
        return "photo" if self.modality.pixels else self.modality.noun

    @property
    def selector(self) -> FileSelector:
        """Chooses the files that count as samples: once there is a model, those it can read."""
        model = self.learned.model
        return model.selector() if model else FileSelector(files_only=True)

    def batch(self, number: int) -> Batch:
        """Look up a batch that the page has named.

        Parameters
        ----------
        number : int
            The batch's number.

        Returns
        -------
        Batch
            The batch in the present state.

        Raises
        ------
        OpensetError
            If there is no such batch, as after Undo.
        """
        if number not in self.state.batches:
            raise OpensetError("that batch is no longer there; choose another")
        return self.state.batches[number]

    def check_is_up_to_date(self) -> None:
        """Refuse to go on unless the model has learned every step.

        Raises
        ------
        OpensetError
            If there is no model, or learning is under way or paused.
        """
        if self.worker.is_learning or self.worker.is_paused or not self.learned.model:
            raise OpensetError(
                "the model has not learned all of your answers yet; let it finish first"
            )

    def start_job(self, run: Callable[[], None], *, can_cancel: bool = True) -> None:
        """Queue slow work for the worker's thread, and return at once.

        Parameters
        ----------
        run : callable
            The work. If it raises an error, the page shows the message.
        can_cancel : bool, default=True
            Whether the user's Cancel stops it.
        """
        self.worker.submit(self.make_job(run, can_cancel=can_cancel))

    def make_job(self, run: Callable[[], None], *, can_cancel: bool = True) -> Job:
        """Wrap slow work as a job that collects its warnings, and saves the index when it ends.

        Parameters
        ----------
        run : callable
            The work. It can call ``take_notes`` for the warnings that it has raised so far.
        can_cancel : bool, default=True
            Whether the user's Cancel stops it.

        Returns
        -------
        Job
            The job, which has not been queued.
        """

        def with_notes() -> None:
            self._notes = []
            self._is_in_job = True
            try:
                run()
            finally:
                self._is_in_job = False
                self.photos.index.save()

        return Job(with_notes, can_cancel)

    def record_warning(self, warning: str) -> None:
        """Keep a warning as a note for the user, if it comes from a job. Others are dropped.

        Parameters
        ----------
        warning : str
            The message of an ``OpensetWarning`` that the calling thread has raised.
        """
        if self._is_in_job and threading.current_thread() is self.worker.thread:
            self._notes.append(plain_sentence(warning, self.root))

    def take_notes(self) -> list[str]:
        """Hand over the warnings of the running job, and forget them.

        Returns
        -------
        list of str
            Each different warning once, as a sentence for the page.
        """
        notes = list(dict.fromkeys(self._notes))
        self._notes = []
        return notes

    def do(self, action: Action, notes: list[str] | None = None, batch: int | None = None) -> None:
        """Take a new step: save it, tell the user, and have the model learn it.

        Steps that were undone can no longer be redone afterwards.

        Parameters
        ----------
        action : Action
            The step to add to the history.
        notes : list of str or None, default=None
            Warnings to show with the news of the step.
        batch : int or None, default=None
            The number of a batch that the page should now show, if any.

        Raises
        ------
        OpensetError
            If the project would have no good examples after the step, or cannot be saved.
        """
        with self.lock:
            done = self.project.done
            if isinstance(action, SetRate) and done and isinstance(done[-1], SetRate):
                done = done[:-1]  # moves of the slider in a row are one step
            after = State.after([*done, action])
            if not after.is_started:
                raise OpensetError("this project has no examples yet; add a folder of them first")
            if not after.classes:
                raise OpensetError("that would leave nothing known; keep some good examples")
            self._set_history([*done, action], [])
            text = self.describe(action)
            self.announce(News(text, "undo", notes or (), batch, has_effect(action)))

    def undo(self, action: Action, result: str = "", notes: list[str] | None = None) -> None:
        """Take a step out of the history, and keep it for Redo.

        Parameters
        ----------
        action : Action
            The step, which must be the very object that the history holds.
        result : str, default=""
            A further sentence for the news, such as how many files were put back.
        notes : list of str or None, default=None
            Warnings to show with the news.
        """
        with self.lock:
            text = f"Undone: {self.describe(action)} {result}".strip()
            done = [step for step in self.project.done if step is not action]
            self._set_history(done, [*self.project.undone, action])
            self.announce(News(text, "redo", notes or (), awaits_effect=has_effect(action)))

    def redo(self, action: Action) -> None:
        """Take the last undone step again.

        Parameters
        ----------
        action : Action
            That step, or a changed copy of it, as when a sort needs another folder.
        """
        with self.lock:
            self._set_history([*self.project.done, action], self.project.undone[:-1])
            self.announce(News(self.describe(action), "undo", awaits_effect=has_effect(action)))

    def amend(self, action: Action, amended: Action | None) -> None:
        """Change or drop a step where it stands in the history, without making a new step.

        Parameters
        ----------
        action : Action
            The step, which must be the very object that the history holds.
        amended : Action or None
            What takes its place, or None to drop it.
        """
        with self.lock:
            steps = (amended if step is action else step for step in self.project.done)
            self._set_history([step for step in steps if step], self.project.undone)

    def _set_history(self, done: list[Action], undone: list[Action]) -> None:
        """Save a new history, and have the page and the model catch up with it."""
        with self.lock:
            self.project.save(done, undone)
            self.version += 1
            self.worker.learn_again()

    def announce(self, news: News) -> None:
        """Replace what the page says about the last step.

        Parameters
        ----------
        news : News
            The new text, with its notes and its offer of Undo or Redo.
        """
        with self.lock:
            self.news = news
            self.news_serial += 1

    def describe(self, action: Action) -> str:
        """Word an action for the user.

        Parameters
        ----------
        action : Action
            A step of this project.

        Returns
        -------
        str
            A sentence in the past tense, with labels worded as they are in the present state.
        """
        return describe_action(action, self.state, self.root, self.noun)

    def _learn(self) -> None:
        """Bring the model up to date, and add to the news which verdicts have changed."""
        state = self.state
        learned = self.learner.learn(state)
        guesses = learned.guesses(state.rate)
        self.photos.index.save()
        with self.lock:
            self.learned = learned
            self.version += 1
            if state is not self.state:  # another step was taken meanwhile, and is learned next
                return
            if self.news.awaits_effect:
                effect = describe_effect(self._guesses, guesses, state)
                text = f"{self.news.text} {effect}".strip()
                self.news = replace(self.news, text=text, awaits_effect=False)
            self._guesses = guesses
