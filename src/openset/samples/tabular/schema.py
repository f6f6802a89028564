"""Which columns of a table a model uses, and as what. A model file stores this."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Self

from pydantic import Field, model_validator

from openset.base.settings import Record
from openset.samples.tabular.frame import numbered_name

MOST_COLUMNS = 2**24  # that a model file may claim


class Unused(StrEnum):
    """Why a column is no feature. The values are shown to the user, and stored in a model file."""

    LABEL = "the classes"
    NAME = "the rows' names"
    GROUP = "the groups"
    SPLIT = "the split"
    DROPPED = "as asked"
    EMPTY = "empty"
    OTHER_LABEL = "another label"
    TARGET = "a target that holds no classes"
    COUNTER = "a counter"
    TIME = "a time"
    IDENTIFIER = "an identifier"
    FREE_TEXT = "text that seldom repeats"

    @property
    def is_guessed(self) -> bool:
        """Whether openset judged so by itself, from what the column holds."""
        stated = (Unused.LABEL, Unused.NAME, Unused.GROUP, Unused.SPLIT, Unused.DROPPED)
        return self not in stated


@dataclass(frozen=True)
class ColumnChoices:
    """What the user said of the columns: ``--label-column``, and those to drop or to keep."""

    label: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()


NO_CHOICES = ColumnChoices()


class Schema(Record):
    """The columns of the table that a model was fitted on.

    A row is stored as one number for each of the ``used`` columns. A category is stored as its
    place in ``categories``, and a missing value as NaN.

    Attributes
    ----------
    width
        The number of all the columns, used or not.
    names
        All the columns' names in their order, or nothing if the table had no header.
    left_out
        Why a column is not used, by its name.
    categories
        The values of each column of categories, the commonest first. Others are added at the end.
    """

    width: int = Field(gt=0, le=MOST_COLUMNS)
    names: tuple[str, ...] = ()
    left_out: dict[str, Unused] = Field(default_factory=dict)
    categories: dict[str, tuple[str, ...]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.names) not in (0, self.width) or not self.used:
            raise ValueError("the columns' names do not agree with their number")
        return self

    @cached_property
    def all_names(self) -> Sequence[str]:
        return self.names or [numbered_name(place) for place in range(self.width)]

    @cached_property
    def used(self) -> list[str]:
        return [name for name in self.all_names if name not in self.left_out]

    def orders(self) -> list[Sequence[str]]:
        """List the sets of columns that a table without names may hold, each in its order."""
        label = self.label
        return [self.used, self.all_names, [name for name in self.all_names if name != label]]

    def takes_width(self, width: int) -> bool:
        return any(len(names) == width for names in self.orders())

    @property
    def label(self) -> str | None:
        return next((name for name, why in self.left_out.items() if why is Unused.LABEL), None)


def column_key(name: str) -> str:
    """Make 'File name', 'file_name' and 'FileName' alike. NumPy puts a '#' before a header."""
    return re.sub(r"^#|[\s_-]", "", unicodedata.normalize("NFC", name).casefold())
