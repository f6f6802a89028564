"""The actions that a user takes. A project is the list of them, and each can be undone.

The field names are part of the project file's format. A photo is named by its id, which follows
from its content and never from its path. Folders are named by their paths from the app's root.
"""

from typing import Annotated, Literal

from pydantic import Field

from openset.base.settings import Record

PhotoId = Annotated[str, Field(pattern=r"^[0-9a-z-]{1,40}$")]
Rate = Annotated[float, Field(ge=0, lt=1)]
# The app offers two methods: "auto" looks at the whole photo, and "patch" for small defects.
Method = Literal["auto", "patch"]


class Teach(Record):
    """Take a folder's photos as examples.

    Attributes
    ----------
    do : "teach"
        Names the action in JSON.
    folder : str
        The folder that the photos came from.
    labels : dict of str to str
        Each photo's label, by its id.
    faults : list of str
        The labels that name a fault. All other labels name known kinds.
    groups : dict of str to int
        A key that photos share if they are not independent of each other, by their ids.
    method : {"auto", "patch"} or None
        The method to use from now on, or None to leave it as it is.
    """

    do: Literal["teach"] = "teach"
    folder: str
    labels: dict[PhotoId, str]
    faults: list[str] = Field(default_factory=list)
    groups: dict[PhotoId, int] = Field(default_factory=dict)
    method: Method | None = None


class OpenModel(Record):
    """Start a project from a saved model, whose samples become the examples.

    Attributes
    ----------
    do : "openModel"
        Names the action in JSON.
    labels : dict of str to str
        The label of each of the model's samples, by a made-up id, in the order of its rows.
    method : {"auto", "patch"}
        "patch" if the model makes anomaly maps.
    rate : float
        The model's false-alarm rate.
    """

    do: Literal["openModel"] = "openModel"
    labels: dict[PhotoId, str]
    method: Method
    rate: Rate


class Check(Record):
    """Make a batch of the photos in a folder that are new to the project.

    Attributes
    ----------
    do : "check"
        Names the action in JSON.
    batch : int
        The new batch's number, from 1.
    folder : str
        The folder that was checked.
    started : str or None
        When it was checked, in ISO 8601. None in a project of format 1, which kept no times.
    photos : list of str
        The ids of the batch's photos. Photos that arrive later are added to this same action.
    follows : bool, default=False
        Whether the folder is watched for further photos.
    """

    do: Literal["check"] = "check"
    batch: int
    folder: str
    started: str | None
    photos: list[PhotoId]
    follows: bool = False


class Answer(Record):
    """Say what some photos show, which makes them examples.

    Attributes
    ----------
    do : "answer"
        Names the action in JSON.
    photos : list of str
        The ids of one or more photos.
    label : str
        The kind or the fault that they show.
    faulty : bool
        Whether the label names a fault.
    """

    do: Literal["answer"] = "answer"
    photos: list[PhotoId] = Field(min_length=1)
    label: str
    faulty: bool


class LeaveOut(Record):
    """Have some photos neither learned nor sorted.

    Attributes
    ----------
    do : "leaveOut"
        Names the action in JSON.
    photos : list of str
        The ids of one or more photos.
    """

    do: Literal["leaveOut"] = "leaveOut"
    photos: list[PhotoId] = Field(min_length=1)


class Rename(Record):
    """Rename a label, merge it into another, or change whether it names a kind or a fault.

    Attributes
    ----------
    do : "rename"
        Names the action in JSON.
    old : str
        The label to change.
    label : str
        The label that replaces it. If that is in use already, the two are merged.
    faulty : bool
        Whether the new label names a fault.
    """

    do: Literal["rename"] = "rename"
    old: str
    label: str
    faulty: bool


class SetRate(Record):
    """Choose the false-alarm rate.

    Attributes
    ----------
    do : "rate"
        Names the action in JSON.
    rate : float
        The share of known photos that may be flagged. A rate under the lowest that the model can
        give, such as 0, stands for that lowest rate.
    """

    do: Literal["rate"] = "rate"
    rate: Rate


class SetMethod(Record):
    """Choose between looking at whole photos and looking for small defects.

    Attributes
    ----------
    do : "method"
        Names the action in JSON.
    method : {"auto", "patch"}
        "auto" for whole photos, and "patch" for small defects.
    """

    do: Literal["method"] = "method"
    method: Method


class Sorting(Record):
    """Where and how the files of a finished batch are sorted.

    Attributes
    ----------
    folder : str
        The new folder, in which each verdict gets a subfolder.
    move : bool
        Whether the files are moved. Otherwise they are copied.
    complete : bool, default=False
        Whether the sort has been carried out. The action is saved before any file is touched, so
        that a sort can be resumed if the app is killed.
    """

    folder: str
    move: bool
    complete: bool = False


class Finish(Record):
    """Freeze the verdicts of some batches, and perhaps sort their files by those verdicts.

    Attributes
    ----------
    do : "finish"
        Names the action in JSON.
    batches : list of int
        The batches' numbers, where 0 stands for the examples. Only an action that was converted
        from format 1 has more than one.
    verdicts : dict of str to str
        Each photo's final label, by its id.
    sorting : Sorting or None, default=None
        How the files are sorted, or None if they stay where they are.
    """

    do: Literal["finish"] = "finish"
    batches: list[int]
    verdicts: dict[PhotoId, str]
    sorting: Sorting | None = None


class Reopen(Record):
    """Open a finished batch again, so that its verdicts follow the model once more.

    Attributes
    ----------
    do : "reopen"
        Names the action in JSON.
    batch : int
        The batch's number.
    """

    do: Literal["reopen"] = "reopen"
    batch: int


# These actions need no folder to be read, so the page itself makes them and sends them as JSON.
QuickAction = Answer | LeaveOut | Rename | SetRate | SetMethod | Reopen
Action = Annotated[Teach | OpenModel | Check | Finish | QuickAction, Field(discriminator="do")]
