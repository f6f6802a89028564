"""The result of a project's actions: its examples, its kinds and faults, and its batches."""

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

# This stands for the examples wherever a batch's number is expected. Batches are numbered from 1.
EXAMPLES = 0


@dataclass
class Batch:
    """The photos of one checked folder that were new to the project.

    Attributes
    ----------
    number : int
        The batch's number, from 1.
    folder : str
        The folder's path from the root.
    started : str or None
        When the folder was checked, in ISO 8601, if that is known.
    photos : list of str
        The photos' ids.
    follows : bool
        Whether photos that arrive in the folder join the batch while it is open.
    verdicts : dict of str to str or None, default=None
        Each photo's label when the batch was finished, which later models do not change. None while
        the batch is open.
    sorted_into : str or None, default=None
        The folder that its files were sorted into, if they were.
    """

    number: int
    folder: str
    started: str | None
    photos: list[str]
    follows: bool
    verdicts: dict[str, str] | None = None
    sorted_into: str | None = None

    @property
    def is_open(self) -> bool:
        """Whether the batch is not finished, so that its verdicts still follow the model."""
        return self.verdicts is None


@dataclass
class State:
    """What a project knows after some actions.

    Photos are named by their ids. A label is a known kind, a fault's name, or ``UNKNOWN``.

    Attributes
    ----------
    method : {"auto", "patch"}
        Whether the model looks at whole photos, or for small defects.
    rate : float
        The false-alarm rate that the user has chosen.
    labels : dict of str to str
        The label of each example.
    faults : set of str
        The labels that name faults, which always include ``UNKNOWN``.
    number_keys : list of str or None
        The label that each number key of the keyboard answers with, from key 1. A label that is
        merged into another leaves None, so that no other label's key ever changes.
    groups : dict of str to int
        A key that examples share if they are not independent of each other.
    answered : set of str
        The photos for which the user has given an answer.
    from_folders : dict of str to None
        The photos that were taught with a folder, as a set in the order of teaching.
    taught_folders : list of str
        The paths from the root of those folders.
    model_rows : dict of str to int
        If the project started from a saved model, the row in it of each of its samples.
    left_out : set of str
        The photos that are neither learned nor sorted.
    encoder_photos : list of str
        The project's first examples, for which the encoder is made.
    batches : dict of int to Batch
        The open and the finished batches, by their numbers.

    Examples
    --------
    >>> state = State.after(
    ...     [
    ...         Teach(folder="clothes", labels={"a": "hat", "b": "shoe"}),
    ...         Answer(photos=["c"], label="torn", faulty=True),
    ...         Rename(old="hat", label="cap", faulty=False),
    ...     ]
    ... )
    >>> state.classes
    ['cap', 'shoe']
    >>> sorted(state.faults)
    ['torn', 'unknown']
    """

    method: Method = "auto"
    rate: float = 0.05
    labels: dict[str, str] = field(default_factory=dict)
    faults: set[str] = field(default_factory=lambda: {UNKNOWN})
    number_keys: list[str | None] = field(default_factory=list)
    groups: dict[str, int] = field(default_factory=dict)
    answered: set[str] = field(default_factory=set)
    from_folders: dict[str, None] = field(default_factory=dict)
    taught_folders: list[str] = field(default_factory=list)
    model_rows: dict[str, int] = field(default_factory=dict)
    left_out: set[str] = field(default_factory=set)
    encoder_photos: list[str] = field(default_factory=list)
    batches: dict[int, Batch] = field(default_factory=dict)

    @classmethod
    def after(cls, actions: Iterable[Action]) -> "State":
        """Replay actions from the start of a project.

        Parameters
        ----------
        actions : iterable of Action
            The actions that are in force, the oldest first.

        Returns
        -------
        State
            A new state, which is the result of them all.
        """
        state = cls()
        for action in actions:
            state._apply(action)
        return state

    @property
    def is_started(self) -> bool:
        """Whether the project has been given its first examples, or a saved model."""
        return bool(self.encoder_photos)

    @property
    def names(self) -> list[str]:
        """The kinds and named faults that have an example, in the order of their number keys."""
        used = set(self.labels.values())
        return [name for name in self.number_keys if name is not None and name in used]

    @property
    def classes(self) -> list[str]:
        """The known kinds that have an example, sorted."""
        return sorted(set(self.labels.values()) - self.faults)

    @property
    def open_photos(self) -> list[str]:
        """The photos of the batches that are not finished."""
        batches = (batch for batch in self.batches.values() if batch.is_open)
        return [photo for batch in batches for photo in batch.photos]

    def _apply(self, action: Action) -> None:
        match action:
            case Teach():
                self.method = action.method or self.method
                self._add_examples(action.labels, set(action.faults))
                self.groups |= action.groups
                self.from_folders |= dict.fromkeys(action.labels)
                self.taught_folders.append(action.folder)
                self.encoder_photos = self.encoder_photos or list(action.labels)
            case OpenModel():
                self.method = action.method
                self.rate = action.rate
                self._add_examples(action.labels, set())
                self.model_rows = {photo: row for row, photo in enumerate(action.labels)}
                self.encoder_photos = list(action.labels)
            case Check():
                self.batches[action.batch] = Batch(
                    action.batch, action.folder, action.started, action.photos, action.follows
                )
            case Answer():
                faults = {action.label} if action.faulty else set()
                self._add_examples(dict.fromkeys(action.photos, action.label), faults)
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

    def _add_examples(self, labels: dict[str, str], faults: set[str]) -> None:
        """Make photos examples with these labels, and give each new label a number key."""
        self.labels |= labels
        self.left_out.difference_update(labels)
        for name in dict.fromkeys(labels.values()):
            self._set_faulty(name, faulty=name in faults)
            if name != UNKNOWN and name not in self.number_keys:
                self.number_keys.append(name)

    def _set_faulty(self, name: str, *, faulty: bool) -> None:
        """Record whether a label names a fault. ``UNKNOWN`` always does."""
        if faulty or name == UNKNOWN:
            self.faults.add(name)
        else:
            self.faults.discard(name)

    def _rename(self, action: Rename) -> None:
        def with_new_label(labels: dict[str, str]) -> dict[str, str]:
            return {
                photo: action.label if label == action.old else label
                for photo, label in labels.items()
            }

        self.labels = with_new_label(self.labels)
        for batch in self.batches.values():
            if batch.verdicts:
                batch.verdicts = with_new_label(batch.verdicts)
        self._set_faulty(action.label, faulty=action.faulty)
        if action.old != action.label and action.old in self.number_keys:
            merges = action.label == UNKNOWN or action.label in self.number_keys
            self.number_keys[self.number_keys.index(action.old)] = None if merges else action.label

    def _finish(self, action: Finish) -> None:
        for number in action.batches:
            if number != EXAMPLES:
                self.batches[number].verdicts = action.verdicts
                self.batches[number].sorted_into = action.sorting.folder if action.sorting else None
