"""The user's actions, and the one thread that brings the model up to date after them.

An action is saved first, so the page can show it at once. If the model cannot follow, or the user
cancels, the project goes back to where the model last was.
"""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from openset.base import progress
from openset.base.errors import OpensetError, cause_of
from openset.modalities.registry import FileSelector
from openset.model.verdict import UNKNOWN
from openset.samples.folders import find_classes, find_inputs
from openset.samples.table import name_key
from openset.web.app.learning import Learned, Learner
from openset.web.app.places import Root
from openset.web.app.project import Action, Project, State
from openset.web.app.saving import final_verdicts
from openset.workflows.sorting import RECORD, Sorter, unsort

_MOST_NAME = 100  # characters


class _Cancelled(BaseException):
    """No handler of errors on the way up may take it for one."""


@dataclass
class Task:
    words: str
    total: int | None = None
    done: int = 0


class Session:
    def __init__(self, root: Root, project: Project, learner: Learner) -> None:
        self.root, self.project, self.learner = root, project, learner
        self.learned, self.notes, self.error = Learned(), list[str](), ""
        self.tasks: list[Task] = []
        self.lock = threading.Condition()
        self.version, self._wanted, self._reached, self._cancelled = 0, 1, 0, False
        self._settled = None if project.done else (project.done, project.undone)
        self._job: Callable[[], None] | None = None
        self._refresh()
        threading.Thread(target=self._work, daemon=True).start()

    @property
    def busy(self) -> bool:
        return self._wanted != self._reached

    def add_folder(self, action: Action) -> None:
        """Take a folder's files: as examples, as a pile to be grouped, or as new ones to check."""
        self.notes, folder = [], str(self.root.folder(action.name))
        selector = self.learned.model.selector() if self.learned.model else FileSelector()
        learning = action.kind == "learn"
        found = find_classes(folder, selector) if learning else find_inputs([folder], selector)
        found = self.root.files_of(found)
        with self.lock:
            if action.kind == "check" and not self.state.first:
                raise OpensetError("show it what you know first")
            moved = dict(zip(self.paths, self.project.files, strict=True))
            files = self.project.numbers([moved.get(p) or self.root.name_of(p) for p in found.ids])
            names = {name: self._label(str(name)) for name in found.classes}
            labels = [names[name] for name in found.label_names] if learning else []
            groups = found.group_keys.tolist() if found.group_keys.any() else []
            self._do(action.model_copy(update={"files": files, "labels": labels, "groups": groups}))

    def answer(self, action: Action) -> None:
        """Take any action that needs no look at the folders."""
        with self.lock:
            if not self.state.first or not all(0 <= n < len(self.paths) for n in action.files):
                raise OpensetError("the page is out of date; reload it")
            if action.kind == "sort":
                raise OpensetError("sorting has a route of its own")
            if action.kind in ("label", "rename"):
                label = self._label("".join(action.labels[:1]), renaming=action.name)
                action = action.model_copy(update={"labels": [label]})
            self._do(action)

    def sort(self, *, move: bool) -> None:
        """Sort the files into a folder of their own, by the user's answers and the model's."""

        def job() -> None:
            sorter = Sorter(self.root.path / name, classes, move=move)
            sorter.place_all(verdicts)
            self.notes = [f"{'moved' if move else 'copied'} the files into {sorter.folder}"]

        with self.lock:
            if self.busy or not self.learned.model:
                raise OpensetError("the model is still learning; sort once that is done")
            verdicts = final_verdicts(self.learned, self.state, self.paths)
            verdicts = [each for each in verdicts if self.root.holds(str(each.path))]
            name, classes, self._job = self.root.new_folder("sorted"), self.state.classes, job
            self._do(Action(kind="sort", name=name))

    def undo(self) -> None:
        with self.lock:
            done, undone = self.project.done, self.project.undone
            if done and not (self.busy and done[-1].kind == "sort"):
                self._go_to(done[:-1], [] if done[-1].kind == "sort" else [*undone, done[-1]])

    def redo(self) -> None:
        with self.lock:
            if undone := self.project.undone:
                self._go_to([*self.project.done, undone[-1]], undone[:-1])

    def cancel(self) -> None:
        with self.lock:
            self._cancelled = self.busy

    def _label(self, name: str, renaming: str = "") -> str:
        """Check a name, and spell it as a group that already has it does."""
        if not (name := name_key(name).strip()) or len(name) > _MOST_NAME:
            raise OpensetError(f"give the group a name of up to {_MOST_NAME} letters")
        others = [each for each in (UNKNOWN, *self.state.classes) if each != renaming]
        return next((each for each in others if each.casefold() == name.casefold()), name)

    def _do(self, action: Action) -> None:
        done = self.project.done
        if action.kind == "rate" and done and done[-1].kind == "rate":  # one drag is one step
            done = done[:-1]
        self._go_to([*done, action], [])

    def _go_to(self, done: list[Action], undone: list[Action]) -> None:
        for action in reversed(self.project.done):
            leaving = action.kind == "sort" and action not in done
            if leaving and (self.root.path / action.name / RECORD).exists():
                unsort(folder := self.root.folder(action.name))
                if not any(folder.iterdir()):
                    folder.rmdir()
        self.project.save(done, undone)
        self.error, self._wanted = "", self._wanted + 1
        self._refresh()
        self.lock.notify()

    def _refresh(self) -> None:
        self.state: State = self.project.state()
        self.paths = self.root.paths(self.project.files, self.state.sorted_into)
        self.version += 1

    def _work(self) -> None:
        while True:
            with self.lock:
                self.lock.wait_for(lambda: self.busy)
                wanted, history = self._wanted, (self.project.done, self.project.undone)
                state, paths, job, self._job = self.state, self.paths, self._job, None
            try:
                with progress.listening(self._task):
                    if self._group_a_pile(history[0], state, paths):
                        continue
                    if job:
                        job()
                    learned = self.learner.learned(state, paths)
                with self.lock:
                    self.learned, self._settled, self._reached = learned, history, wanted
                    self._cancelled &= self.busy
                    self._refresh()
            except (_Cancelled, OpensetError, OSError, MemoryError) as error:
                self._fall_back("" if isinstance(error, _Cancelled) else cause_of(error))
            except Exception as error:  # noqa: BLE001 - the page must hear of it, and go on
                traceback.print_exc()
                self._fall_back(f"a fault in openset ({cause_of(error)}); please report it")

    def _group_a_pile(self, done: list[Action], state: State, paths: list[str]) -> bool:
        """Make the first pile an ordinary set of examples, so that its groups stay as they are."""
        for pile in (action for action in done if action.kind == "pile"):
            labels = self.learner.grouped(state, paths, pile.files)
            named = pile.model_copy(update={"kind": "learn", "labels": labels})
            with self.lock:
                now = [named if action is pile else action for action in self.project.done]
                self._go_to(now, self.project.undone)
            return True
        return False

    def _fall_back(self, error: str) -> None:
        with self.lock:
            self._cancelled, self._job = False, None
            try:
                if self._settled:
                    self._go_to(*self._settled)
            except (OpensetError, OSError) as failure:
                error = cause_of(failure)
            self.error, self._reached = error, self._wanted
            self._refresh()

    @contextmanager
    def _task(self, words: str, total: int | None) -> Iterator[Callable[[], None]]:
        def advance(steps: int = 1) -> None:
            if self._cancelled:
                raise _Cancelled
            task.done += steps

        task = Task(words, total)
        advance(0)
        self.tasks = [*self.tasks, task]
        try:
            yield advance
        finally:
            self.tasks = [each for each in self.tasks if each is not task]
