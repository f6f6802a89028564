"""All the projects that are kept for one root folder, of which one is open.

They lie in the app's work folder:

projects/ID/   is a project, as project.py describes it
open           holds the id of the project that was opened last
index.json     saves reading the user's files again, as contents.py describes it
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
from openset.web.app.news import News, plain_sentence
from openset.web.app.places import Root
from openset.web.app.project import FILE, Project
from openset.web.app.session import Session

# The longest name of a project, in characters.
_MOST_LETTERS = 100
# When the app closes, it waits this long for the worker. Leaving after that loses no saved step.
_STOPPING_SECONDS = 5
# The id that a project of format 1 gets when it is converted.
_MIGRATED = "first"


@dataclass(frozen=True)
class ListedProject:
    """A project as the first screen lists it.

    Attributes
    ----------
    id : str
        The name of the project's folder.
    name : str
        The name that the user sees.
    changed : float
        When the project was last saved, in seconds since 1970.
    """

    id: str
    name: str
    changed: float


class Workspace:
    """The projects of one root folder.

    The project that was opened last is opened again. If there is none, or it is damaged, a blank
    one is opened. No work is done outside ``running``.

    Parameters
    ----------
    root : Root
        The folder that the app was opened on.
    config : Config
        The settings for new models, such as their backbone.
    executor : Executor
        Runs the encoders.

    Attributes
    ----------
    index : Index
        Knows which photo each of the root's files holds.
    session : Session
        The open project.

    Raises
    ------
    OpensetError
        If the work folder cannot be made, or a project of format 1 cannot be converted.
    """

    def __init__(self, root: Root, config: Config, executor: Executor) -> None:
        self.root = root
        self.index = Index(root)
        self._config = config
        self._executor = executor
        self._folder = root.work_folder / "projects"
        self._switching = threading.RLock()  # is held to start, open, rename or delete a project
        make_folder(self._folder)
        self._migrate()
        try:
            self.session = self._begin_session(self._last_opened())
        except OpensetError as error:
            self.session = self._begin_session(self._blank_project())
            self.session.announce(News(notes=[plain_sentence(str(error), root)]))

    def projects(self) -> list[ListedProject]:
        """List the saved projects.

        Returns
        -------
        list of ListedProject
            The projects, the last changed first. A damaged project has its id for a name.
        """
        projects = []
        for file in self._folder.glob(f"*/{FILE}"):
            name = file.parent.name
            # The lock keeps the open project from being saved while its file is read.
            with self.session.lock, suppress(OSError, ValueError, LookupError, TypeError):
                name = str(json.loads(file.read_bytes())["name"])
            projects.append(ListedProject(file.parent.name, name, file.stat().st_mtime))
        return sorted(projects, key=lambda project: -project.changed)

    def session_of(self, project_id: str) -> Session:
        """Give the open project's session, if that is the project that the page shows.

        Parameters
        ----------
        project_id : str
            The id of the project that a request names.

        Returns
        -------
        Session
            The open project.

        Raises
        ------
        OpensetError
            If another project is open, as when it was opened in another tab.
        """
        session = self.session
        if session.project.id != project_id:
            raise OpensetError("another project has been opened meanwhile; reload the page")
        return session

    def start(self, name: str) -> Session:
        """Open a new project. It is saved only once it has a first step.

        Parameters
        ----------
        name : str
            The project's name. A number is added if another project has that name.

        Returns
        -------
        Session
            The new project, which is now the open one.

        Raises
        ------
        OpensetError
            If the open project is moving files.
        """
        with self._switching:
            taken = {project.name for project in self.projects()}
            free_name = name
            if name in taken:
                options = (f"{name} {number}" for number in range(2, len(taken) + 3))
                free_name = next(option for option in options if option not in taken)
            self._switch_to(self._blank_project(free_name))
            return self.session

    def open(self, project_id: str) -> None:
        """Open a saved project, unless it is open already.

        Parameters
        ----------
        project_id : str
            The project's id.

        Raises
        ------
        OpensetError
            If the project is gone or damaged, or the open project is moving files.
        """
        with self._switching:
            if project_id != self.session.project.id:
                self._switch_to(Project.read(self._folder_of(project_id)))

    def rename(self, project_id: str, name: str) -> None:
        """Give a project another name.

        Parameters
        ----------
        project_id : str
            The id of any project, open or not.
        name : str
            The new name. Spaces around it are dropped.

        Raises
        ------
        OpensetError
            If the name is empty or too long, or the project is gone or damaged.
        """
        name = name.strip()
        if not 0 < len(name) <= _MOST_LETTERS:
            raise OpensetError(f"give the project a name of up to {_MOST_LETTERS} letters")
        with self._switching, self.session.lock:
            project = self.session.project
            if project_id != project.id:
                project = Project.read(self._folder_of(project_id))
            project.name = name
            project.save(project.done, project.undone)
            self.session.version += 1
            # Saving replaces the state, so any learning under way now counts on another round.
            self.session.worker.learn_again()

    def delete(self, project_id: str) -> None:
        """Delete a project, with its copies of the examples. The user's own files are not touched.

        Parameters
        ----------
        project_id : str
            The project's id. If that project is open, a blank one is opened first.

        Raises
        ------
        OpensetError
            If the project is gone, or is moving files.
        """
        with self._switching:
            folder = self._folder_of(project_id)
            if project_id == self.session.project.id:
                self._switch_to(self._blank_project())
            shutil.rmtree(folder)
            self.session.version += 1

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run the open project's worker during a ``with`` block.

        Meanwhile openset's warnings go to the page, and not to the terminal.
        """
        with warnings.catch_warnings():
            warnings.simplefilter("always", OpensetWarning)
            show_in_terminal = warnings.showwarning

            def show_on_page(
                message: Any, category: type[Warning], *place: Any, **named: Any
            ) -> None:
                if issubclass(category, OpensetWarning):
                    self.session.record_warning(str(message))
                else:
                    show_in_terminal(message, category, *place, **named)

            warnings.showwarning = show_on_page
            self.session.worker.thread.start()
            try:
                yield
            finally:
                self.session.worker.stop()
                self.session.worker.thread.join(_STOPPING_SECONDS)

    def _switch_to(self, project: Project) -> None:
        """Stop the open project's work, and open another project."""
        leaving = self.session
        if leaving.is_moving_files:
            raise OpensetError("files are being moved; wait until that is done")
        leaving.worker.stop()
        leaving.worker.thread.join()
        if not (leaving.project.folder / FILE).exists():  # it never got a first step
            shutil.rmtree(leaving.project.folder, ignore_errors=True)
        self.session = self._begin_session(project)
        self.session.worker.thread.start()

    def _begin_session(self, project: Project) -> Session:
        """Make a project's session, remember it as the open one, and queue any unfinished sort."""
        follower = batches.Follower()
        session = Session(project, self.index, self._config, self._executor, follower.find_job)
        self._note_as_open(project.id)
        batches.resume_sorts(session)
        return session

    def _note_as_open(self, project_id: str) -> None:
        with suppress(OpensetError), replacing(self.root.work_folder / "open", cached=True) as file:
            file.write(project_id.encode())

    def _last_opened(self) -> Project:
        """Load the project that was opened last, or make a blank one if that is not there."""
        with suppress(OSError, UnicodeError):
            wanted = (self.root.work_folder / "open").read_text("utf-8")
            if wanted in self._ids():
                return Project.read(self._folder / wanted)
        return self._blank_project()

    def _blank_project(self, name: str = "") -> Project:
        return Project(self._folder / secrets.token_hex(4), name)

    def _ids(self) -> list[str]:
        return [file.parent.name for file in self._folder.glob(f"*/{FILE}")]

    def _folder_of(self, project_id: str) -> Path:
        if project_id not in self._ids():
            raise OpensetError("that project is no longer there; choose another")
        return self._folder / project_id

    def _migrate(self) -> None:
        """Convert a project of format 1, if there is one, and move its file to the new folder."""
        old = self.root.work_folder / FILE
        if not old.exists():
            return
        folder = self._folder / _MIGRATED
        if (folder / "format-1.json").exists():  # an older openset has been used here since
            folder = self._blank_project().folder
        migrate(old, Project(folder, self.root.path.name), self.index)
        self._note_as_open(folder.name)
        old.replace(folder / "format-1.json")
