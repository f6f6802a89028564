"""Saying which columns make a row strange, by comparing it with the most similar training rows."""

from collections.abc import Sequence

import numpy as np

from openset.base.arrays import Floats
from openset.modalities.table.columns import FittedColumn

_MOST_NAMED = 3
_LEAST_SHARE = 0.4  # of the strangest column's squared difference, for another to be named
_LEAST_DIGITS = 3
_MOST_DIGITS = 12


def reason_for(
    columns: Sequence[FittedColumn], row: Floats, similar: Floats, differences: Floats
) -> str:
    """Describe the row's strangest cells.

    ``similar`` holds the training rows that it is compared with, the nearest first. ``differences``
    has each column's squared difference from them, in units that compare between columns.
    """
    strangest = np.argsort(-differences, kind="stable")[:_MOST_NAMED].tolist()
    least = _LEAST_SHARE * differences[strangest[0]]
    named = [place for place in strangest if differences[place] >= least]
    return "; ".join(_cell_words(columns[at], float(row[at]), similar[:, at]) for at in named)


def _cell_words(column: FittedColumn, cell: float, similar: Floats) -> str:
    if cell != cell:
        return f"{column.name} is empty"
    others = sorted(value for value in similar.tolist() if value == value)
    if column.categories is not None:
        if cell >= len(column.categories):
            return f"{column.name} is a new or rare category"
        return f"{column.name} is {column.categories[int(cell)]}"
    if not others:
        return f"{column.name} is {cell:.{_LEAST_DIGITS}g} (similar rows have none)"
    usual = others[len(others) // 2]
    digits = next(
        (n for n in range(_LEAST_DIGITS, _MOST_DIGITS) if _shown(cell, n) != _shown(usual, n)),
        _LEAST_DIGITS,
    )
    return f"{column.name} is {_shown(cell, digits)} (similar rows: {_shown(usual, digits)})"


def _shown(number: float, digits: int) -> str:
    """Round to so many digits, but write a large number out in full."""
    return (
        f"{number:.0f}" if 10**digits <= abs(number) < 10**_MOST_DIGITS else f"{number:.{digits}g}"
    )
