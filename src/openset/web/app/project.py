"""A project on disk: its name, the photos that it knows of, and its actions.

PROJECT/project.json    is saved whole at each change, so a crash loses nothing
PROJECT/photos/         holds a copy of each taught photo, named by its id
PROJECT/model.openset   is the saved model that the project started from, if it did
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from openset.base.atomic import make_folder, replacing
from openset.base.errors import OpensetError, cause_of
from openset.base.settings import Record
from openset.web.app.actions import Action, Answer, Check, LeaveOut, OpenModel, PhotoId, Teach
from openset.web.app.state import State

FILE = "project.json"
# The format of that file. migration.py converts format 1.
VERSION = 2


class Photo(Record):
    """What a project keeps about a photo, so that it can find the photo again.

    Attributes
    ----------
    name : str
        The path from the root of the file in which the photo was registered.
    size : int
        The file's size in bytes, or 0 if the photo is known only by its name.
    """

    name: str
    size: int


class _Saved(Record):
    """The content of a project's file."""

    version: int
    name: str
    photos: dict[PhotoId, Photo]
    done: list[Action]
    undone: list[Action]


class Project:
    """One project's history. A new project is not on disk until it is first saved.

    Parameters
    ----------
    folder : Path
        The folder in which the project is kept. Its name is the project's id.
    name : str
        The name that the user sees.

    Attributes
    ----------
    photos : dict of str to Photo
        The registered photos, by their ids.
    done : list of Action
        The actions that are in force, the oldest first.
    undone : list of Action
        The actions that were undone. Redo takes the last one.
    state : State
        The result of the actions in ``done``.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self.folder = folder
        self.name = name
        self.photos: dict[str, Photo] = {}
        self.done: list[Action] = []
        self.undone: list[Action] = []
        self.state = State()

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Load a saved project.

        Parameters
        ----------
        folder : Path
            The project's folder.

        Returns
        -------
        Project
            The project, without the photos that none of its actions mentions.

        Raises
        ------
        OpensetError
            If its file is missing or damaged, or was written by a newer openset.
        """
        path = folder / FILE
        try:
            content = json.loads(path.read_bytes())
            if content["version"] > VERSION:
                raise ValueError("a newer openset wrote it")
            saved = _Saved(**content)
            project = cls(folder, saved.name)
            project.done = saved.done
            project.undone = saved.undone
            project.state = State.after(saved.done)
            used = _photos_in([*saved.done, *saved.undone])
            project.photos = {photo: saved.photos[photo] for photo in used}
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise OpensetError(
                f"cannot open the project {path}: {cause_of(error)}; restore it from a backup, or "
                "start a new project"
            ) from error
        return project

    @property
    def id(self) -> str:
        """The name of the project's folder, by which requests refer to the project."""
        return self.folder.name

    @property
    def model_file(self) -> Path:
        """Where the saved model lies, if the project started from one."""
        return self.folder / "model.openset"

    def save(self, done: list[Action], undone: list[Action]) -> None:
        """Write a new history to disk, and only then make it the project's own.

        Parameters
        ----------
        done : list of Action
            The actions that are in force, the oldest first.
        undone : list of Action
            The actions that Redo can take again, the next one last.

        Raises
        ------
        OpensetError
            If the file cannot be written. The history then stays as it was.
        """
        state = State.after(done)
        # ``model_construct`` does not validate the records again.
        saved = _Saved.model_construct(
            version=VERSION, name=self.name, photos=dict(self.photos), done=done, undone=undone
        )
        make_folder(self.folder)
        with replacing(self.folder / FILE, cached=True) as file:
            file.write(json.dumps(saved.model_dump()).encode())
        self.done = done
        self.undone = undone
        self.state = state

    def taught_photos(self) -> set[str]:
        """Find the photos of which the project needs a copy.

        Returns
        -------
        set of str
            The ids of the photos that are examples, or that Undo or Redo can make examples.
        """
        steps = (step for step in (*self.done, *self.undone) if isinstance(step, Teach | Answer))
        return set(_photos_in(steps))


def _photos_in(actions: Iterable[Action]) -> dict[str, None]:
    """Give the ids of the photos that these actions bring in or answer, as an ordered set."""
    photos: dict[str, None] = {}
    for action in actions:
        if isinstance(action, Teach | OpenModel):
            photos |= dict.fromkeys(action.labels)
        elif isinstance(action, Check | Answer | LeaveOut):
            photos |= dict.fromkeys(action.photos)
    return photos
