"""Reading pictures that lie inside Parquet files, as Hugging Face's data sets keep them."""

import io
import json
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from openset.base.errors import OpensetError, listed, missing_extra_error
from openset.samples.files import NamedContent
from openset.samples.headers import LABEL_RANKS
from openset.samples.lists import check_unlabelled
from openset.samples.packed import MAX_BYTES, Part
from openset.samples.parts import part_to_take
from openset.samples.table import NO_LABEL, Samples
from openset.samples.tabular.lines import text_of
from openset.samples.tabular.reader import open_table
from openset.samples.tabular.schema import ColumnChoices, column_key
from openset.samples.tree import part_named

_SHARD = re.compile(r"([a-z]+)-\d+-of-\d+.*")
# Where a downloaded data set keeps its files: at its top, in 'data', or under the name of a part.
_FILE_PATTERNS = ("*.parquet", "*/*.parquet", "*/*/*.parquet")
_UNLABELLED = -1  # the label of every picture in a test part whose classes are withheld


def image_files(place: Path, part: Part) -> list[Path]:
    """Find the Parquet files that hold pictures.

    Parameters
    ----------
    place : Path
        A file, or the folder of a downloaded data set.
    part : {"train", "test"}
        Which files to take from a folder, if their names show that the set is split.

    Returns
    -------
    list of Path
        The file itself, or the folder's files in sorted order. It is empty if none holds pictures.

    Raises
    ------
    OpensetError
        If the folder holds several data sets, or PyArrow is needed and not installed.
    """
    if not place.is_dir():
        return [place] if place.suffix.lower() == ".parquet" and _holds_images(place) else []
    found = (sorted(filter(_holds_images, place.glob(pattern))) for pattern in _FILE_PATTERNS)
    files = next(filter(None, found), [])
    sets = {file.parent for file in files if not part_named(file.parent.name)}
    if len(sets) > 1:
        names = listed(sorted(map(str, sets)), 3)
        raise OpensetError(f"{place} holds several data sets ({names}); give one of them")
    parts = {file: _part_of(file) for file in files}
    wanted = part_to_take(set(parts.values()), part)
    return [file for file in files if wanted in (None, parts[file])]


def read_images(files: Sequence[Path], choices: ColumnChoices, *, labelled: bool) -> Samples:
    """Read the pictures in Parquet files into memory, with their labels.

    Parameters
    ----------
    files : sequence of Path
        Files that ``image_files`` found.
    choices : ColumnChoices
        The user's options for the columns.
    labelled : bool
        Whether the labels matter, so that missing or unclear ones are refused.

    Returns
    -------
    Samples
        The pictures, still encoded, and named ``FILE#NUMBER``. If none has a label, they are one
        class that is named after the data set. If only some have one, the others get ``NO_LABEL``.

    Raises
    ------
    OpensetError
        If a file is damaged, the set is too large, or it is unclear which column holds the
        pictures. With ``labelled``, also if a label is missing or their column is unclear.
    """
    sources: list[str] = []
    labels: list[str] = []
    unpacked_bytes = 0
    for file in files:
        with open_table(str(file)) as stream:
            from pyarrow.parquet import ParquetFile

            source = ParquetFile(stream)
            row_groups = range(source.metadata.num_row_groups)
            unpacked_bytes += sum(
                source.metadata.row_group(group).total_byte_size for group in row_groups
            )
            if unpacked_bytes > MAX_BYTES:
                raise ValueError(f"the set holds over {MAX_BYTES // 2**30} GiB; give fewer files")
            table = source.read()
            pictures = table[_image_column(table.schema, choices)].to_pylist()
            classes = _classes_in(table, choices)
        if classes is None and labelled:
            check_unlabelled(str(file), _plain_columns(table, choices))
        if classes and labelled and not all(classes):
            row = classes.index(NO_LABEL)
            raise OpensetError(f"{file}#{row} has no label; give a part of the set that has labels")
        digits = len(str(len(pictures) - 1))
        for row, picture in enumerate(pictures):
            content = io.BytesIO((picture or {}).get("bytes") or b"")
            sources.append(NamedContent.of(f"{file}#{row:0{digits}}", content))
        labels += classes or [NO_LABEL] * len(pictures)
    if set(labels) == {NO_LABEL}:
        labels = [_single_class_name(files[0])] * len(labels)
    return Samples.of(sources, labels)


