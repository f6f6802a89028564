"""A table as numbered lines of text cells, and how delimited text is split into them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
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
    number: int  # from 1, as an editor or a spreadsheet shows it
    cells: list[str]  # without the spaces around them


class BadQuoteError(ValueError):
    """A quoted cell is not closed, so it would swallow the lines after it."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line} has a quote that is not closed ({cause})")
        self.line = line


@dataclass(frozen=True)
class Reading:
    """One way to read a table. Delimited text has one for each separator that it may use.

    Attributes
    ----------
    lines
        Starts again from the top each time that it is called. The readings of one file share
        that file, so only one of them may be under way at a time.
    separator
        The character between the cells, or nothing in a format whose cells have types.
    """

    lines: Callable[[], Iterator[Line]]
    separator: str = ""

    @cached_property
    def start(self) -> list[list[str]]:
        """The cells of the first lines, which hold any header and some rows below it."""
        rows = []
        with suppress(BadQuoteError):  # the wrong separator may leave a quote open
            for line in islice(self.lines(), 2 * HEADER_WITHIN):
                rows.append(line.cells)
        return rows


def split_lines(texts: Iterable[str], separator: str) -> Iterator[Line]:
    """Split lines of text into cells, as a spreadsheet does. An empty line gives no cells."""
    skip_spaces = separator != "\t"
    record: list[str] = []

    def remembered() -> Iterator[str]:
        for text in texts:
            record.append(text)
            yield text

    reader = csv.reader(remembered(), delimiter=separator, skipinitialspace=skip_spaces)
    try:
        for cells in reader:
            # A quoted cell may hold line breaks, but then its quotes must be beyond doubt.
            if len(record) > 1 or (cells and cells[-1].endswith(("\n", "\r"))):
                next(csv.reader(record, reader.dialect, strict=True))
            cells = [cell.strip() for cell in cells]
            if "'" in record[0]:
                cells = [cell[1:] if _PROTECTED.match(cell) else cell for cell in cells]
            yield Line(reader.line_num - len(record) + 1, cells)
            record.clear()
    except csv.Error as error:
        raise BadQuoteError(reader.line_num - len(record) + 1, str(error)) from error


def text_of(value: object) -> str:
    """Word a typed cell as a CSV file would hold it. A list of one value is that value."""
    if isinstance(value, list) and len(value) < 2:
        return text_of(value[0]) if value else ""
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return "" if value is None else str(value).strip()
