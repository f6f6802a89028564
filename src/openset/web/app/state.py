"""What a project's actions come to: its examples, its kinds and faults, and its batches."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from openset.model.verdict import UNKNOWN
from openset.web.app.actions import (
    Action,
    Answer,
    Check,
    Finish,
    LeaveOut,
    Method,
    OpenModel,
    Rename,
    Reopen,
    SetMethod,
    SetRate,
    Teach,
)

EXAMPLES = 0  # stands for the examples, wherever a batch's number may stand


@dataclass
class Batch:
    """The new photos of one checked folder. Once it is finished, its verdicts no longer change."""

    number: int
    folder: str
    started: str | None
    photos: list[str]
    follows: bool
    verdicts: dict[str, str] | None = None
    sorted_into: str | None = None

    @property
    def is_open(self) -> bool:
        return self.verdicts is None


@dataclass
class State:
    """Photos are named by their ids. A label is a known kind, a fault's name, or UNKNOWN."""

    method: Method = "auto"
    rate: float = 0.05
    labels: dict[str, str] = field(default_factory=dict)  # of the examples
    faults: set[str] = field(default_factory=lambda: {UNKNOWN})  # the labels that are no kind
    # The label behind each number key. A merged label leaves a gap, so that no key ever changes.
    keys: list[str | None] = field(default_factory=list)
    groups: dict[str, int] = field(default_factory=dict)
    answered: set[str] = field(default_factory=set)
    from_folders: dict[str, None] = field(default_factory=dict)  # in the order of teaching
    taught_folders: list[str] = field(default_factory=list)
    model_rows: dict[str, int] = field(default_factory=dict)  # in the saved model, if there is one
    left_out: set[str] = field(default_factory=set)
    first: list[str] = field(default_factory=list)  # the photos that the encoder is made for
    batches: dict[int, Batch] = field(default_factory=dict)

    @classmethod
    def after(cls, actions: Iterable[Action]) -> "State":
        state = cls()
        for action in actions:
            state._take(action)
        return state

    @property
    def is_started(self) -> bool:
        return bool(self.first)

    @property
    def names(self) -> list[str]:
        """The kinds and the named faults that have an example, in the order of their keys."""
        used = set(self.labels.values())
        return [name for name in self.keys if name is not None and name in used]

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.labels.values()) - self.faults)

    @property
    def open_photos(self) -> list[str]:
        """The photos of the batches that are not finished."""
        batches = (batch for batch in self.batches.values() if batch.is_open)
        return [photo for batch in batches for photo in batch.photos]

    def _take(self, action: Action) -> None:
        match action:
            case Teach():
                self.method = action.method or self.method
                self._label(action.labels, set(action.faults))
                self.groups |= action.groups
                self.from_folders |= dict.fromkeys(action.labels)
                self.taught_folders.append(action.folder)
                self.first = self.first or list(action.labels)
            case OpenModel():
                self.method = action.method
                self.rate = action.rate
                self._label(action.labels, set())
                self.model_rows = {photo: row for row, photo in enumerate(action.labels)}
                self.first = list(action.labels)
            case Check():
                self.batches[action.batch] = Batch(
                    action.batch, action.folder, action.started, action.photos, action.follows
                )
            case Answer():
                faults = {action.label} if action.faulty else set()
                self._label(dict.fromkeys(action.photos, action.label), faults)
                self.answered.update(action.photos)
            case LeaveOut():
                self.left_out.update(action.photos)
                for photo in action.photos:
                    self.labels.pop(photo, None)
            case Rename():
                self._rename(action)
            case SetRate():
                self.rate = action.rate
            case SetMethod():
                self.method = action.method
            case Finish():
                self._finish(action)
            case Reopen():
                self.batches[action.batch].verdicts = None

    def _label(self, labels: dict[str, str], faults: set[str]) -> None:
        self.labels |= labels
        self.left_out.difference_update(labels)
        for name in dict.fromkeys(labels.values()):
            self._declare(name, faulty=name in faults)
            if name != UNKNOWN and name not in self.keys:
                self.keys.append(name)

    def _declare(self, name: str, *, faulty: bool) -> None:
        if faulty or name == UNKNOWN:
            self.faults.add(name)
        else:
            self.faults.discard(name)

    def _rename(self, action: Rename) -> None:
        def renamed(labels: dict[str, str]) -> dict[str, str]:
            return {
                photo: action.label if label == action.old else label
                for photo, label in labels.items()
            }

        self.labels = renamed(self.labels)
        for batch in self.batches.values():
            if batch.verdicts:
                batch.verdicts = renamed(batch.verdicts)
        self._declare(action.label, faulty=action.faulty)
        if action.old != action.label and action.old in self.keys:
            merges = action.label == UNKNOWN or action.label in self.keys
            self.keys[self.keys.index(action.old)] = None if merges else action.label

    def _finish(self, action: Finish) -> None:
        for number in action.batches:
            if number != EXAMPLES:
                self.batches[number].verdicts = action.verdicts
                self.batches[number].sorted_into = action.sorting.folder if action.sorting else None
