"""The modality of tables: measurements and categories, or embeddings that the user has made."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, Self

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.base.errors import UnreadableError, counted, listed
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Settings
from openset.modalities.modality import Modality, Port
from openset.modalities.table.columns import Coordinates, FittedColumn
from openset.modalities.table.reasons import reason_for
from openset.modalities.table.scales import ColumnMeasures, DampedScale, measure_columns
from openset.samples.features.rows import Row
from openset.samples.splits import subsample
from openset.samples.table import Samples, Source
from openset.samples.tabular.frame import numbered_name
from openset.samples.tabular.schema import Schema

MOST_CATEGORIES = 100  # a column tells so many categories apart, and rarer ones count as one

_MOST_CELLS_MEASURED = 2**21  # in a larger table, the spreads are measured on a draw of the rows
_LEAST_ROWS = 10  # fewer rows cannot show whether columns without names are alike
_LEAST_EMBEDDING_WIDTH = 32  # fewer columns are taken for measurements, even if they are alike
_UNBOUNDED = 1e300  # this stands for infinity, which a model file cannot hold


class TableSettings(Settings):
    """The settings for reading tables.

    Attributes
    ----------
    rescale : "auto" or bool, default="auto"
        Whether to divide each column of numbers by its spread. With "auto" this is done unless
        the columns seem to share one unit, as those of an embedding do.
    """

    rescale: Literal["auto"] | bool = "auto"


class Table(Modality):
    """Rows of a table or of a 2-D array, which need no network.

    A wide table whose columns are alike is taken for embeddings, and is left as it is. In any other
    table, each column of numbers is divided by its spread, and each category gets a coordinate of
    its own. See ``Coordinates``.

    Attributes
    ----------
    columns : tuple of FittedColumn
        Each column's type and scale. It is empty for embeddings.
    standardize : bool
        Whether a scorer may weigh the columns anew.
    """

    name = "ready features"  # model files store this name, and messages use ``in_words``
    noun = "sample"
    settings = TableSettings
    ready = True
    repeats = True

    columns: tuple[FittedColumn, ...] = ()
    standardize: bool = False

    @classmethod
    def in_words(cls) -> str:
        return "tables"

    def load(self, source: Source) -> Floats:
        """Give a row's values. An empty cell is refused if its column had none in training."""
        if isinstance(source, Row) and source.error:
            raise UnreadableError(source.error)
        row: Floats = source.values if isinstance(source, Row) else source
        if not np.isfinite(row).all():
            for place in np.flatnonzero(~np.isfinite(row) & ~self._may_be_empty).tolist():
                name = self.columns[place].name if self.columns else numbered_name(place)
                raise UnreadableError(f"{name!r} is empty, as it never was in training; fill it in")
        return row

    def fitted_to(self, samples: Samples, settings: TableSettings, *, normalized: bool) -> Self:
        rows = samples.embeddings
        schema = samples.schema or Schema(width=rows.shape[1])
        has_gaps = np.asarray(np.isnan(rows).any(axis=0))
        only_numbers = not (schema.categories or has_gaps.any())
        if only_numbers and not settings.rescale:
            return type(self)()  # with no columns, the rows are used as they are
        measured = _measure_samples(samples)
        too_few = len(rows) < _LEAST_ROWS
        may_be_embedding = only_numbers and (normalized or _are_only_numbered(schema.used))
        # Columns that share a unit keep their relative sizes, which carry meaning.
        in_one_unit = (
            settings.rescale == "auto" and may_be_embedding and (measured.are_alike or too_few)
        )
        if in_one_unit and (normalized or too_few or rows.shape[1] >= _LEAST_EMBEDDING_WIDTH):
            return type(self)()

        scale = measured.scale if settings.rescale and not in_one_unit else _no_scale(rows.shape[1])
        columns = tuple(
            FittedColumn(
                name=name,
                low=scale.low[place],
                high=scale.high[place],
                spread=scale.spreads[place],
                usual=measured.medians[place],
                has_gaps=bool(has_gaps[place]),
                categories=schema.categories.get(name, ())[:MOST_CATEGORIES] or None,
            )
            for place, name in enumerate(schema.used)
        )
        standardize = bool(settings.rescale) and not normalized
        return type(self)(columns=columns, standardize=standardize)

    def rescaled(self, embeddings: Floats) -> Floats:
        return self._coordinates(embeddings) if self.columns else embeddings

    def flag_sets(self) -> Ints | None:
        return self._coordinates.flag_sets if self.standardize else None

    @property
    def gives_reasons(self) -> bool:
        return bool(self.columns)

    def reasons(self, rows: Floats, similar: Floats, differences: Floats) -> list[str]:
        by_column = np.zeros((len(self.columns), len(rows)))
        np.add.at(by_column, self._coordinates.sources, differences.T**2)
        return [
            reason_for(self.columns, row, neighbours, squared)
            for row, neighbours, squared in zip(rows, similar, by_column.T, strict=True)
        ]

    def describe(self, network: str | None, width: int) -> str:
        if not self.columns:
            return f"rows of {counted(width, 'number')}"
        return f"a table of {counted(width, 'column')}"

    def notes(self) -> list[str]:
        only_numbers = all(
            column.categories is None and not column.has_gaps for column in self.columns
        )
        if only_numbers and _are_only_numbered([column.name for column in self.columns]):
            return []
        return [f"It uses the columns {listed(map(_column_words, self.columns), 12)}."]

    def port(self, width: int) -> Port:
        return Port("rows", np.float64, [width])

    def to_onnx(self, g: GraphBuilder, sample: str) -> str:
        # Refused cells are zeroed to keep the arithmetic finite. ``novelty_in_onnx`` then makes the
        # row unknown.
        cells = g.Where(self._unreadable_in_onnx(g, sample), np.float64(0), sample)
        return self._coordinates.to_onnx(g, cells) if self.columns else cells

    def novelty_in_onnx(self, g: GraphBuilder, sample: str, novelty: str) -> str:
        faults = g.sum(g.cast(self._unreadable_in_onnx(g, sample), np.float64))
        largest = np.float64(np.finfo(np.float32).max)
        return g.Where(g.Greater(faults, np.float64(0)), largest, novelty)

    def _unreadable_in_onnx(self, g: GraphBuilder, row: str) -> str:
        """Mark the cells that ``load`` would refuse."""
        return g.Or(g.IsInf(row), g.And(g.IsNaN(row), ~self._may_be_empty))

    @cached_property
    def _coordinates(self) -> Coordinates:
        return Coordinates(self.columns)

    @property
    def _may_be_empty(self) -> Mask:
        """Which columns had gaps in training. For embeddings, one False stands for all columns."""
        return np.array([column.has_gaps for column in self.columns] or [False])


