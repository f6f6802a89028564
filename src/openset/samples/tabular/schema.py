"""Which columns of a table a model uses, and as what. A model file stores this schema."""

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

MOST_COLUMNS = 2**24  # the most columns that a model file may claim to have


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
        """Whether this reason is openset's own judgement of what the column holds."""
        stated = (Unused.LABEL, Unused.NAME, Unused.GROUP, Unused.SPLIT, Unused.DROPPED)
        return self not in stated


@dataclass(frozen=True)
class ColumnChoices:
    """The user's options for the columns of a table.

    Attributes
    ----------
    label : str or None
        The column of classes (``--label-column``), or None to find it by its name.
    drop : sequence of str
        The columns to leave out (``--drop-columns``).
    keep : sequence of str
        The columns to use as features, though they would be left out (``--keep-columns``).
    """

    label: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()


NO_CHOICES = ColumnChoices()


class Schema(Record):
    """The columns of the table that a model was fitted on.

    A row is stored as one number for each of the ``used`` columns. A category is stored as its
    index in ``categories``, and a missing value as NaN.

    Attributes
    ----------
    width : int
        The number of all the columns, used or not.
    names : tuple of str
        All the columns' names in their order. It is empty if the table had no header.
    left_out : dict of str to Unused
        Why a column is not used, by its name.
    categories : dict of str to tuple of str
        The values of each column of categories, the commonest first. Values that are met later are
        added at the end, so stored rows keep their meaning.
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
        """The names of all the columns, which are "column 1" and so on if there was no header."""
        return self.names or [numbered_name(place) for place in range(self.width)]

    @cached_property
    def used(self) -> list[str]:
        """The names of the columns that are features, in the table's order."""
        return [name for name in self.all_names if name not in self.left_out]

    def orders(self) -> list[Sequence[str]]:
        """List the sets of columns that a new table without a header may hold.

        Returns
        -------
        list of sequence of str
            The used columns, all the columns, and all but the label. Each is in the table's order.
        """
        label = self.label
        return [self.used, self.all_names, [name for name in self.all_names if name != label]]

    def takes_width(self, width: int) -> bool:
        """Tell whether a table without a header has a fitting number of columns.

        Parameters
        ----------
        width : int
            The number of its columns.

        Returns
        -------
        bool
            True if one of ``orders`` has that length.
        """
        return any(len(names) == width for names in self.orders())

    @property
    def label(self) -> str | None:
        """The name of the column that held the classes, or None if there was none."""
        return next((name for name, why in self.left_out.items() if why is Unused.LABEL), None)


def column_key(name: str) -> str:
    """Normalise a column's name, so that 'File name', 'file_name' and 'FileName' are equal.

    Parameters
    ----------
    name : str
        The name as it is written.

    Returns
    -------
    str
        The name in lower case, without spaces, underscores and hyphens. A leading '#', which NumPy
        puts before a header, is dropped too.
    """
    return re.sub(r"^#|[\s_-]", "", unicodedata.normalize("NFC", name).casefold())
