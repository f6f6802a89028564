"""A project on disk: its name, the photos that it knows of, and its actions.

PROJECT/project.json    is saved whole at each change, so a kill loses nothing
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
VERSION = 2


class Photo(Record):
    """Where a photo was last found, from the app's root folder, and its size in bytes."""

    name: str
    size: int


class _Saved(Record):
    version: int
    name: str
    photos: dict[PhotoId, Photo]
    done: list[Action]
    undone: list[Action]


class Project:
    """A new one is not on disk until it is first saved."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder = folder
        self.name = name
        self.photos: dict[str, Photo] = {}
        self.done: list[Action] = []
        self.undone: list[Action] = []
        self.state = State()

    @classmethod
    def read(cls, folder: Path) -> Self:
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
                f"cannot go on from {path}: {cause_of(error)}; restore it from a backup, or start "
                "a new project"
            ) from error
        return project

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def model_file(self) -> Path:
        return self.folder / "model.openset"

    def save(self, done: list[Action], undone: list[Action]) -> None:
        """Take these as the history, once they are on disk."""
        state = State.after(done)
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
        """Give the photos that are examples, or that Undo or Redo can make so."""
        steps = (each for each in (*self.done, *self.undone) if isinstance(each, Teach | Answer))
        return set(_photos_in(steps))


def _photos_in(actions: Iterable[Action]) -> dict[str, None]:
    photos: dict[str, None] = {}
    for action in actions:
        if isinstance(action, Teach | OpenModel):
            photos |= dict.fromkeys(action.labels)
        elif isinstance(action, Check | Answer | LeaveOut):
            photos |= dict.fromkeys(action.photos)
    return photos
