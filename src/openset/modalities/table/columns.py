"""What a model keeps of each column of a table, and how a row becomes a point to measure from."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from openset.base.arrays import Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Record
from openset.modalities.table.scales import DampedScale

# The height of a raised flag. With it, a different category counts about as much as the difference
# between two random cells of a column of numbers.
_FLAG_SIZE = 2.0


class FittedColumn(Record):
    """One column's type and scale, as the training rows showed them.

    Attributes
    ----------
    name : str
        The column's name, or else "column 1" and so on.
    low : float
        The value below which a number is damped. See ``DampedScale``.
    high : float
        The value above which a number is damped.
    spread : float
        The usual distance of a number from its class's median. Numbers are divided by it.
    usual : float
        The column's median, which stands in for a missing number.
    has_gaps : bool
        Whether any training row had no value here. If none had, a new row must have one too.
    categories : tuple of str or None
        The categories that the column tells apart, or None for a column of numbers. A cell holds
        its category's index.
    """

    name: str
    low: float = 0
    high: float = 0
    spread: PositiveFloat = 1
    usual: float = 0
    has_gaps: bool = False
    categories: tuple[str, ...] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low > self.high:
            raise ValueError("a column's range ends before it starts")
        return self


class Coordinates:
    """The map from a table's rows to the coordinates in which distances are measured.

    Call it on an array of shape (n_rows, n_columns). The result has the scaled numbers first, and
    then the flags. A flag is a one-hot coordinate: a column of categories has one for each
    category, and one more for all the others.

    An empty cell is no evidence. A missing number counts as the usual one, and a missing category
    raises no flag. If empty cells had flags, those of ordinary rows would outweigh the values of
    strange rows.

    Parameters
    ----------
    columns : sequence of FittedColumn
        The table's columns, in order.

    Attributes
    ----------
    sources : ndarray of int, of shape (n_coordinates,)
        The index of the column that each coordinate comes from.
    flag_sets : ndarray of int, of shape (n_coordinates,)
        The same for each flag, and -1 for each number.

    Examples
    --------
    >>> heat = FittedColumn(name="heat", low=0, high=100, spread=10)
    >>> shift = FittedColumn(name="shift", categories=("day", "night"))
    >>> Coordinates([heat, shift])(np.array([[40.0, 1]])).tolist()
    [[4.0, 0.0, 2.0, 0.0]]
    """

    def __init__(self, columns: Sequence[FittedColumn]) -> None:
        places = [place for place, column in enumerate(columns) if column.categories is None]
        numbers = [columns[place] for place in places]
        self._number_columns: Ints = np.array(places, np.int64)
        self._usual = np.array([column.usual for column in numbers], float)
        self._scale = DampedScale(
            low=np.array([column.low for column in numbers], float),
            high=np.array([column.high for column in numbers], float),
            spreads=np.array([column.spread for column in numbers], float),
        )

        flags: list[tuple[int, float]] = []  # each one's column, and the value that raises it
        for place, column in enumerate(columns):
            if column.categories is not None:
                flags += [(place, number) for number in range(len(column.categories) + 1)]
        self._flag_columns: Ints = np.array([place for place, _ in flags], np.int64)
        self._flag_values = np.array([value for _, value in flags], float)
        # All the categories that a column does not list share the number after its last one.
        self._other_values = np.array(
            [len(columns[place].categories or ()) for place, _ in flags], float
        )

        self.sources: Ints = np.concatenate([self._number_columns, self._flag_columns])
        self.flag_sets: Ints = np.concatenate([np.full(len(places), -1), self._flag_columns])

    def __call__(self, rows: Floats) -> Floats:
        numbers = rows[:, self._number_columns]
        scaled = self._scale(np.where(np.isnan(numbers), self._usual, numbers))
        values = rows[:, self._flag_columns].clip(0, self._other_values)
        return np.hstack([scaled, _FLAG_SIZE * (values == self._flag_values)])

    def to_onnx(self, g: GraphBuilder, row: str) -> str:
        """Write the same map as ONNX operators, for one row.

        Parameters
        ----------
        g : GraphBuilder
            The graph that is being written.
        row : str
            The name of a float64 tensor of shape (n_columns,), with NaN for an empty cell.

        Returns
        -------
        str
            The name of the row's coordinates.
        """
        parts = []
        if self._number_columns.size:
            numbers = g.Gather(row, self._number_columns)
            parts.append(self._scale.to_onnx(g, g.Where(g.IsNaN(numbers), self._usual, numbers)))
        if self._flag_columns.size:
            cells = g.Gather(row, self._flag_columns)
            # A caller of the export may give -1 for a category that the model does not list.
            is_other = g.Or(g.Less(cells, np.float64(0)), g.Greater(cells, self._other_values))
            values = g.Where(is_other, self._other_values, cells)
            raised = g.cast(g.Equal(values, self._flag_values), np.float64)
            parts.append(g.Mul(raised, np.float64(_FLAG_SIZE)))
        return g.Concat(*parts, axis=0)
