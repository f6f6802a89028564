"""Finding the columns that describe the rows, and are no features: labels, names and groups."""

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
_FEW_CLASSES = 20
_LEAST_IN_A_NUMBERED_CLASS = 3


@dataclass(frozen=True)
class Roles:
    """The columns that are no features, by their job.

    Attributes
    ----------
    row_names
        The columns that may name the rows, the best first.
    like_labels
        The columns besides ``label`` that are named as a label is. As features they would give
        the answer away, and new rows would lack them.
    """

    label: Column | None
    like_labels: Sequence[Column]
    row_names: Sequence[Column]
    group: Column | None
    split: Column | None


def column_named(name: str, columns: Sequence[Column]) -> Column | None:
    """Find a column by its exact name, or else with other capitals and spaces."""
    found = [each for each in columns if each.name == name]
    found = found or [each for each in columns if column_key(each.name) == column_key(name)]
    if len(found) > 1:
        raise OpensetError(f"two columns have one name, {name!r}; rename one of them")
    return found[0] if found else None


def find_roles(columns: Sequence[Column], label: Column | None, *, has_x: bool) -> Roles:
    """Tell the jobs of these columns by their names.

    ``label`` is the column of classes, if that is known already. With ``has_x`` the table has a
    column named x, so one named y is a coordinate.
    """
    others = [each for each in columns if each is not label]
    ranks = [*LABEL_RANKS, () if has_x else ("y",)]
    by_rank = [[each for each in others if column_key(each.name) in rank] for rank in ranks]
    if label is None:
        label = _best_label(by_rank)
    # Beside another label, 'category' is an ordinary word for a feature.
    like_labels = [
        each
        for rank in by_rank
        for each in rank
        if each is not label and column_key(each.name) != "category"
    ]
    row_names = [each for key in _ROW_NAMES for each in others if column_key(each.name) == key]
    return Roles(
        label=label,
        like_labels=like_labels,
        row_names=row_names,
        group=column_named("group", others),
        split=column_named("split", others),
    )


def _best_label(by_rank: Sequence[Sequence[Column]]) -> Column | None:
    for rank in by_rank:
        found = [each for each in rank if holds_classes(each)]
        if len(found) > 1:
            names = listed(repr(each.name) for each in found)
            raise OpensetError(
                f"the classes could be in any of the columns {names}; choose with --label-column"
            )
        if found:
            return found[0]
    return None


def holds_classes(column: Column) -> bool:
    """Tell a column of classes from one of measurements, such as a regression's target."""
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
    distinct = len({column.texts[row] for row in np.flatnonzero(column.filled).tolist()})
    return bool(0 < distinct <= min(_FEW_CLASSES, (column.filled.sum() + 1) // 2))
