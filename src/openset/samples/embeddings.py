"""Ready embeddings in a file: ``.npy``, ``.npz``, CSV or Parquet, with one row a sample."""

import csv
import io
import re
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np

from openset.base.arrays import Array, Floats
from openset.base.errors import OpensetError, cause_of, lacking, listed
from openset.samples.files import open_file, suffix_of
from openset.samples.headers import is_label_name
from openset.samples.names import one_spelling
from openset.samples.packed import Part, label_names, npz_keys
from openset.samples.table import Samples

SUFFIXES = (".npy", ".npz", ".csv", ".tsv", ".parquet")

_IDS = ("id", "path", "name", "index", "", "unnamed: 0", "__index_level_0__")  # the best first
_MOST_GROWTH, _ALWAYS_ALLOWED = 20, 2**28  # times a packed file's size; bytes
_SEPARATORS = "\t;,"
_GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")  # which is a thousand in some countries


class Row(str):
    """This is one sample of such a file, named ``FILE#ID`` or else ``FILE#NUMBER``."""

    values: Floats

    @classmethod
    def of(cls, name: str, values: Floats) -> Self:
        row = cls(name)
        row.values = values
        return row


class Columns(NamedTuple):
    """The features that a model takes: how many, and their names if it was given any."""

    width: int
    names: Sequence[str] | None


class _Content(NamedTuple):
    rows: Array
    names: list[str] | None = None
    ids: Sequence[str] = ()
    labels: Sequence[str] = ()
    groups: Sequence[str] = ()


def holds_embeddings(path: str) -> bool:
    """Tell an ``.npz`` of rows from one of images. Any other of these files may hold rows."""
    if suffix_of(path) != ".npz":
        return suffix_of(path) in SUFFIXES
    try:
        with open_file(path) as file, zipfile.ZipFile(file) as archive:
            key = npz_keys([name.removesuffix(".npy") for name in archive.namelist()], "train")[0]
            with archive.open(f"{key}.npy") as member:
                old = np.lib.format.read_magic(member) == (1, 0)
                return old and len(np.lib.format.read_array_header_1_0(member)[0]) == 2
    except Exception:  # noqa: BLE001 - whichever reader it goes to then names the damage
        return False


def has_numbers(path: str) -> bool:
    """Tell a table of features from a list that lacks its header, by a number near its start."""
    with open_file(path) as file:
        start = file.read(2**16).decode(errors="replace")
    cells = re.split(f"[{_SEPARATORS}]", ",".join(start.splitlines()[1:]))
    return start.startswith("PAR1") or 2 * sum(_is_number(c.strip('" ')) for c in cells) > sum(
        map(bool, cells)
    )


def only_embeddings(width: int) -> OpensetError:
    return OpensetError(
        "this model was fitted on ready features and cannot read images; give it rows of "
        f"{width:,} numbers, as an array or in a file that ends in {', '.join(SUFFIXES)}"
    )


def read_embeddings(path: str, part: Part, wanted: Columns | None) -> Samples:
    """Read a file's rows. Without labels it is one class, named after it."""
    reader = {".npy": _npy, ".npz": _npz, ".parquet": _parquet}.get(suffix_of(path), _text)
    try:
        with open_file(path) as file:
            content = reader(file, part)
        rows = _features(content, wanted)
        if any(content.labels) and not all(content.labels):
            raise ValueError(f"row {content.labels.index('')} has no label, though others do")
    except ImportError as error:
        raise lacking("Parquet", "parquet") from error
    except Exception as error:  # NumPy, zip and Arrow raise anything on damaged bytes
        cause = "it is not in UTF-8" if isinstance(error, UnicodeError) else cause_of(error)
        raise OpensetError(
            f"cannot read {path} as embeddings: {cause}; give one row of numbers a sample"
        ) from error
    distinct = len({*content.ids} - {""}) == len(rows)
    ids = [f"{path}#{each}" for each in (content.ids if distinct else range(len(rows)))]
    labels = (
        one_spelling(content.labels) if any(content.labels) else [PurePath(path).stem] * len(ids)
    )
    found = Samples.of(rows, labels, [group or None for group in content.groups])
    return replace(found, ids=ids, sources=[*map(Row.of, ids, rows)], feature_names=content.names)


def _features(content: _Content, wanted: Columns | None) -> Floats:
    rows, names = content.rows, content.names
    if rows.ndim != 2 or not rows.size or rows.dtype.kind not in "biuf":
        raise ValueError(f"it holds {rows.dtype} of shape {rows.shape}")
    if wanted and wanted.names and names:
        if missing := [name for name in wanted.names if name not in names]:
            raise ValueError(f"it lacks the model's columns {listed(missing, 4)}")
        rows = rows[:, [*map(names.index, wanted.names)]]
    if wanted and rows.shape[1] != wanted.width:
        raise ValueError(f"it has {rows.shape[1]:,} columns, and the model {wanted.width:,}")
    if (gaps := np.flatnonzero(~np.isfinite(rows).all(axis=1))).size:
        raise ValueError(f"row {gaps[0]} has a number that is missing or not finite")
    return rows.astype(np.float32 if rows.dtype.itemsize <= 4 else np.float64)


