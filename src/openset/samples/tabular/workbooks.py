"""Reading Excel workbooks as a person sees them: merged cells filled in, and formulas' results."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, BinaryIO
from xml.etree import ElementTree

from openset.samples.tabular.lines import Line, text_of

MAX_WORKBOOK_BYTES = 2**28  # unpacked
# This stands for a formula whose result the file does not hold. Programs that write workbooks
# leave the calculation to the spreadsheet that opens them.
NOT_CALCULATED = "#NOT-CALCULATED!"
CALCULATE_IT = "open the workbook in a spreadsheet, and save it again"

_EXCEL_ROWS = 2**20
_ASKS_TO_BE_CALCULATED = re.compile(rb'fullCalcOnLoad="(1|true)"')


@contextmanager
def visible_sheets(file: BinaryIO) -> Iterator[dict[str, Callable[[], Iterator[Line]]]]:
    """Open a workbook for reading row by row. This is a context manager.

    Parameters
    ----------
    file : binary file
        The open .xlsx file.

    Yields
    ------
    dict of str to callable
        For each visible sheet, by its name, a function that iterates over its lines.

    Raises
    ------
    ValueError
        If the workbook unpacks to more than ``MAX_WORKBOOK_BYTES``.
    """
    from openpyxl import load_workbook

    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise ValueError(f"it unpacks to over {MAX_WORKBOOK_BYTES // 2**20} MiB")
        settings = [name for name in archive.namelist() if name.endswith("/workbook.xml")]
        never_calculated = any(
            _ASKS_TO_BE_CALCULATED.search(archive.read(name)) for name in settings
        )
    with closing(load_workbook(file, read_only=True, data_only=True)) as book:
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        yield {sheet.title: _Sheet(sheet, never_calculated).lines for sheet in visible}


@dataclass(frozen=True)
class _CellNotes:
    """What openpyxl does not tell about the cells in its streaming mode.

    Attributes
    ----------
    not_calculated : dict of int to list of int
        The columns, from 0, whose formulas have no stored result, by the row's number.
    merged : dict of int to list of (int, int)
        The column and the last row of each merged range, by the row in which it starts.
    """

    not_calculated: dict[int, list[int]]
    merged: dict[int, list[tuple[int, int]]]


@dataclass(frozen=True)
class _Sheet:
    """One of openpyxl's worksheets, read as lines of text."""

    sheet: Any
    zeros_are_placeholders: bool  # XlsxWriter stores 0 as the result of every formula

    def lines(self) -> Iterator[Line]:
        """Yield the rows. A value that is merged down over several rows is repeated in each."""
        notes = self._cell_notes
        merged: dict[int, tuple[str, int]] = {}  # each column's value, and its last row
        self.sheet.reset_dimensions()  # some programs state them wrongly
        for row, values in enumerate(islice(self.sheet.values, _EXCEL_ROWS), 1):
            cells = [text_of(value) for value in values]
            for column in notes.not_calculated.get(row, ()):
                _put(cells, column, NOT_CALCULATED)
            for column, last_row in notes.merged.get(row, ()):
                if column < len(cells):
                    merged[column] = (cells[column], last_row)
            if any(cells):
                for column, (value, last_row) in merged.items():
                    if row <= last_row:
                        _put(cells, column, value)
            yield Line(row, cells)

    @cached_property
    def _cell_notes(self) -> _CellNotes:
        """The notes, read from the sheet's own XML, in which "c" is a cell."""
        from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

        notes = _CellNotes(defaultdict(list), defaultdict(list))
        with self.sheet._get_source() as source:
            for _, element in ElementTree.iterparse(source):
                tag = element.tag.rpartition("}")[2]
                if tag == "c" and self._lacks_result(element):
                    row, column = coordinate_to_tuple(element.attrib["r"])
                    notes.not_calculated[row].append(column - 1)
                elif tag == "mergeCell":
                    column, row, _, last_row = range_boundaries(element.attrib["ref"])
                    notes.merged[row].append((column - 1, last_row))
                elif tag == "row":
                    element.clear()  # so that the whole sheet is never in memory
        return notes

    def _lacks_result(self, cell: ElementTree.Element) -> bool:
        """Tell whether a cell has a formula, but the file does not hold its real result."""
        parts = {child.tag.rpartition("}")[2]: child.text for child in cell}
        # A cell holds its formula in "f" and its result in "v", and "t" is the result's type.
        if "f" not in parts or cell.get("t") == "str":  # a result of text may be empty
            return False
        result = parts.get("v")
        return not result or (result == "0" and self.zeros_are_placeholders)


def _put(cells: list[str], column: int, value: str) -> None:
    """Set one cell of a row, and lengthen the row if it is too short."""
    cells.extend([""] * (column + 1 - len(cells)))
    cells[column] = value
