"""A table of features in memory, before any meaning has been given to its columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from openset.base.arrays import Array, Floats, Ints, Mask
from openset.base.errors import OpensetError, listed
from openset.samples.tabular.lines import text_of
from openset.samples.tabular.numerals import NumberReader

MOST_DENSE_CELLS = 2**28  # the most cells that a sparse matrix may be expanded to

# How spreadsheets, databases, pandas and R write a missing value, in lower case.
_MISSING_VALUES = frozenset(
    ("", "-", "--", "?", "\N{EN DASH}", "\N{EM DASH}", "\\n", "#n/a", "<na>")
) | frozenset(("n/a", "na", "nan", "nat", "none", "null"))


@dataclass(frozen=True)
class Column:
    """One column's cells, both as numbers and as they were written.

    Attributes
    ----------
    name : str
        The column's name in the header, or a name such as "column 1" if there is none.
    numbers : ndarray of shape (n_rows,)
        Each cell's value. It is NaN where a cell is empty or holds text.
    written : sequence of str, or None
        The cells' texts, or None if the column was stored as numbers.
    ambiguous : str or None
        A cell such as '1,200', if nothing shows whether it has a decimal mark or a separator of
        thousands.
    is_index : bool
        Whether pandas had the column as its index.
    is_categorical : bool
        Whether the column was stored with a type for categories.
    """

    name: str
    numbers: Array
    written: Sequence[str] | None = None
    ambiguous: str | None = None
    is_index: bool = False
    is_categorical: bool = False

    @cached_property
    def texts(self) -> Sequence[str]:
        """Each cell as text, even if it was stored as a number, in which case NaN becomes ""."""
        if self.written is not None:
            return self.written
        return [text_of(value) for value in self.numbers.tolist()]

    @cached_property
    def holds_text(self) -> Mask:
        """A mask of the cells that are neither a number nor missing."""
        marked = np.zeros(len(self.numbers), bool)
        if self.written is not None:
            rows = np.flatnonzero(np.isnan(self.numbers))
            marked[rows] = [
                self.written[row].lower() not in _MISSING_VALUES for row in rows.tolist()
            ]
        return marked

    @cached_property
    def filled(self) -> Mask:
        """A mask of the cells that hold a number or a text, and so are not missing."""
        filled: Mask = self.holds_text | ~np.isnan(self.numbers)
        return filled

    def __getitem__(self, rows: Ints) -> "Column":
        written = None if self.written is None else [self.written[row] for row in rows.tolist()]
        return replace(self, numbers=self.numbers[rows], written=written)


@dataclass(frozen=True)
class Frame:
    """The columns of a table, all of one length, and what is known of its rows.

    Attributes
    ----------
    row_numbers : ndarray of shape (n_rows,)
        Each row's number among the rows that were given, from 0. Selecting rows keeps these
        numbers.
    columns : sequence of Column
        The columns, in the table's order.
    named : bool
        Whether the columns had names. If not, they are called "column 1" and so on.
    vectors : ndarray of shape (n_rows, n_features), or None
        A matrix that holds all the features, if there is one. The columns then only describe the
        rows, as a label does.
    faults : mapping of int to str
        Why a row cannot be read, by its number in ``row_numbers``.
    """

    row_numbers: Ints
    columns: Sequence[Column] = ()
    named: bool = True
    vectors: Floats | None = None
    faults: Mapping[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.row_numbers)

    @property
    def width(self) -> int:
        """The number of columns, which is that of ``vectors`` if there is such a matrix."""
        return len(self.columns) if self.vectors is None else int(self.vectors.shape[1])

    def __getitem__(self, rows: Ints) -> "Frame":
        return replace(
            self,
            row_numbers=self.row_numbers[rows],
            columns=[column[rows] for column in self.columns],
            vectors=None if self.vectors is None else self.vectors[rows],
        )


def numbered_name(place: int) -> str:
    """Name a column of a table that has no header.

    Parameters
    ----------
    place : int
        The column's index, from 0.

    Returns
    -------
    str
        "column 1" for the first, and so on.
    """
    return f"column {place + 1}"


def frame_of_matrix(matrix: Any) -> Frame:
    """Make a frame from a matrix of numbers.

    Parameters
    ----------
    matrix : ndarray or SciPy sparse matrix of shape (n_rows, n_features)
        Booleans, integers or floats. A sparse matrix is expanded.

    Returns
    -------
    Frame
        A frame with only ``vectors``. They are float32 if that holds the matrix's type exactly, and
        otherwise float64.

    Raises
    ------
    OpensetError
        If the matrix is empty, is not 2-D, holds no numbers, or is too large to expand.
    """
    if hasattr(matrix, "toarray"):
        rows, width = matrix.shape
        if rows * width > MOST_DENSE_CELLS:
            raise OpensetError(
                f"a sparse matrix of {rows:,} by {width:,} has over {MOST_DENSE_CELLS:,} cells; "
                "reduce its columns first, as scikit-learn's TruncatedSVD does"
            )
        matrix = matrix.toarray()
    if matrix.ndim != 2 or not matrix.size or matrix.dtype.kind not in "biuf":
        raise OpensetError(f"it holds {matrix.dtype} of shape {matrix.shape}")
    precision = np.promote_types(matrix.dtype, np.float32)
    vectors = matrix.astype(np.float32 if precision == np.float32 else np.float64, copy=False)
    return Frame(np.arange(len(matrix)), named=False, vectors=vectors)


def frame_of_texts(
    names: Sequence[str] | None, columns: Sequence[Sequence[str]], separator: str
) -> Frame:
    """Make a frame from columns of text, reading the numbers in them.

    Parameters
    ----------
    names : sequence of str, or None
        The columns' names, or None if the table has no header.
    columns : sequence of sequence of str
        The cells of each column. There must be at least one column.
    separator : str
        The character that stood between the cells, which hints at the decimal mark. It is "" if the
        cells had types.

    Returns
    -------
    Frame
        The columns, both as numbers and as text.
    """
    reader = NumberReader(columns, separator)
    read_columns = []
    for place, texts in enumerate(columns):
        numbers = reader.numbers(texts)
        name = numbered_name(place) if names is None else names[place]
        read_columns.append(Column(name, numbers.values, texts, numbers.ambiguous))
    return Frame(np.arange(len(columns[0])), read_columns, named=names is not None)


def frame_of_columns(
    names: Sequence[str] | None,
    columns: Sequence[Any],
    *,
    index: Collection[str] = (),
    categorical: Collection[str] = (),
) -> Frame:
    """Make a frame from columns that have types, as those of a data frame do.

    Parameters
    ----------
    names : sequence of str, or None
        The columns' names, or None if they have none.
    columns : sequence of array-like
        The cells of each column. If the cells of one are lists of numbers, it holds all the
        features.
    index : collection of str, optional
        The names of the columns that were pandas's index.
    categorical : collection of str, optional
        The names of the columns that have a type for categories.

    Returns
    -------
    Frame
        The columns. A column of lists becomes its ``vectors``.

    Raises
    ------
    OpensetError
        If the table is empty, or several columns hold lists.
    """
    if not columns or not len(columns[0]):
        raise OpensetError("the table has no rows or no columns; give one row a sample")
    plain = []
    lists = {}
    for place, cells in enumerate(columns):
        name = numbered_name(place) if names is None else names[place]
        if _holds_vectors(cells):
            lists[name] = cells
        else:
            column = _typed_column(name, cells)
            plain.append(
                replace(column, is_index=name in index, is_categorical=name in categorical)
            )
    if len(lists) > 1:
        raise OpensetError(f"several columns hold lists ({listed(lists)}); keep one of them")
    frame = Frame(np.arange(len(columns[0])), plain, named=names is not None)
    for name, cells in lists.items():
        frame = _with_vectors(frame, name, cells)
    return frame


def _typed_column(name: str, cells: Any) -> Column:
    """Make a column from typed cells. A duration becomes seconds, and a time becomes text."""
    kind = cells.dtype.kind if isinstance(cells, np.ndarray) else "O"
    if kind == "m":  # NumPy's code for a duration; "M" is that for a time
        return Column(name, cells / np.timedelta64(1, "s"))
    if kind in "iuf":
        return Column(name, cells)
    texts = cells.astype(str).tolist() if kind == "M" else [text_of(cell) for cell in cells]
    numbers = NumberReader([texts], "").numbers(texts)
    return Column(name, numbers.values, texts, numbers.ambiguous)


def _is_vector(cell: object) -> bool:
    if not isinstance(cell, list | tuple | np.ndarray) or len(cell) < 2:
        return False
    return isinstance(cell[0], int | float | np.number)


def _holds_vectors(cells: Any) -> bool:
    if isinstance(cells, np.ndarray) and cells.dtype.kind != "O":
        return cells.ndim == 2
    return any(map(_is_vector, cells))


def _with_vectors(frame: Frame, name: str, cells: Any) -> Frame:
    """Stack a column of lists into the frame's matrix.

    A row whose list is missing, or of another length than most, is recorded as a fault.
    """
    lengths = np.array([len(cell) if _is_vector(cell) else 0 for cell in cells])
    width = int(np.bincount(lengths[lengths > 0]).argmax())
    has_width = lengths == width
    rows = np.stack([cell for cell, fits in zip(cells, has_width, strict=True) if fits])
    vectors = np.zeros((len(cells), width), np.float32 if rows.itemsize <= 4 else np.float64)
    vectors[has_width] = rows
    faults = {
        row: f"{name!r} holds {lengths[row]:,} numbers, where other rows have {width:,}"
        for row in np.flatnonzero(~has_width).tolist()
    }
    return replace(frame, vectors=vectors, faults=faults)
