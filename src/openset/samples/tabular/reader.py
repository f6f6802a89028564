"""The one reader of tables: delimited text, Excel workbooks, Parquet and JSON Lines.

It gives lines of text cells. Lists of files, tables of features and tables of calls each look for
their own kind of header among those lines.
"""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import BinaryIO, TextIO, TypeVar

from openset.base.errors import OpensetError, cause_of, lacking, listed
from openset.samples.files import open_file, suffix_of
from openset.samples.tabular.lines import SEPARATORS, Line, Reading, split_lines, text_of
from openset.samples.tabular.parquet import parquet_lines
from openset.samples.tabular.workbooks import visible_sheets

T = TypeVar("T")

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".jsonl")

# The readings of each sheet, by its name. Only a workbook has more than one sheet.
Sheets = dict[str, list[Reading]]

_SAVED_AS = {
    ".parquet": "a table saved as Parquet",
    ".xlsx": "a table saved as one Excel sheet, or CSV UTF-8",
    ".jsonl": "a table saved as JSON Lines in UTF-8",
    ".npy": "a 2-D array with one row of numbers a sample",
    ".npz": "a 2-D array with one row of numbers a sample",
}


@contextmanager
def opened(table: str) -> Iterator[BinaryIO]:
    """Open a table's file, and turn whatever goes wrong in reading it into a clear refusal."""
    try:
        with open_file(table) as file:
            yield file
    except ImportError as error:
        raise lacking("Parquet", "parquet") from error
    except Exception as error:  # NumPy, zip, openpyxl and Arrow raise anything on damaged bytes
        cause = "it is not in UTF-8" if isinstance(error, UnicodeError) else cause_of(error)
        # A cause that ends in its own remedy needs no other.
        wanted = _SAVED_AS.get(suffix_of(table), "a table saved as CSV UTF-8")
        remedy = "" if "; " in cause else f"; give {wanted}"
        raise OpensetError(f"cannot read {table}: {cause}{remedy}") from error


@contextmanager
def sheets_in(table: str) -> Iterator[Sheets]:
    """Open a table in the format that its suffix names."""
    suffix = suffix_of(table)
    with opened(table) as file, ExitStack() as stack:
        if suffix == ".xlsx":
            sheets = stack.enter_context(visible_sheets(file))
            yield {name: [Reading(lines)] for name, lines in sheets.items()}
        elif suffix == ".parquet":
            yield {"": [Reading(partial(parquet_lines, file))]}
        else:
            text = io.TextIOWrapper(file, "utf-8-sig", newline="")
            stack.callback(text.detach)  # the file is not this function's to close
            if suffix == ".jsonl":
                yield {"": [Reading(_json_lines(text).__iter__)]}
            else:
                yield {"": [Reading(partial(_from_top, text, each), each) for each in SEPARATORS]}


def the_one_sheet(sheets: Sheets, find: Callable[[list[Reading]], T | None]) -> T | None:
    """Give what ``find`` makes of the only sheet in which it finds anything."""
    found = {name: result for name, readings in sheets.items() if (result := find(readings))}
    if len(found) > 1:
        raise ValueError(f"several sheets hold tables ({listed(found)}); hide all but one")
    return next(iter(found.values()), None)


def _from_top(text: TextIO, separator: str) -> Iterator[Line]:
    text.seek(0)
    return split_lines(iter(text.readline, ""), separator)


def _json_lines(text: TextIO) -> list[Line]:
    """Give the names that occur in any record as the header, and then each record."""
    records = {number: _record(number, line) for number, line in enumerate(text, 1) if line.strip()}
    header = list(dict.fromkeys(name for record in records.values() for name in record))
    rows = [
        Line(number, [text_of(record.get(name)) for name in header])
        for number, record in records.items()
    ]
    return [Line(0, header), *rows]


def _record(number: int, line: str) -> dict[str, object]:
    with suppress(ValueError):
        if isinstance(record := json.loads(line), dict):
            return record
    raise ValueError(f"line {number} is not a JSON object")
