"""Saying which columns make a row strange, by comparing it with the most similar training rows."""

import math
from collections.abc import Sequence

import numpy as np

from openset.base.arrays import Floats
from openset.modalities.table.columns import FittedColumn

_MOST_NAMED = 3  # a reason names at most so many columns
# Another column is named only if its squared difference is this share of the strangest column's.
_LEAST_SHARE = 0.4
# Numbers are shown with the fewest significant digits in this range that tell them apart.
_LEAST_DIGITS = 3
_MOST_DIGITS = 12


def reason_for(
    columns: Sequence[FittedColumn], row: Floats, similar: Floats, differences: Floats
) -> str:
    """Describe the strangest cells of a row, for a verdict's ``reason``.

    Parameters
    ----------
    columns : sequence of FittedColumn
        The table's columns, in order.
    row : ndarray of shape (n_columns,)
        The row's cells, before any scaling.
    similar : ndarray of shape (n_neighbours, n_columns)
        The nearest training rows, in the same form.
    differences : ndarray of shape (n_columns,)
        Each column's squared difference from those rows, in units that compare between columns.

    Returns
    -------
    str
        A clause for each of up to three columns, the strangest first, with semicolons between.

    Examples
    --------
    >>> columns = [FittedColumn(name="speed"), FittedColumn(name="heat")]
    >>> reason_for(columns, np.array([5.0, 91.0]), np.array([[5.0, 40.0]]), np.array([0, 26.0]))
    'heat is 91 (similar rows: 40)'
    """
    strangest = np.argsort(-differences, kind="stable")[:_MOST_NAMED].tolist()
    least = _LEAST_SHARE * differences[strangest[0]]
    named = [place for place in strangest if differences[place] >= least]
    return "; ".join(_describe_cell(columns[at], float(row[at]), similar[:, at]) for at in named)


def _describe_cell(column: FittedColumn, cell: float, similar: Floats) -> str:
    """Word one clause of a reason. ``similar`` is this column's cells in the nearest rows."""
    if math.isnan(cell):
        return f"{column.name} is empty"
    others = sorted(value for value in similar.tolist() if not math.isnan(value))
    if column.categories is not None:
        if cell >= len(column.categories):
            return f"{column.name} is a new or rare category"
        return f"{column.name} is {column.categories[int(cell)]}"
    if not others:
        return f"{column.name} is {cell:.{_LEAST_DIGITS}g} (similar rows have none)"
    usual = others[len(others) // 2]
    digits = _digits_to_tell_apart(cell, usual)
    return (
        f"{column.name} is {_format_number(cell, digits)} "
        f"(similar rows: {_format_number(usual, digits)})"
    )


def _digits_to_tell_apart(first: float, second: float) -> int:
    for digits in range(_LEAST_DIGITS, _MOST_DIGITS):
        if _format_number(first, digits) != _format_number(second, digits):
            return digits
    return _LEAST_DIGITS


def _format_number(number: float, digits: int) -> str:
    """Round to so many digits, but write a large number out in full."""
    if 10**digits <= abs(number) < 10**_MOST_DIGITS:
        return f"{number:.0f}"
    return f"{number:.{digits}g}"
