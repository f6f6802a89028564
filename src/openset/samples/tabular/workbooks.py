"""Excel workbooks as a person sees them: with merged cells filled in, and formulas' results."""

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
    """Give the function that reads each visible sheet's lines, by the sheet's name."""
    from openpyxl import load_workbook

    with zipfile.ZipFile(file) as archive:
        if sum(each.file_size for each in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise ValueError(f"it unpacks to over {MAX_WORKBOOK_BYTES // 2**20} MiB")
        settings = [name for name in archive.namelist() if name.endswith("/workbook.xml")]
        stale = any(_ASKS_TO_BE_CALCULATED.search(archive.read(name)) for name in settings)
    with closing(load_workbook(file, read_only=True, data_only=True)) as book:
        visible = [each for each in book.worksheets if each.sheet_state == "visible"]
        yield {each.title: _Sheet(each, stale).lines for each in visible}


@dataclass(frozen=True)
class _Marks:
    """What openpyxl does not tell in its streaming mode. Both are by row, and columns count from 0.

    ``merged`` has the column and the last row of each range that starts in the row.
    """

    not_calculated: dict[int, list[int]]
    merged: dict[int, list[tuple[int, int]]]


@dataclass(frozen=True)
class _Sheet:
    sheet: Any
    zeros_are_placeholders: bool  # XlsxWriter stores 0 as the result of every formula

    def lines(self) -> Iterator[Line]:
        """Give the rows. A value that is merged down over several rows is repeated in each."""
        marks = self._marks
        merged: dict[int, tuple[str, int]] = {}  # each column's value, and its last row
        self.sheet.reset_dimensions()  # some programs state them wrongly
        for row, values in enumerate(islice(self.sheet.values, _EXCEL_ROWS), 1):
            cells = [text_of(value) for value in values]
            for column in marks.not_calculated.get(row, ()):
                _put(cells, column, NOT_CALCULATED)
            for column, last_row in marks.merged.get(row, ()):
                if column < len(cells):
                    merged[column] = (cells[column], last_row)
            if any(cells):
                for column, (value, last_row) in merged.items():
                    if row <= last_row:
                        _put(cells, column, value)
            yield Line(row, cells)

    @cached_property
    def _marks(self) -> _Marks:
        from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

        marks = _Marks(defaultdict(list), defaultdict(list))
        with self.sheet._get_source() as source:
            for _, element in ElementTree.iterparse(source):
                tag = element.tag.rpartition("}")[2]
                if tag == "c" and self._lacks_result(element):
                    row, column = coordinate_to_tuple(element.attrib["r"])
                    marks.not_calculated[row].append(column - 1)
                elif tag == "mergeCell":
                    column, row, _, last_row = range_boundaries(element.attrib["ref"])
                    marks.merged[row].append((column - 1, last_row))
                elif tag == "row":
                    element.clear()
        return marks

    def _lacks_result(self, cell: ElementTree.Element) -> bool:
        parts = {each.tag.rpartition("}")[2]: each.text for each in cell}
        if "f" not in parts or cell.get("t") == "str":  # a result of text may be empty
            return False
        result = parts.get("v")
        return not result or (result == "0" and self.zeros_are_placeholders)


def _put(cells: list[str], column: int, value: str) -> None:
    cells.extend([""] * (column + 1 - len(cells)))
    cells[column] = value
