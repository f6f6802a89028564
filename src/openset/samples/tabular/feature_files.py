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
from openset.samples.tabular.frame import Column, Frame, frame_of_matrix, frame_of_texts
from openset.samples.tabular.lines import HEADER_WITHIN, Reading
from openset.samples.tabular.numerals import is_number
from openset.samples.tabular.parquet import check_growth, parquet_frame

SUFFIXES = (".npy", ".npz", *reader.SUFFIXES)

_SPARSE_MEMBERS = {"format.npy", "shape.npy", "data.npy"}  # of SciPy's ``save_npz``


class _Layout(NamedTuple):
    """Where a table starts: at this place among the lines of this reading."""

    reading: Reading
    first: int
    has_header: bool


def holds_rows(path: str) -> bool:
    """Tell an ``.npz`` of rows from one of images. Any other of these files may hold rows."""
    if suffix_of(path) != ".npz":
        return suffix_of(path) in SUFFIXES
    try:
        with open_file(path) as file, zipfile.ZipFile(file) as archive:
            if _SPARSE_MEMBERS.issubset(archive.namelist()):
                return True
            key = npz_keys([name.removesuffix(".npy") for name in archive.namelist()], "train")[0]
            with archive.open(f"{key}.npy") as member:
                old = np.lib.format.read_magic(member) == (1, 0)
                return old and len(np.lib.format.read_array_header_1_0(member)[0]) == 2
    except Exception:  # noqa: BLE001 - whichever reader it goes to then names the damage
        return False


def read_frame(path: str, part: Part) -> Frame:
    """Read a file's columns. ``part`` chooses among the arrays of an ``.npz`` file."""
    suffix = suffix_of(path)
    if suffix not in (".npy", ".npz", ".parquet"):
        with reader.sheets_in(path) as sheets:
            find = partial(_layout_in, among_others=len(sheets) > 1)
            if (layout := reader.the_one_sheet(sheets, find)) is None:
                raise ValueError("it is empty")
            return _frame_from(layout)
    with reader.opened(path) as file:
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


def _layout_in(readings: Sequence[Reading], among_others: bool) -> _Layout | None:
    """Choose the separator, and find the header below any title."""
    reading = max(readings, key=_evenness)
    rows = reading.start[:HEADER_WITHIN]
    most = max(map(_filled, reading.start), default=0)
    # A title has few cells, or ends where the table's own lines go on.
    width = _usual_width(reading)[0] if reading.separator else 0
    full = [
        place
        for place, row in enumerate(rows)
        if 2 * _filled(row) > most and len(_trimmed(row)) >= min(width, most) - 1
    ]
    if not full or (among_others and (most < 2 or len(full) < 2)):  # a sheet of notes
        return None
    first = max(full, key=lambda place: _header_merit(reading.start, place))
    has_header = _is_header(rows[first], [row for row in reading.start[first + 1 :] if any(row)])
    if not has_header:
        first = full[0]
        above = [row[0] for row in rows[:first] if any(row) and not _is_comment(row)]
        if above and reading.separator == "," and width == 2:
            raise ValueError(
                f"the lines below {above[-1]!r} may hold two columns, or one with decimal commas; "
                "give each column a name, and use decimal points"
            )
    return _Layout(reading, first, has_header)


def _usual_width(reading: Reading) -> tuple[int, int]:
    """Give the commonest number of cells in a line, and how many lines have it."""
    widths = Counter(len(row) for row in reading.start if any(row))
    return max(widths.items(), key=lambda pair: (pair[1], pair[0]), default=(0, 0))


def _evenness(reading: Reading) -> int:
    """Count the lines that a separator splits alike. The right one splits the header so too."""
    width, lines = _usual_width(reading)
    return lines if width > 1 else 0


def _header_merit(rows: Sequence[Sequence[str]], place: int) -> tuple[int, bool]:
    """Rank a line by its different words. A title that has as many stands apart from the table."""
    cells = _trimmed(rows[place])
    words = {cell for cell in cells if cell and not is_number(cell)}
    # pandas leaves the name of its index empty.
    count = len(words) + (len(cells) > 1 and not cells[0] and all(cells[1:]))
    return count, place + 1 >= len(rows) or any(rows[place + 1])


def _is_header(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Tell a header from the first row of a table that has none."""
    numbers = [cell for cell in cells if is_number(cell)]
    if not numbers:
        return True
    for place, cell in enumerate(cells):
        column = {row[place] for row in below if place < len(row)}
        if cell and not is_number(cell) and cell not in column:
            return True
    # pandas numbers the columns that have no names, and a spectrum's are its wavelengths.
    return _is_sequence(numbers) and not any(_is_sequence(row[-len(numbers) :]) for row in below)


def _is_sequence(cells: Sequence[str]) -> bool:
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return False
    steps = set(np.diff([int(cell) for cell in cells]).tolist())
    is_numbering = cells[0] == "0" and steps == {1}
    return is_numbering or (len(cells) > HEADER_WITHIN and len(steps) == 1 and min(steps) > 0)


def _frame_from(layout: _Layout) -> Frame:
    """Read the rows. One with more cells than the header is marked, since they may be shifted."""
    lines = islice(layout.reading.lines(), layout.first, None)
    rows = [line for line in lines if any(line.cells) and not _is_comment(line.cells)]
    header = rows[0].cells
    width = len(_trimmed(header))
    if layout.has_header:
        # Tables that were joined repeat their header.
        rows = [line for line in rows[1:] if line.cells != header]
    else:
        width = max(len(_trimmed(line.cells)) for line in rows[:HEADER_WITHIN])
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
    if not layout.has_header:
        return replace(frame_of_texts(None, columns, layout.reading.separator), faults=faults)

    header = [header[0].removeprefix("#").strip() or header[0], *header[1:width]]
    places = [place for place in range(width) if header[place] or any(columns[place])]
    # The first column without a name is an index, and keeps none.
    names = [header[at] or ("" if at == places[0] else f"column {at + 1}") for at in places]
    frame = frame_of_texts(names, [columns[place] for place in places], layout.reading.separator)
    return replace(frame, faults=faults)


def _is_comment(cells: Sequence[str]) -> bool:
    return len(cells) == 1 and cells[0].startswith(("# ", "sep="))


def _filled(cells: Sequence[str]) -> int:
    return 0 if _is_comment(cells) else sum(map(bool, cells))


def _trimmed(cells: Sequence[str]) -> Sequence[str]:
    """Leave out the empty cells at the end."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]