def _measure_samples(samples: Samples) -> ColumnMeasures:
    """Measure the columns of the training rows, on a draw of the rows if there are many."""
    rows = samples.embeddings
    most = max(_MOST_CELLS_MEASURED // rows.shape[1], 4 * samples.class_count)
    drawn = samples[subsample(samples.labels, np.random.default_rng(0), most)]
    labels = np.unique(drawn.labels, return_inverse=True)[1]
    extremes = np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)])
    return measure_columns(drawn.embeddings.astype(float), labels, extremes)


def _no_scale(width: int) -> DampedScale:
    """Make a scale that leaves every value as it is."""
    return DampedScale(np.full(width, -_UNBOUNDED), np.full(width, _UNBOUNDED), np.ones(width))


def _are_only_numbered(names: Sequence[str]) -> bool:
    """Tell names such as f0, f1 and f2, which say nothing, from those of measurements."""
    stems = {re.sub(r"\d+", "", name) for name in names}
    return len(stems) < 2 and all(re.search(r"\d", name) for name in names)


def _column_words(column: FittedColumn) -> str:
    """Name a column for the notes, as in "shift (2 categories, may be empty)"."""
    notes = []
    if column.categories is not None:
        notes.append(counted(len(column.categories), "category", "categories"))
    if column.has_gaps:
        notes.append("may be empty")
    return f"{column.name} ({', '.join(notes)})" if notes else column.name
