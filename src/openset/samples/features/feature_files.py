"""Reading a file of features into a frame: an array, a Parquet file, a workbook, or text."""

import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import BinaryIO, NamedTuple

import numpy as np

from openset.samples.files import open_file, suffix_of
from openset.samples.packed import Part, label_names, npz_keys
from openset.samples.tabular import reader
from openset.samples.tabular.frame import (
    Column,
    Frame,
    frame_of_matrix,
    frame_of_texts,
    numbered_name,
)
from openset.samples.tabular.lines import HEADER_WITHIN, Reading
from openset.samples.tabular.numerals import is_number
from openset.samples.tabular.parquet import check_growth, parquet_frame

SUFFIXES = (".npy", ".npz", *reader.SUFFIXES)

_SPARSE_MEMBERS = {"format.npy", "shape.npy", "data.npy"}  # of SciPy's ``save_npz``


class _UsualWidth(NamedTuple):
    """The commonest number of cells in a line, and how many of the first lines have it."""

    cells: int
    lines: int


class _TableStart(NamedTuple):
    """Where a table starts: the index of its first line in one reading of the file."""

    reading: Reading
    first: int
    has_header: bool


def holds_rows(path: str) -> bool:
    """Tell whether a file is of a kind that may hold rows of features.

    Parameters
    ----------
    path : str
        The file's path or remote location.

    Returns
    -------
    bool
        True for any of ``SUFFIXES`` but ``.npz``. That is opened, and must hold a 2-D array or a
        sparse matrix rather than images.
    """
    if suffix_of(path) != ".npz":
        return suffix_of(path) in SUFFIXES
    try:
        with open_file(path) as file, zipfile.ZipFile(file) as archive:
            if _SPARSE_MEMBERS.issubset(archive.namelist()):
                return True
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            key = npz_keys(names, "train").samples
            with archive.open(f"{key}.npy") as member:
                is_version_1 = np.lib.format.read_magic(member) == (1, 0)
                return is_version_1 and len(np.lib.format.read_array_header_1_0(member)[0]) == 2
    except Exception:  # noqa: BLE001 - the reader that gets the file will report the damage
        return False


def read_frame(path: str, part: Part) -> Frame:
    """Read a file of features, finding its separator and its header if it has them.

    Parameters
    ----------
    path : str
        The file's path or remote location.
    part : {"train", "test"}
        Which arrays to prefer in an ``.npz`` file that has both parts.

    Returns
    -------
    Frame
        The file's columns, or its matrix. A 1-D array in an ``.npy`` file is one row.

    Raises
    ------
    OpensetError
        If the file is damaged, empty or too large, or holds no clear table.
    """
    suffix = suffix_of(path)
    if suffix not in (".npy", ".npz", ".parquet"):
        with reader.sheets_in(path) as sheets:
            find = partial(_find_start, among_others=len(sheets) > 1)
            start = reader.find_in_one_sheet(sheets, find)
            if start is None:
                raise ValueError("it is empty")
            return _frame_from(start)
    with reader.open_table(path) as file:
        if suffix == ".parquet":
            return parquet_frame(file)
        if suffix == ".npz":
            return _npz_frame(file, part)
        rows = np.lib.format.read_array(file, allow_pickle=False)
        return frame_of_matrix(rows[None] if rows.ndim == 1 else rows)


def _npz_frame(file: BinaryIO, part: Part) -> Frame:
    with np.load(file, allow_pickle=False) as arrays:
        check_growth(file, sum(entry.file_size for entry in arrays.zip.infolist()))
        if _SPARSE_MEMBERS.issubset(arrays.zip.namelist()):
            return frame_of_matrix(_sparse_matrix(file))
        features, labels = npz_keys([*arrays], part)
        frame = frame_of_matrix(arrays[features])
        if not labels:
            return frame
        names = [str(name) for name in label_names(arrays[labels], len(frame))]
        column = Column("label", np.full(len(frame), np.nan), names)
        return replace(frame, columns=[column], named=True)


def _sparse_matrix(file: BinaryIO) -> object:
    from scipy.sparse import load_npz

    file.seek(0)
    matrix = load_npz(file)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # SciPy trusts the indices when it expands them
    return matrix


def _find_start(readings: Sequence[Reading], among_others: bool) -> _TableStart | None:
    """Choose the separator, and find the header below any title. Give None if there is no table.

    ``among_others`` is whether this is one of several sheets, and so may hold only notes.
    """
    reading = max(readings, key=_evenness)
    rows = reading.opening_rows[:HEADER_WITHIN]
    most_filled = max(map(_count_filled, reading.opening_rows), default=0)
    # A title has few filled cells, or is shorter than the table's own lines.
    width = _usual_width(reading).cells if reading.separator else 0
    candidates = [
        place
        for place, row in enumerate(rows)
        if 2 * _count_filled(row) > most_filled
        and len(_without_trailing_blanks(row)) >= min(width, most_filled) - 1
    ]
    is_sheet_of_notes = among_others and (most_filled < 2 or len(candidates) < 2)
    if not candidates or is_sheet_of_notes:
        return None
    first = max(candidates, key=lambda place: _header_merit(reading.opening_rows, place))
    has_header = _is_header(
        rows[first], [row for row in reading.opening_rows[first + 1 :] if any(row)]
    )
    if not has_header:
        first = candidates[0]
        above = [row[0] for row in rows[:first] if any(row) and not _is_comment(row)]
        if above and reading.separator == "," and width == 2:
            raise ValueError(
                f"the lines below {above[-1]!r} may hold two columns, or one with decimal commas; "
                "give each column a name, and use decimal points"
            )
    return _TableStart(reading, first, has_header)


