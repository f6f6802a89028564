"""All the projects that are kept for one root folder, of which one is open.

WORK/projects/ID/   is a project, as project.py describes it
WORK/open           holds the id of the project that was opened last
WORK/index.json     spares reading the files again, as contents.py describes it
"""

import json
import secrets
import shutil
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openset.base.atomic import make_folder, replacing
from openset.base.errors import OpensetError, OpensetWarning
from openset.executors.executor import Executor
from openset.model.config import Config
from openset.web.app import batches
from openset.web.app.contents import Index
from openset.web.app.migration import migrate
from openset.web.app.news import News, plain
from openset.web.app.places import Root
from openset.web.app.project import FILE, Project
from openset.web.app.session import Session

_MOST_LETTERS = 100  # of a project's name
_STOPPING_SECONDS = 5  # for the work to come to an end; a kill after that loses nothing
_MIGRATED = "first"  # the id of the project that format 1 kept


@dataclass(frozen=True)
class Listed:
    id: str
    name: str
    changed: float  # in seconds since 1970


class Workspace:
    def __init__(self, root: Root, config: Config, executor: Executor) -> None:
        self.root = root
        self.index = Index(root)
        self._config = config
        self._executor = executor
        self._folder = root.own / "projects"
        self._switching = threading.RLock()
        make_folder(self._folder)
        self._migrate()
        try:
            self.session = self._begin(self._last_opened())
        except OpensetError as error:
            self.session = self._begin(self._blank())
            self.session.tell(News(notes=[plain(str(error), root)]))

    def projects(self) -> list[Listed]:
        """List the projects, the last changed first. One that is damaged goes by its id."""
        found = []
        for file in self._folder.glob(f"*/{FILE}"):
            name = file.parent.name
            with self.session.lock, suppress(OSError, ValueError, LookupError, TypeError):
                name = str(json.loads(file.read_bytes())["name"])
            found.append(Listed(file.parent.name, name, file.stat().st_mtime))
        return sorted(found, key=lambda each: -each.changed)

    def opened(self, project_id: str) -> Session:
        """Give the open project's session, if that is the project that the page shows."""
        session = self.session
        if session.project.id != project_id:
            raise OpensetError("another project has been opened meanwhile; look again")
        return session

    def start(self, name: str) -> Session:
        """Open a new project. It is kept once it has a first step."""
        with self._switching:
            taken = {each.name for each in self.projects()}
            options = (f"{name} {number}" for number in range(2, len(taken) + 3))
            free = name if name not in taken else next(n for n in options if n not in taken)
            self._switch_to(self._blank(free))
            return self.session

    def open(self, project_id: str) -> None:
        with self._switching:
            if project_id != self.session.project.id:
                self._switch_to(Project.read(self._folder_of(project_id)))

    def rename(self, project_id: str, name: str) -> None:
        if not 0 < len(name := name.strip()) <= _MOST_LETTERS:
            raise OpensetError(f"give the project a name of up to {_MOST_LETTERS} letters")
        with self._switching, self.session.lock:
            project = self.session.project
            if project_id != project.id:
                project = Project.read(self._folder_of(project_id))
            project.name = name
            project.save(project.done, project.undone)
            self.session.version += 1
            self.session.worker.learn_again()

    def delete(self, project_id: str) -> None:
        """Delete a project with its copies. None of the user's own files is touched."""
        with self._switching:
            folder = self._folder_of(project_id)
            if project_id == self.session.project.id:
                self._switch_to(self._blank())
            shutil.rmtree(folder)
            self.session.version += 1

    @contextmanager
    def running(self) -> Iterator[None]:
        """Do the projects' work, and have warnings shown on the page and not in the terminal."""
        with warnings.catch_warnings():
            warnings.simplefilter("always", OpensetWarning)
            show = warnings.showwarning

            def hear(message: Any, category: type[Warning], *place: Any, **named: Any) -> None:
                if issubclass(category, OpensetWarning):
                    self.session.hear(str(message))
                else:
                    show(message, category, *place, **named)

            warnings.showwarning = hear
            self.session.worker.thread.start()
            try:
                yield
            finally:
                self.session.worker.stop()
                self.session.worker.thread.join(_STOPPING_SECONDS)

    def _switch_to(self, project: Project) -> None:
        leaving = self.session
        if leaving.is_moving_files:
            raise OpensetError("files are being moved; wait until that is done")
        leaving.worker.stop()
        leaving.worker.thread.join()
        if not (leaving.project.folder / FILE).exists():  # what a cancelled start has left
            shutil.rmtree(leaving.project.folder, ignore_errors=True)
        self.session = self._begin(project)
        self.session.worker.thread.start()

    def _begin(self, project: Project) -> Session:
        follower = batches.Follower()
        session = Session(project, self.index, self._config, self._executor, follower.find_job)
        self._note_as_open(project.id)
        batches.go_on_sorting(session)
        return session

    def _note_as_open(self, project_id: str) -> None:
        with suppress(OpensetError), replacing(self.root.own / "open", cached=True) as file:
            file.write(project_id.encode())

    def _last_opened(self) -> Project:
        with suppress(OSError, UnicodeError):
            wanted = (self.root.own / "open").read_text("utf-8")
            if wanted in self._ids():
                return Project.read(self._folder / wanted)
        return self._blank()

    def _blank(self, name: str = "") -> Project:
        return Project(self._folder / secrets.token_hex(4), name)

    def _ids(self) -> list[str]:
        return [file.parent.name for file in self._folder.glob(f"*/{FILE}")]

    def _folder_of(self, project_id: str) -> Path:
        if project_id not in self._ids():
            raise OpensetError("that project is no longer there; choose another")
        return self._folder / project_id

    def _migrate(self) -> None:
        """Take in a project of format 1. Its file is then kept in the new project's folder."""
        old = self.root.own / FILE
        if not old.exists():
            return
        folder = self._folder / _MIGRATED
        if (folder / "format-1.json").exists():  # an older openset has been used here since
            folder = self._blank().folder
        migrate(old, Project(folder, self.root.path.name), self.index)
        self._note_as_open(folder.name)
        old.replace(folder / "format-1.json")
