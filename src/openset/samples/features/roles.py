"""Finding the columns that describe the rows and are no features: labels, names and groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from openset.base.errors import OpensetError, listed
from openset.samples.headers import LABEL_RANKS
from openset.samples.tabular.frame import Column
from openset.samples.tabular.schema import column_key

# The names of a column that names the rows, the best first. pandas makes up the last three.
_ROW_NAMES = ("id", "path", "name", "", "unnamed:0", "indexlevel0")
# These may also name a measurement that is to be predicted.
_TARGETS = ("target", "y")
_FEW_CLASSES = 20  # up to this many different values of any kind may be classes, if they repeat
# A target with more values than that passes for classes only if each value has this many rows.
_LEAST_IN_A_NUMBERED_CLASS = 3


@dataclass(frozen=True)
class Roles:
    """The columns of a table that are no features, by their job.

    Attributes
    ----------
    label : Column or None
        The rows' classes.
    like_labels : sequence of Column
        The columns besides ``label`` that are named as a label is. As features they would give the
        answer away, and new rows would lack them.
    row_names : sequence of Column
        The columns that may name the rows, the best first.
    group : Column or None
        The names of the rows' groups.
    split : Column or None
        The part of the data set that each row is in.
    """

    label: Column | None
    like_labels: Sequence[Column]
    row_names: Sequence[Column]
    group: Column | None
    split: Column | None


def column_named(name: str, columns: Sequence[Column]) -> Column | None:
    """Find a column by its exact name, or else by the same name with other capitals and spaces.

    Parameters
    ----------
    name : str
        The name to look for.
    columns : sequence of Column
        The columns to search.

    Returns
    -------
    Column or None
        The one that matches, or None if none does.

    Raises
    ------
    OpensetError
        If several columns match equally well.
    """
    found = [column for column in columns if column.name == name]
    found = found or [column for column in columns if column_key(column.name) == column_key(name)]
    if len(found) > 1:
        raise OpensetError(f"two columns have one name, {name!r}; rename one of them")
    return found[0] if found else None


def find_roles(columns: Sequence[Column], label: Column | None, *, has_x: bool) -> Roles:
    """Recognise the columns that describe the rows.

    A column is found by its name. To be the label, it must also hold classes, not measurements.

    Parameters
    ----------
    columns : sequence of Column
        The columns whose use is not yet known.
    label : Column or None
        The column of classes if that is known already, or None to look for one.
    has_x : bool
        Whether the table has a column named x. One named y is then a coordinate, and no label.

    Returns
    -------
    Roles
        The columns that were recognised.

    Raises
    ------
    OpensetError
        If two columns are equally likely to hold the classes, the groups or the split.
    """
    others = [column for column in columns if column is not label]
    ranks = [*LABEL_RANKS, () if has_x else ("y",)]
    by_rank = [[column for column in others if column_key(column.name) in rank] for rank in ranks]
    if label is None:
        label = _best_label(by_rank)
    # A column named 'category' that was not chosen as the label is an ordinary feature.
    like_labels = [
        column
        for rank in by_rank
        for column in rank
        if column is not label and column_key(column.name) != "category"
    ]
    row_names = [
        column for key in _ROW_NAMES for column in others if column_key(column.name) == key
    ]
    return Roles(
        label=label,
        like_labels=like_labels,
        row_names=row_names,
        group=column_named("group", others),
        split=column_named("split", others),
    )


def _best_label(by_rank: Sequence[Sequence[Column]]) -> Column | None:
    """Pick the column of classes. The candidates are grouped by how likely their names are."""
    for rank in by_rank:
        found = [column for column in rank if holds_classes(column)]
        if len(found) > 1:
            names = listed(repr(column.name) for column in found)
            raise OpensetError(
                f"the classes could be in any of the columns {names}; choose with --label-column"
            )
        if found:
            return found[0]
    return None


def holds_classes(column: Column) -> bool:
    """Tell a column of classes from one of measurements, such as a regression's target.

    Parameters
    ----------
    column : Column
        A column that is named like a label.

    Returns
    -------
    bool
        True if it is mostly text, has few values that repeat, or holds whole numbers. In a column
        named 'target' or 'y', many whole numbers must also run on from 0 or 1, and each repeat.
    """
    if column.holds_text.any():
        return bool(2 * column.holds_text.sum() > column.filled.sum()) or _has_few_values(column)
    numbers = column.numbers[column.filled]
    if not numbers.size or (numbers != np.round(numbers)).any():
        return _has_few_values(column)
    if column_key(column.name) not in _TARGETS:
        return True
    values, counts = np.unique(numbers, return_counts=True)
    numbered = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1
    return _has_few_values(column) or bool(numbered and counts.min() >= _LEAST_IN_A_NUMBERED_CLASS)


def _has_few_values(column: Column) -> bool:
    """Tell whether a column has few different values, and about twice as many rows or more."""
    distinct = len({column.texts[row] for row in np.flatnonzero(column.filled).tolist()})
    return bool(0 < distinct <= min(_FEW_CLASSES, (column.filled.sum() + 1) // 2))
