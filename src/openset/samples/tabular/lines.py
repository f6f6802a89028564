"""A table as numbered lines of text cells, and how delimited text is split into them."""

import csv
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

SEPARATORS = "\t;,|"  # where two split a file equally well, the earlier is the likelier
HEADER_WITHIN = 20  # lines: a title, or Excel's "sep=;", may stand above the header

# openset writes an apostrophe before a cell that a spreadsheet would run as a formula.
_PROTECTED = re.compile(r"'(?='*\s*[=+\-@])")


class Line(NamedTuple):
    """One row of a table, as text.

    Attributes
    ----------
    number : int
        The line on which it starts, from 1, as an editor or a spreadsheet shows it. It is 0 for a
        header that is no line of the file, as in Parquet.
    cells : list of str
        The cells, without the spaces around them.
    """

    number: int
    cells: list[str]


class BadQuoteError(ValueError):
    """A quoted cell is not closed, so it would swallow the lines after it.

    Parameters
    ----------
    line : int
        The number of the line on which the row starts, from 1.
    cause : str
        The CSV parser's own message.
    """

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line} has a quote that is not closed ({cause})")
        self.line = line


@dataclass(frozen=True)
class Reading:
    """One way to read a table. Delimited text has one for each separator that it may use.

    Attributes
    ----------
    lines : callable
        Returns an iterator of ``Line`` that starts at the top. The readings of one file share that
        file, so only one iterator may be in use at a time.
    separator : str
        The character between the cells, or "" in a format whose cells have types.
    """

    lines: Callable[[], Iterator[Line]]
    separator: str = ""

    @cached_property
    def opening_rows(self) -> list[list[str]]:
        """The cells of the first lines, which hold any header and some rows below it."""
        rows = []
        with suppress(BadQuoteError):  # the wrong separator may leave a quote open
            for line in islice(self.lines(), 2 * HEADER_WITHIN):
                rows.append(line.cells)
        return rows


def split_lines(texts: Iterable[str], separator: str) -> Iterator[Line]:
    """Split lines of text into cells, as a spreadsheet does.

    Parameters
    ----------
    texts : iterable of str
        The file's lines, with their line endings.
    separator : str
        The character between the cells.

    Yields
    ------
    Line
        Each row, which may span several lines inside quotes. An empty line has no cells.

    Raises
    ------
    BadQuoteError
        If a quoted cell is not properly closed.

    Examples
    --------
    >>> [line.cells for line in split_lines(["name; note", 'bolt; "long; bent"'], ";")]
    [['name', 'note'], ['bolt', 'long; bent']]
    """
    skip_spaces = separator != "\t"
    record: list[str] = []  # the lines that the parser has taken for the current row

    def recorded_texts() -> Iterator[str]:
        for text in texts:
            record.append(text)
            yield text

    reader = csv.reader(recorded_texts(), delimiter=separator, skipinitialspace=skip_spaces)
    try:
        for cells in reader:
            # A line break in a cell may come from a stray quote. So such a row is parsed again
            # strictly, which raises an error unless its quotes are in order.
            if len(record) > 1 or (cells and cells[-1].endswith(("\n", "\r"))):
                next(csv.reader(record, reader.dialect, strict=True))
            cells = [cell.strip() for cell in cells]
            if "'" in record[0]:
                cells = [cell[1:] if _PROTECTED.match(cell) else cell for cell in cells]
            yield Line(reader.line_num - len(record) + 1, cells)
            record.clear()
    except csv.Error as error:
        raise BadQuoteError(reader.line_num - len(record) + 1, str(error)) from error


def is_empty_cell(value: object) -> bool:
    """Tell whether a typed cell holds nothing.

    Parameters
    ----------
    value : object
        The cell's value.

    Returns
    -------
    bool
        True for None, "", NaN, and pandas' NA and NaT. A text such as "NA" is not empty.
    """
    if isinstance(value, str):
        return not value
    try:
        # Of the single values, only NaN and NaT differ from themselves. An array is not hashable.
        return value is None or (isinstance(value, Hashable) and bool(value != value))
    except TypeError:  # pandas' NA refuses to say whether it does
        return True


def text_of(value: object) -> str:
    """Spell a typed cell as a CSV file would hold it.

    Parameters
    ----------
    value : object
        The cell's value. A list of one value stands for that value.

    Returns
    -------
    str
        The text. The number 3.0 becomes '3', and an empty cell or list becomes "".
    """
    if isinstance(value, list) and len(value) < 2:
        return text_of(value[0]) if value else ""
    if is_empty_cell(value):
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()
