"""Bringing columns in different units to one scale, so that none decides every distance."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.base.graph_builder import GraphBuilder
from openset.samples.table import rows_by_class

_REACH = 20  # spreads from the classes' middles, beyond which a cell is damped
_WILD = 200  # spreads from them, at which a cell would decide every distance
_WIDEST = 15  # times the usual column's spread, among columns that are alike
_NARROWEST = 1 / 15
_HANDFUL = 2  # so few cells off the middle cannot show a spread, and may all be wild


@dataclass(frozen=True)
class DampedScale:
    """It divides each column by its spread.

    A cell outside the range from ``low`` to ``high`` counts only by the logarithm of its excess.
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
        within = g.Min(g.Max(row, self.low), self.high)
        excess = g.Div(g.Sub(row, within), self.spreads)
        damped = g.Mul(g.Sign(excess), g.Log(g.Add(g.Abs(excess), np.float64(1))))
        return g.Add(g.Div(within, self.spreads), damped)


class Measured(NamedTuple):
    """A robust scale of some columns, and whether they are alike enough to need none."""

    scale: DampedScale
    medians: Floats
    are_alike: bool


def measure(cells: Floats, labels: Ints, extremes: Floats) -> Measured:
    """Measure each column's spread within the classes, by the median distance from their middles.

    ``cells`` may be a draw of the rows, with NaN for gaps. ``extremes`` has the lowest and the
    highest value of each column among all the rows.
    """
    gaps = np.isnan(cells)
    medians = np.array(
        [np.median(c[~g]) if not g.all() else 0 for c, g in zip(cells.T, gaps.T, strict=True)]
    )
    cells = np.where(gaps, medians, cells)
    middles = np.array([np.median(cells[rows], axis=0) for rows in rows_by_class(labels)])
    lowest = middles.min(axis=0)
    highest = middles.max(axis=0)
    distances = np.abs(cells - middles[labels])
    # Cells at the middle do not count, so a column of mostly zeros has the size of its others.
    spreads = np.array([np.median(d[d > 0]) if d.any() else 0 for d in distances.T])
    shown: Mask = (distances > 0).sum(axis=0) > _HANDFUL
    usual = np.quantile(spreads[shown], 0.5, method="lower") if shown.any() else 1.0

    compared = np.where(shown, spreads, usual)
    is_dense = np.median(distances, axis=0) > 0
    is_uneven = (compared > _WIDEST * usual) | (is_dense & (compared < _NARROWEST * usual))
    is_wild = np.maximum(lowest - extremes[0], extremes[1] - highest) > _WILD * compared

    # A column that hardly varies is measured against its own size, which holds in any unit.
    size = np.where(highest > lowest, highest - lowest, np.abs(highest))
    spreads = np.where(shown, spreads, np.where(size > 0, size, 1))
    scale = DampedScale(lowest - _REACH * spreads, highest + _REACH * spreads, spreads)
    return Measured(scale, medians, are_alike=not (is_uneven | is_wild).any())