def _usual_width(reading: Reading) -> _UsualWidth:
    widths = Counter(len(row) for row in reading.opening_rows if any(row))
    commonest = max(widths.items(), key=lambda pair: (pair[1], pair[0]), default=(0, 0))
    return _UsualWidth(*commonest)


def _evenness(reading: Reading) -> int:
    """Score a separator by how many of the first lines it splits into the usual number of cells.

    A separator that leaves the usual line in one piece scores 0.
    """
    width, lines = _usual_width(reading)
    return lines if width > 1 else 0


def _header_merit(rows: Sequence[Sequence[str]], place: int) -> tuple[int, bool]:
    """Rank a line as a possible header, by how many different words it has.

    A title may have as many, so a tie goes to the line that has no blank line below it.
    """
    cells = _without_trailing_blanks(rows[place])
    words = {cell for cell in cells if cell and not is_number(cell)}
    # pandas leaves the name of its index empty.
    has_unnamed_index = len(cells) > 1 and not cells[0] and all(cells[1:])
    name_count = len(words) + 1 if has_unnamed_index else len(words)
    no_gap_below = place + 1 >= len(rows) or any(rows[place + 1])
    return name_count, no_gap_below


def _is_header(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Tell a header from the first row of a table that has none."""
    numbers = [cell for cell in cells if is_number(cell)]
    if not numbers:
        return True
    # A word that does not come again in its column is taken for the column's name.
    for place, cell in enumerate(cells):
        column = {row[place] for row in below if place < len(row)}
        if cell and not is_number(cell) and cell not in column:
            return True
    # pandas numbers the columns that have no names, and a spectrum's are its wavelengths.
    return _is_sequence(numbers) and not any(_is_sequence(row[-len(numbers) :]) for row in below)


def _is_sequence(cells: Sequence[str]) -> bool:
    """Tell whether cells count up from 0, or are a long run of evenly rising whole numbers."""
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return False
    steps = set(np.diff([int(cell) for cell in cells]).tolist())
    is_numbering = cells[0] == "0" and steps == {1}
    return is_numbering or (len(cells) > HEADER_WITHIN and len(steps) == 1 and min(steps) > 0)


def _frame_from(start: _TableStart) -> Frame:
    """Read the rows. One with more cells than the header is a fault, since they may be shifted."""
    lines = islice(start.reading.lines(), start.first, None)
    rows = [line for line in lines if any(line.cells) and not _is_comment(line.cells)]
    header = rows[0].cells
    width = len(_without_trailing_blanks(header))
    if start.has_header:
        # Tables that were joined repeat their header.
        rows = [line for line in rows[1:] if line.cells != header]
    else:
        width = max(len(_without_trailing_blanks(line.cells)) for line in rows[:HEADER_WITHIN])
    if not rows:
        raise ValueError("it has no rows")
    faults = {
        place: f"line {line.number} has more cells than the header; put text in double quotes"
        for place, line in enumerate(rows)
        if any(line.cells[width:])
    }
    if len(faults) == len(rows):
        raise ValueError(faults[0])
    padding = [""] * width
    cells = (padding if place in faults else line.cells for place, line in enumerate(rows))
    columns = list(zip(*((row + padding)[:width] for row in cells), strict=True))
    if start.has_header:
        frame = _named_frame(header, columns, start.reading.separator)
    else:
        frame = frame_of_texts(None, columns, start.reading.separator)
    return replace(frame, faults=faults)


def _named_frame(header: Sequence[str], columns: Sequence[Sequence[str]], separator: str) -> Frame:
    """Name the columns by the header, and drop those that have neither a name nor a value."""
    width = len(columns)
    names = [header[0].removeprefix("#").strip() or header[0], *header[1:width]]
    places = [place for place in range(width) if names[place] or any(columns[place])]
    # If the first column has no name, it is an index and keeps none.
    for place in places[1:]:
        names[place] = names[place] or numbered_name(place)
    kept_names = [names[place] for place in places]
    return frame_of_texts(kept_names, [columns[place] for place in places], separator)


def _is_comment(cells: Sequence[str]) -> bool:
    return len(cells) == 1 and cells[0].startswith(("# ", "sep="))


def _count_filled(cells: Sequence[str]) -> int:
    return 0 if _is_comment(cells) else sum(map(bool, cells))


def _without_trailing_blanks(cells: Sequence[str]) -> Sequence[str]:
    """Drop the empty cells at the end of a line."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]