def _npy(file: BinaryIO, part: Part) -> _Content:
    rows = np.lib.format.read_array(file, allow_pickle=False)
    return _Content(rows[None] if rows.ndim == 1 else rows)


def _npz(file: BinaryIO, part: Part) -> _Content:
    with np.load(file, allow_pickle=False) as arrays:
        _check_growth(file, sum(entry.file_size for entry in arrays.zip.infolist()))
        x, y = npz_keys([*arrays], part)
        rows = arrays[x]
        return _Content(rows, labels=label_names(arrays[y], len(rows)) if y else ())


def _parquet(file: BinaryIO, part: Part) -> _Content:
    from pyarrow import types
    from pyarrow.parquet import ParquetFile, read_table

    about = ParquetFile(file).metadata
    leaves = (
        about.row_group(n).column(at)
        for n in range(about.num_row_groups)
        for at in range(about.num_columns)
    )
    _check_growth(file, 4 * sum(leaf.num_values for leaf in leaves))
    table = read_table(file)
    roles = _roles(names := table.column_names)
    texts = {k: [_word(cell) for cell in table[at].to_pylist()] for k, at in roles.items()}
    others = [at for at, name in enumerate(names) if not _is_reserved(name)]
    if lists := [at for at in others if types.is_nested(table[at].type)]:
        if len(lists) > 1:
            raise ValueError(f"several columns hold lists ({listed(names[at] for at in lists)})")
        return _Content(np.stack(table[lists[0]].to_numpy()), **texts)
    columns = [table[at].to_numpy() for at in others]
    if words := [
        names[at] for at, c in zip(others, columns, strict=True) if c.dtype.kind not in "biuf"
    ]:
        raise ValueError(f"the column {words[0]!r} holds no numbers")
    return _Content(np.column_stack(columns), [names[at] for at in others], **texts)


def _check_growth(file: BinaryIO, unpacked: int) -> None:
    if unpacked > max(_ALWAYS_ALLOWED, _MOST_GROWTH * file.seek(0, io.SEEK_END)):
        raise ValueError(f"it unpacks to over {_MOST_GROWTH} times its size")


def _text(file: BinaryIO, part: Part) -> _Content:
    lines = io.StringIO(file.read().decode("utf-8-sig"), newline="").readlines()
    lines = [line for line in lines if line.strip(f"{_SEPARATORS} \r\n")]
    lines = lines[bool(lines) and lines[0].lower().startswith("sep=") :]
    separator = next((each for each in _SEPARATORS if lines and each in lines[0]), ",")
    table = [
        [*map(str.strip, row)]
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")
    ]
    if not table:
        raise ValueError("it is empty")
    if uneven := [number for number, row in enumerate(table) if len(row) != len(table[0])]:
        raise ValueError(f"its line {uneven[0] + 1} has another number of cells than its first")
    # pandas numbers the columns that have no names.
    numbered = table[0] == [*map(str, range(len(table[0])))] and len(table[0]) > 1
    bare = not numbered and all(_is_number(cell) for cell in table[0])
    if not (bare or table[1:]):
        raise ValueError("it has no rows")
    header, columns = table[0], [*zip(*table[not bare :], strict=True)]
    others = [at for at, name in enumerate(header) if bare or not _is_reserved(name)]
    rows = np.column_stack(
        [_numbers(columns[at], f"{at + 1}" if bare else header[at]) for at in others]
    )
    texts = {} if bare else {role: columns[at] for role, at in _roles(header).items()}
    return _Content(rows, None if bare else [header[at] for at in others], **texts)


def _numbers(cells: Sequence[str], name: str) -> Floats:
    """Read a column, with a point or a comma before the decimals."""
    commas = [cell for cell in cells if "," in cell]
    if commas and (all(map(_GROUPED.fullmatch, commas)) or any("." in cell for cell in cells)):
        raise ValueError(f"{commas[0]!r} in the column {name!r} may have a separator of thousands")
    try:
        return np.array([float(cell.replace(",", ".") or "nan") for cell in cells])
    except ValueError as error:
        word = next(cell for cell in cells if cell and not _is_number(cell))
        raise ValueError(
            f"the column {name!r} holds {word[:40]!r}, which only 'label', 'id' or 'group' may"
        ) from error


def _roles(header: Sequence[str]) -> dict[str, Any]:
    """Find the columns of the ids, the labels and the groups."""
    names = [name.strip().lower() for name in header]
    labels = [at for at, name in enumerate(names) if is_label_name(name)]
    named = [name for name in names if name]
    if len(labels) > 1 or len(set(named)) < len(named):
        raise ValueError("two of its columns have one name, or both hold labels")
    ids, groups = ([names.index(n) for n in kind if n in names] for kind in (_IDS, ["group"]))
    return {k: at[0] for k, at in {"ids": ids, "labels": labels, "groups": groups}.items() if at}


def _is_reserved(name: str) -> bool:
    return name.strip().lower() in (*_IDS, "group") or is_label_name(name)


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _word(cell: object) -> str:
    return "" if cell is None else str(cell).removesuffix(".0" * isinstance(cell, float))