def _holds_images(file: Path) -> bool:
    if not file.is_file():
        return False
    if not find_spec("pyarrow"):
        raise missing_extra_error("Parquet", "parquet")
    from pyarrow.parquet import read_schema

    try:
        return bool(_image_columns(read_schema(file)))
    except (OSError, ValueError):  # the reader that gets the file will report the damage
        return False


def _image_columns(schema: Any) -> list[str]:
    """Find the columns of records with ``bytes``, unless they are said to be sound or video."""
    from pyarrow import types

    features = _features(schema)
    return [
        field.name
        for field in schema
        if types.is_struct(field.type)
        and field.type.get_field_index("bytes") >= 0
        and features.get(field.name, {}).get("_type", "Image") == "Image"
    ]


def _image_column(schema: Any, choices: ColumnChoices) -> str:
    """Choose the one column of pictures to read. Among several, one named 'image' wins."""
    names = [name for name in _image_columns(schema) if not _is_dropped(name, choices)]
    names = [name for name in names if name == "image"] or names
    if len(names) != 1:
        raise ValueError(
            f"its pictures could be in {listed(_image_columns(schema))}; "
            "name all but one in --drop-columns"
        )
    return names[0]


def _features(schema: Any) -> dict[str, dict[str, Any]]:
    """Read what the library ``datasets`` noted of each column, such as the names of the classes."""
    notes = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = notes.get("info", {}).get("features", {})
    return {name: feature for name, feature in features.items() if isinstance(feature, dict)}


def _classes_in(table: Any, choices: ColumnChoices) -> list[str] | None:
    """Read each picture's class, which may be ``NO_LABEL``. None means no clear column."""
    features = _features(table.schema)
    columns = _plain_columns(table, choices)
    chosen = (column_key(choices.label),) if choices.label else ()
    ranks = [
        [name for name in columns if column_key(name) in rank] for rank in (chosen, *LABEL_RANKS)
    ]
    # Failing a usual name, take a column for which the file notes the names of classes.
    ranks.append([name for name in columns if "names" in features.get(name, {})])
    found = next(filter(None, ranks), [])
    if len(found) != 1:
        return None
    names = {
        str(number): name for number, name in enumerate(features.get(found[0], {}).get("names", []))
    }
    names[str(_UNLABELLED)] = NO_LABEL
    return [names.get(cell, cell) for cell in columns[found[0]]]


def _plain_columns(table: Any, choices: ColumnChoices) -> dict[str, list[str]]:
    """Read as text the columns that are neither nested nor dropped."""
    from pyarrow import types

    return {
        field.name: [text_of(cell) for cell in table[field.name].to_pylist()]
        for field in table.schema
        if not (types.is_nested(field.type) or _is_dropped(field.name, choices))
    }


def _is_dropped(name: str, choices: ColumnChoices) -> bool:
    return column_key(name) in map(column_key, choices.drop)


def _part_of(file: Path) -> str | None:
    """Tell a file's part from its name, such as 'train-00000-of-00002', or from its folder's."""
    shard = _SHARD.fullmatch(file.stem)
    return part_named(shard[1] if shard else file.stem) or part_named(file.parent.name)


def _single_class_name(file: Path) -> str:
    """Name a class of unlabelled pictures after the set, so that all its parts agree."""
    if not _part_of(file):
        return file.stem
    folders = (folder.name for folder in file.resolve().parents)
    set_name = next((name for name in folders if name != "data" and not part_named(name)), "")
    return set_name or file.stem
