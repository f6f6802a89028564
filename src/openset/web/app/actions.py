"""The steps that a user takes. A project is the list of them, and each can be undone.

The field names are part of the project file's format. A photo is named by its id, which stands for
its content and never for its place.
"""

from typing import Annotated, Literal

from pydantic import Field

from openset.base.settings import Record

PhotoId = Annotated[str, Field(pattern=r"^[0-9a-z-]{1,40}$")]
Rate = Annotated[float, Field(ge=0, lt=1)]
# The two ways of looking that the app offers: at the whole photo, or for small defects.
Method = Literal["auto", "patch"]


class Teach(Record):
    """Take a folder's photos as examples."""

    do: Literal["teach"] = "teach"
    folder: str
    labels: dict[PhotoId, str]
    faults: list[str] = Field(default_factory=list)  # the labels that name a fault
    groups: dict[PhotoId, int] = Field(default_factory=dict)  # of photos that are not independent
    method: Method | None = None


class OpenModel(Record):
    """Start from a saved model. Each of its rows is an example, in the order of ``labels``."""

    do: Literal["openModel"] = "openModel"
    labels: dict[PhotoId, str]
    method: Method
    rate: Rate


class Check(Record):
    """Make a batch of a folder's new photos. Those that arrive later are added to this step."""

    do: Literal["check"] = "check"
    batch: int
    folder: str
    started: str | None  # the time, as in ISO 8601
    photos: list[PhotoId]
    follows: bool = False


class Answer(Record):
    """Say what some photos show."""

    do: Literal["answer"] = "answer"
    photos: list[PhotoId] = Field(min_length=1)
    label: str
    faulty: bool


class LeaveOut(Record):
    """Have some photos neither learned nor sorted."""

    do: Literal["leaveOut"] = "leaveOut"
    photos: list[PhotoId] = Field(min_length=1)


class Rename(Record):
    """Rename a kind or a fault, merge it into another, or make the one into the other."""

    do: Literal["rename"] = "rename"
    old: str
    label: str
    faulty: bool


class SetRate(Record):
    """Choose the false-alarm rate. One under the model's lowest stands for the lowest."""

    do: Literal["rate"] = "rate"
    rate: Rate


class SetMethod(Record):
    do: Literal["method"] = "method"
    method: Method


class Sorting(Record):
    folder: str
    move: bool
    # The step is saved before any file is touched, so that a sort that was killed can go on.
    complete: bool = False


class Finish(Record):
    """Settle the verdicts on some batches, and perhaps sort their files by them."""

    do: Literal["finish"] = "finish"
    batches: list[int]
    verdicts: dict[PhotoId, str]
    sorting: Sorting | None = None


class Reopen(Record):
    do: Literal["reopen"] = "reopen"
    batch: int


# These need no look at the folders, so the page sends them as they are.
QuickAction = Answer | LeaveOut | Rename | SetRate | SetMethod | Reopen
Action = Annotated[Teach | OpenModel | Check | Finish | QuickAction, Field(discriminator="do")]
