"""What a model keeps of each column of a table, and how a row becomes a point to measure from."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from openset.base.arrays import Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Record
from openset.modalities.table.scales import DampedScale

# Another category counts about as much as the difference between two random cells of a column.
_FLAG_SIZE = 2.0


class FittedColumn(Record):
    """One column's type and scale.

    Attributes
    ----------
    name
        Its name, or else "column 1" and so on.
    low, high, spread
        The scale of a column of numbers, as a ``DampedScale`` takes it.
    usual
        The number that stands in for a missing one.
    has_gaps
        Whether any training row had no value here. If none had, a new row must have one too.
    categories
        The categories that it tells apart, or None for a column of numbers.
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
    """It turns a row of cells into coordinates: first the scaled numbers, and then flags.

    A column of categories has a flag for each one, and one for all others. A gap is no evidence:
    a missing number counts as the usual one, and a missing category raises no flag. With a flag
    for each gap, the gaps of ordinary rows would outweigh the values of strange ones.

    Attributes
    ----------
    sources
        The column that each coordinate comes from.
    flag_sets
        For each coordinate, its column if it is a flag, or else -1.
    """

    def __init__(self, columns: Sequence[FittedColumn]) -> None:
        places = [place for place, each in enumerate(columns) if each.categories is None]
        numbers = [columns[place] for place in places]
        self._numbers: Ints = np.array(places, np.int64)
        self._usual = np.array([each.usual for each in numbers], float)
        self._scale = DampedScale(
            low=np.array([each.low for each in numbers], float),
            high=np.array([each.high for each in numbers], float),
            spreads=np.array([each.spread for each in numbers], float),
        )

        flags: list[tuple[int, float]] = []  # each one's column, and the value that raises it
        for place, column in enumerate(columns):
            if column.categories is not None:
                flags += [(place, number) for number in range(len(column.categories) + 1)]
        self._flagged: Ints = np.array([place for place, _ in flags], np.int64)
        self._raising = np.array([value for _, value in flags], float)
        # Every other category has the number after the last.
        self._last = np.array([len(columns[place].categories or ()) for place, _ in flags], float)

        self.sources: Ints = np.concatenate([self._numbers, self._flagged])
        self.flag_sets: Ints = np.concatenate([np.full(len(places), -1), self._flagged])

    def __call__(self, rows: Floats) -> Floats:
        numbers = rows[:, self._numbers]
        scaled = self._scale(np.where(np.isnan(numbers), self._usual, numbers))
        values = rows[:, self._flagged].clip(0, self._last)
        return np.hstack([scaled, _FLAG_SIZE * (values == self._raising)])

    def to_onnx(self, g: GraphBuilder, row: str) -> str:
        parts = []
        if self._numbers.size:
            numbers = g.Gather(row, self._numbers)
            parts.append(self._scale.to_onnx(g, g.Where(g.IsNaN(numbers), self._usual, numbers)))
        if self._flagged.size:
            cells = g.Gather(row, self._flagged)
            # A caller of the export may give -1 for a category that the model does not list.
            is_other = g.Or(g.Less(cells, np.float64(0)), g.Greater(cells, self._last))
            values = g.Where(is_other, self._last, cells)
            raised = g.cast(g.Equal(values, self._raising), np.float64)
            parts.append(g.Mul(raised, np.float64(_FLAG_SIZE)))
        return g.Concat(*parts, axis=0)
