"""What the user has done in the app, as a list of actions on disk, and the state that they make."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import Field

from openset.base.atomic import replacing
from openset.base.errors import OpensetError, cause_of
from openset.base.settings import Record
from openset.model.verdict import UNKNOWN

_FILE, _VERSION = "project.json", 1

Kind = Literal["learn", "pile", "check", "label", "forget", "rename", "rate", "method", "sort"]


class Action(Record):
    """One step that can be undone. Files are numbered by their place in the project's list."""

    kind: Kind
    files: list[int] = []  # noqa: RUF012 - pydantic copies it
    labels: list[str] = []  # noqa: RUF012 - one for each file, or one for all
    groups: list[int] = []  # noqa: RUF012 - a key for each file
    name: str = ""  # a folder, or the class that is renamed
    method: Literal["auto", "patch"] | None = None
    rate: float = Field(default=0.05, ge=0, lt=1)


@dataclass
class State:
    method: str = "auto"
    rate: float = 0.05
    labels: dict[int, str] = field(default_factory=dict)  # of the examples; some may be unknown
    groups: dict[int, int] = field(default_factory=dict)
    by_hand: set[int] = field(default_factory=set)
    from_folders: set[int] = field(default_factory=set)  # the examples that no one chose singly
    forgotten: set[int] = field(default_factory=set)
    checked: dict[int, None] = field(default_factory=dict)  # the new files, in order
    first: list[int] = field(default_factory=list)  # the files that the encoder is made for
    sorted_into: list[str] = field(default_factory=list)

    def take(self, action: Action) -> None:
        self.method = action.method or self.method
        if action.kind in ("learn", "label"):
            labels = action.labels * (len(action.files) if len(action.labels) == 1 else 1)
            self.labels |= zip(action.files, labels, strict=True)
            self.groups |= zip(action.files, action.groups, strict=False)
            self.by_hand |= {*action.files} if action.kind == "label" else set()
            self.forgotten -= {*action.files}
        if action.kind in ("learn", "pile"):
            self.from_folders |= {*action.files}
            self.first = self.first or action.files
        elif action.kind == "check":
            self.checked |= dict.fromkeys(n for n in action.files if n not in self.forgotten)
        elif action.kind == "forget":
            self.forgotten |= {*action.files}
            for file in action.files:
                self.labels.pop(file, None)
                self.checked.pop(file, None)
        elif action.kind == "rename":
            new = action.labels[0]
            self.labels = {k: new if v == action.name else v for k, v in self.labels.items()}
        elif action.kind == "rate":
            self.rate = action.rate
        elif action.kind == "sort":
            self.sorted_into.append(action.name)

    @property
    def classes(self) -> list[str]:
        return sorted({*self.labels.values()} - {UNKNOWN})

    @property
    def results(self) -> list[int]:
        """The files to sort or list: the new ones, or without any, the examples themselves."""
        return [*(self.checked or self.labels)]


class Project:
    """It is saved whole at each change, so a kill loses nothing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: list[str] = []  # from the app's root folder
        self.done: list[Action] = []
        self.undone: list[Action] = []
        if not (path := folder / _FILE).exists():
            return
        try:
            saved = json.loads(path.read_bytes())
            if saved["version"] > _VERSION:
                raise ValueError("a newer openset wrote it")
            self.files = [*map(str, saved["files"])]
            self.done, self.undone = ([Action(**a) for a in saved[k]] for k in ("done", "undone"))
            self.state()
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise OpensetError(
                f"cannot go on from {path}: {cause_of(error)}; move it away to start afresh"
            ) from error

    def state(self) -> State:
        state = State()
        for action in self.done:
            state.take(action)
        return state

    def numbers(self, names: Sequence[str]) -> list[int]:
        """Number the files, and list those that are new to the project."""
        known = {name: number for number, name in enumerate(self.files)}
        numbers = [known.setdefault(name, len(known)) for name in names]
        self.files = [*known]
        return numbers

    def save(self, done: list[Action], undone: list[Action]) -> None:
        """Take these as the history, once they are on disk."""
        history = {"done": done, "undone": undone}
        plain = {k: [a.model_dump(exclude_defaults=True) for a in v] for k, v in history.items()}
        with replacing(self.folder / _FILE, cached=True) as file:
            file.write(json.dumps({"version": _VERSION, "files": self.files, **plain}).encode())
        self.done, self.undone = done, undone
