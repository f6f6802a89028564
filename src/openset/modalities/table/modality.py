"""The modality of embeddings and feature tables that the user has made."""

from typing import Literal, Self

import numpy as np
from pydantic import PositiveFloat

from openset.base.arrays import Floats
from openset.base.errors import counted
from openset.base.settings import Settings
from openset.modalities.modality import Modality
from openset.samples.embeddings import Row
from openset.samples.splits import subsample
from openset.samples.table import Samples, Source, rows_by_class

_MOST_CELLS = 2**21  # that the spreads are measured on
_LEAST_ROWS = 10
_WIDEST, _NARROWEST = 15, 1 / 50  # of a column's spread, against the usual column's
_REACH, _WILD = 20, 200  # spreads from the middle


class TableSettings(Settings):
    rescale: Literal["auto"] | bool = "auto"  # bring the columns to one spread


class Table(Modality):
    """Columns of like spread, as an embedding's are, are left as they are.

    Otherwise each is divided by its spread, and a cell far beyond the others counts only by the
    logarithm of its excess, so that no one column or cell decides every distance.
    """

    name = "ready features"
    noun = "sample"
    settings = TableSettings
    ready = True
    repeats = True

    columns: tuple[tuple[float, float, PositiveFloat], ...] = ()  # low end, high end and spread

    def load(self, source: Source) -> Floats:
        return source.values if isinstance(source, Row) else source

    def fitted_to(self, samples: Samples, settings: TableSettings) -> Self:
        if not settings.rescale or (settings.rescale == "auto" and len(samples) < _LEAST_ROWS):
            return type(self)()
        rows = samples.embeddings
        most = max(_MOST_CELLS // rows.shape[1], 4 * samples.class_count)
        some = samples[subsample(samples.labels, np.random.default_rng(0), most)]
        cells = some.embeddings.astype(float)
        middles = np.array([np.median(cells[each], axis=0) for each in rows_by_class(some.labels)])
        gaps = np.abs(cells - middles[some.labels])
        # Cells at the middle do not count, so a column of mostly zeros has its others' size.
        spreads = np.array([np.median(g[g > 0]) if g.any() else 0 for g in gaps.T])
        if not (varied := spreads > 0).any():
            return type(self)()
        usual, dense = (
            np.quantile(spreads[varied], 0.5, method="lower"),
            np.median(gaps, axis=0) > 0,
        )
        # A handful of cells cannot show a column's spread, and may all be wild.
        spreads = np.where((gaps > 0).sum(axis=0) > 2, spreads, usual)
        low, high = middles.min(axis=0), middles.max(axis=0)
        wild = np.maximum(low - rows.min(axis=0), rows.max(axis=0) - high) > _WILD * spreads
        uneven = (spreads > _WIDEST * usual) | (dense & (spreads < _NARROWEST * usual))
        if settings.rescale == "auto" and not (uneven | wild).any():
            return type(self)()
        ends = low - _REACH * spreads, high + _REACH * spreads
        return type(self)(columns=np.column_stack([*ends, spreads]).tolist())

    def rescaled(self, embeddings: Floats) -> Floats:
        if not self.columns:
            return embeddings
        low, high, spreads = np.array(self.columns).T
        within = embeddings.clip(low, high)
        excess = (embeddings - within) / spreads
        cells: Floats = within / spreads + np.sign(excess) * np.log1p(np.abs(excess))
        return cells

    def describe(self, network: str | None, width: int) -> str:
        return f"none; it takes {counted(width, 'ready feature')}"

    def notes(self) -> list[str]:
        return ["Its columns differ much in size, so each is rescaled."] * bool(self.columns)
