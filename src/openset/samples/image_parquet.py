"""Pictures that lie inside Parquet files, as Hugging Face's data sets keep them."""

import io
import json
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from openset.base.errors import OpensetError, lacking, listed
from openset.samples.files import Held
from openset.samples.headers import LABEL_RANKS
from openset.samples.lists import check_unlabelled
from openset.samples.packed import MAX_BYTES, Part
from openset.samples.parts import part_to_take
from openset.samples.table import Samples
from openset.samples.tabular.lines import text_of
from openset.samples.tabular.reader import opened
from openset.samples.tabular.schema import ColumnChoices, column_key
from openset.samples.tree import part_named

_SHARD = re.compile(r"([a-z]+)-\d+-of-\d+.*")
# Where a downloaded data set keeps its files: at its top, in 'data', or under the name of a part.
_PLACES = ("*.parquet", "*/*.parquet", "*/*/*.parquet")
_UNLABELLED = -1  # the number that a test part has in place of every class


def image_files(place: Path, part: Part) -> list[Path]:
    """Give the file itself if it holds pictures, or else a folder's files for that part."""
    if not place.is_dir():
        return [place] if place.suffix.lower() == ".parquet" and _holds_images(place) else []
    found = (sorted(filter(_holds_images, place.glob(pattern))) for pattern in _PLACES)
    files = next(filter(None, found), [])
    sets = {file.parent for file in files if not part_named(file.parent.name)}
    if len(sets) > 1:
        names = listed(sorted(map(str, sets)), 3)
        raise OpensetError(f"{place} holds several data sets ({names}); give one of them")
    parts = {file: _part_of(file) for file in files}
    wanted = part_to_take(set(parts.values()), part)
    return [file for file in files if wanted in (None, parts[file])]


def read_images(files: Sequence[Path], choices: ColumnChoices, *, labelled: bool) -> Samples:
    """Read the pictures, which are named ``FILE#NUMBER``. Without labels they are one class.

    ``labelled`` tells whether the labels matter, so that any which are not understood are refused.
    """
    sources: list[str] = []
    labels: list[str] = []
    unpacked = 0
    for file in files:
        with opened(str(file)) as stream:
            from pyarrow.parquet import ParquetFile

            source = ParquetFile(stream)
            groups = range(source.metadata.num_row_groups)
            unpacked += sum(source.metadata.row_group(each).total_byte_size for each in groups)
            if unpacked > MAX_BYTES:
                raise ValueError(f"the set holds over {MAX_BYTES // 2**30} GiB; give fewer files")
            table = source.read()
            pictures = table[_image_column(table.schema, choices)].to_pylist()
            classes = _classes_in(table, choices)
        if classes is None and labelled:
            check_unlabelled(str(file), _plain_columns(table, choices))
        if classes and labelled and not all(classes):
            raise OpensetError(
                f"{file}#{classes.index('')} has no label; give a part of the set that has labels"
            )
        digits = len(str(len(pictures) - 1))
        for row, picture in enumerate(pictures):
            content = io.BytesIO((picture or {}).get("bytes") or b"")
            sources.append(Held.of(f"{file}#{row:0{digits}}", content))
        own_name = _own_name(files[0])
        labels += [name or own_name for name in classes or [""] * len(pictures)]
    return Samples.of(sources, labels)


def _holds_images(file: Path) -> bool:
    if not file.is_file():
        return False
    if not find_spec("pyarrow"):
        raise lacking("Parquet", "parquet")
    from pyarrow.parquet import read_schema

    try:
        return bool(_image_columns(read_schema(file)))
    except (OSError, ValueError):  # whichever reader it goes to then names the damage
        return False


def _image_columns(schema: Any) -> list[str]:
    """Find the columns of records with ``bytes``, unless they are said to be sound or video."""
    from pyarrow import types

    features = _features(schema)
    return [
        each.name
        for each in schema
        if types.is_struct(each.type)
        and each.type.get_field_index("bytes") >= 0
        and features.get(each.name, {}).get("_type", "Image") == "Image"
    ]


def _image_column(schema: Any, choices: ColumnChoices) -> str:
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
    return {name: each for name, each in features.items() if isinstance(each, dict)}


def _classes_in(table: Any, choices: ColumnChoices) -> list[str] | None:
    """Give each picture's class, which is empty where it has none. None means no such column."""
    features = _features(table.schema)
    columns = _plain_columns(table, choices)
    chosen = (column_key(choices.label),) if choices.label else ()
    ranks = [[n for n in columns if column_key(n) in rank] for rank in (chosen, *LABEL_RANKS)]
    ranks.append([name for name in columns if "names" in features.get(name, {})])
    found = next(filter(None, ranks), [])
    if len(found) != 1:
        return None
    names = {str(at): name for at, name in enumerate(features.get(found[0], {}).get("names", []))}
    names[str(_UNLABELLED)] = ""
    return [names.get(cell, cell) for cell in columns[found[0]]]


def _plain_columns(table: Any, choices: ColumnChoices) -> dict[str, list[str]]:
    from pyarrow import types

    return {
        each.name: [text_of(cell) for cell in table[each.name].to_pylist()]
        for each in table.schema
        if not (types.is_nested(each.type) or _is_dropped(each.name, choices))
    }


def _is_dropped(name: str, choices: ColumnChoices) -> bool:
    return column_key(name) in map(column_key, choices.drop)


def _part_of(file: Path) -> str | None:
    shard = _SHARD.fullmatch(file.stem)
    return part_named(shard[1] if shard else file.stem) or part_named(file.parent.name)


def _own_name(file: Path) -> str:
    """Name a class of unlabelled pictures after the set, so that all its parts agree."""
    if not _part_of(file):
        return file.stem
    folders = (each.name for each in file.resolve().parents)
    return next((n for n in folders if n != "data" and not part_named(n)), "") or file.stem
