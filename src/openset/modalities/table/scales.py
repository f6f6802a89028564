"""Bringing columns in different units to one scale, so that no column decides every distance."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.base.graph_builder import GraphBuilder
from openset.samples.table import rows_by_class

# These two are distances from the classes' medians, counted in spreads.
_REACH = 20  # a cell that lies farther away than this is damped
_WILD = 200  # a cell that lies this far away would decide every distance
# Columns are alike if each one's spread lies within these multiples of the median spread.
_WIDEST = 15
_NARROWEST = 1 / 15
# If no more cells than this differ from their class's median, they cannot show a spread, since
# they may all be outliers.
_HANDFUL = 2


@dataclass(frozen=True)
class DampedScale:
    """A scale that divides each column by its spread, and damps the values that lie far out.

    Call it on an array of shape (n_rows, n_columns). A cell outside its column's range counts only
    by the logarithm of its excess, so that one wild value does not swamp the other columns.

    Attributes
    ----------
    low : ndarray of shape (n_columns,)
        The lower end of each column's range.
    high : ndarray of shape (n_columns,)
        The upper end of each column's range.
    spreads : ndarray of shape (n_columns,)
        The positive number that each column is divided by.

    Examples
    --------
    >>> scale = DampedScale(low=np.array([0.0]), high=np.array([10.0]), spreads=np.array([2.0]))
    >>> scale(np.array([[4.0], [10.0], [2000.0]])).round(1).tolist()
    [[2.0], [5.0], [11.9]]
    """

    low: Floats
    high: Floats
    spreads: Floats

    def __call__(self, rows: Floats) -> Floats:
        within = rows.clip(self.low, self.high)
        excess = (rows - within) / self.spreads
        scaled: Floats = within / self.spreads + np.sign(excess) * np.log1p(np.abs(excess))
        return scaled

    def to_onnx(self, g: GraphBuilder, row: str) -> str:
        """Write the same scale as ONNX operators, for one row.

        Parameters
        ----------
        g : GraphBuilder
            The graph that is being written.
        row : str
            The name of a float64 tensor of shape (n_columns,).

        Returns
        -------
        str
            The name of the scaled row.
        """
        within = g.Min(g.Max(row, self.low), self.high)
        excess = g.Div(g.Sub(row, within), self.spreads)
        damped = g.Mul(g.Sign(excess), g.Log(g.Add(g.Abs(excess), np.float64(1))))
        return g.Add(g.Div(within, self.spreads), damped)


class ColumnMeasures(NamedTuple):
    """What ``measure_columns`` found out about the columns of a table.

    Attributes
    ----------
    scale : DampedScale
        A scale that outliers among the training rows hardly affect.
    medians : ndarray of shape (n_columns,)
        Each column's median over all the classes, or 0 if the column is empty.
    are_alike : bool
        Whether the columns have similar spreads and no wild values, and so may need no scale.
    """

    scale: DampedScale
    medians: Floats
    are_alike: bool


def measure_columns(cells: Floats, labels: Ints, extremes: Floats) -> ColumnMeasures:
    """Measure each column's spread, as the median distance of its cells from their class's median.

    Parameters
    ----------
    cells : ndarray of shape (n_rows, n_columns)
        The training rows or a draw of them, with NaN for an empty cell.
    labels : ndarray of int, of shape (n_rows,)
        Each row's class, numbered from 0 with none missing.
    extremes : ndarray of shape (2, n_columns)
        The lowest and the highest value of each column among all the training rows.

    Returns
    -------
    ColumnMeasures
        The scale, the medians, and whether the columns are alike.
    """
    gaps = np.isnan(cells)
    medians = np.array(
        [
            np.median(column[~empty]) if not empty.all() else 0
            for column, empty in zip(cells.T, gaps.T, strict=True)
        ]
    )
    cells = np.where(gaps, medians, cells)
    class_medians = np.array([np.median(cells[rows], axis=0) for rows in rows_by_class(labels)])
    lowest = class_medians.min(axis=0)
    highest = class_medians.max(axis=0)
    distances = np.abs(cells - class_medians[labels])
    # Cells at the median do not count, so a column of mostly zeros is measured by its other cells.
    spreads = np.array(
        [
            np.median(column_distances[column_distances > 0]) if column_distances.any() else 0
            for column_distances in distances.T
        ]
    )
    shows_spread: Mask = (distances > 0).sum(axis=0) > _HANDFUL
    usual_spread = (
        np.quantile(spreads[shows_spread], 0.5, method="lower") if shows_spread.any() else 1.0
    )

    # A column that shows no spread is given the usual one, so that it does not seem unlike the
    # rest.
    compared = np.where(shows_spread, spreads, usual_spread)
    # A column whose cells mostly lie at the median, such as a rarely active feature, may be narrow.
    is_dense = np.median(distances, axis=0) > 0
    is_uneven = (compared > _WIDEST * usual_spread) | (
        is_dense & (compared < _NARROWEST * usual_spread)
    )
    is_wild = np.maximum(lowest - extremes[0], extremes[1] - highest) > _WILD * compared

    # A column that hardly varies is measured against its own size, which holds in any unit.
    size = np.where(highest > lowest, highest - lowest, np.abs(highest))
    spreads = np.where(shows_spread, spreads, np.where(size > 0, size, 1))
    scale = DampedScale(lowest - _REACH * spreads, highest + _REACH * spreads, spreads)
    return ColumnMeasures(scale, medians, are_alike=not (is_uneven | is_wild).any())
