"""Finding the images or graphs in folders, and the classes that folders stand for."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from openset.base.errors import OpensetError, cause_of, counted, listed, warn
from openset.data.formats import is_image
from openset.data.graphs.reading import GENERAL_SUFFIXES, SUFFIXES
from openset.data.kinds import Kind, kind_of
from openset.data.packed import Part, packed_files, read_packed

_CLUTTER = frozenset({"__macosx", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"})
_NOTES = ("readme", "license", "splits")


@dataclass
class Found:
    """Inputs in sorted order, with the class folder of each where there are classes."""

    paths: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def name_key(name: object) -> str:
    """Equal for names that differ only in how a file system spells accents."""
    return unicodedata.normalize("NFC", str(name))


def find_inputs(arguments: Sequence[str], kind: Kind | None = None) -> Found:
    """The images or graphs under each folder, and every other argument as it was given."""
    if not any(os.path.lexists(argument) for argument in arguments):
        raise OpensetError(f"no such file or folder: {listed(arguments)}; check the path")
    found = Found()
    for argument in arguments:
        own = Found([argument])
        if Path(argument).is_dir():
            own = _scan(argument, kind)[0]
        own = _unpacked(argument, "test", own) or own
        found.paths += own.paths
        found.skipped += own.skipped
    if not found.paths:
        raise _nothing(listed(arguments), found, kind)
    return Found(sorted(set(found.paths)), skipped=found.skipped)


def find_classes(
    folder: str,
    only: Sequence[str] | None = None,
    *,
    pooled: bool = False,
    part: Part = "train",
    kind: Kind | None = None,
) -> Found:
    """Subfolders are classes; a folder of files alone is one class named after it.

    With ``pooled`` the labels only say where each image lay, so loose images are welcome beside
    subfolders. ``part`` chooses among the files of a set such as MNIST.
    """
    found, subfolders = _scan(folder, kind) if Path(folder).is_dir() else (Found(), [])
    if packed := _unpacked(folder, part, found):
        return _sorted(dict(zip(packed.paths, packed.labels, strict=True)), only, folder, [])
    if not Path(folder).is_dir():
        cause = "is not a folder" if Path(folder).exists() else "does not exist"
        raise OpensetError(f"{folder} {cause}; give a folder of images or of class folders")
    if not found.paths:
        raise _nothing(folder, found, kind)
    noun = kind_of(found.paths, kind).removesuffix("s")
    parts = {path: Path(path).relative_to(folder).parts for path in sorted(found.paths)}
    labels = {path: steps[0] for path, steps in parts.items() if len(steps) > 1}
    loose = [path for path in parts if path not in labels]
    if pooled or not labels:
        own_name = Path(os.path.abspath(folder)).name  # noqa: PTH100 - a link keeps its own name
        labels |= dict.fromkeys(loose, own_name)
    elif len(loose) > len(labels):
        raise OpensetError(
            f"{folder} holds {counted(len(loose), f'loose {noun}')} beside class folders "
            f"({listed(subfolders)}), so its classes are unclear; move them into a class folder"
        )
    elif only is None:
        if loose:
            warn(f"left out {counted(len(loose), noun)} in no class folder: {listed(loose, 3)}")
        if empty := sorted(set(subfolders) - set(labels.values())):
            warn(f"left out class folders with no {noun}s: {listed(empty)}")
    return _sorted(labels, only, folder, found.skipped)


def _unpacked(place: str, part: Part, found: Found) -> Found | None:
    """The images packed in a file, or in the standard files of a folder that has no others."""
    files = [] if found.paths and Path(place).is_dir() else packed_files(Path(place), part)
    return Found(*read_packed(files, part)) if files else None


def _sorted(
    labels: dict[str, str], only: Sequence[str] | None, folder: str, skipped: list[str]
) -> Found:
    labels = labels if only is None else _only(labels, only, folder)
    paths = sorted(labels)
    return Found(paths, [labels[path] for path in paths], skipped)


def _only(labels: dict[str, str], names: Iterable[str], folder: str) -> dict[str, str]:
    wanted = {name_key(name) for name in names}
    present = {name_key(label) for label in labels.values()}
    if missing := sorted(wanted - present):
        raise OpensetError(
            f"{folder} has nothing of class {listed(map(repr, missing))}; "
            f"choose among {listed(sorted(present), 20)}"
        )
    return {path: label for path, label in labels.items() if name_key(label) in wanted}


def _scan(folder: str, kind: Kind | None) -> tuple[Found, list[str]]:
    """With the names of its subfolders. Text files and tables are graphs where no image is."""
    found = Found()
    subfolders = _walk(folder, (), found)
    general = [path for path in found.skipped if _could_be_graph(Path(path))]
    if kind is None and len(found.paths) + len(general) > 1:
        kind = "graphs" if all(Path(p).suffix.lower() in SUFFIXES for p in found.paths) else None
    if kind == "graphs":
        found = Found(found.paths + general, skipped=sorted(set(found.skipped) - set(general)))
    return found, subfolders


def _could_be_graph(path: Path) -> bool:
    plain = not path.name.startswith(".") and path.stem.lower() not in _NOTES
    return plain and path.suffix.lower() in GENERAL_SUFFIXES


def _walk(folder: str, above: tuple[Path, ...], found: Found) -> list[str]:
    """Add what lies under ``folder``, following links. Returns its own subfolders' names."""
    above = (*above, Path(folder).resolve())
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise OpensetError(
            f"cannot list {folder}: {cause_of(error)}; make it readable or move it away"
        ) from error
    subfolders = []
    for entry in entries:
        path = Path(entry.path)
        if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
            found.skipped.append(entry.path)
        elif not path.is_dir():
            graph = path.suffix.lower() in SUFFIXES - GENERAL_SUFFIXES
            (found.paths if graph or is_image(path) else found.skipped).append(entry.path)
        elif any(place.is_relative_to(path.resolve()) for place in above):  # a link back up
            found.skipped.append(entry.path)
        else:
            subfolders.append(entry.name)
            _walk(entry.path, above, found)
    return subfolders


def _nothing(where: str, found: Found, kind: Kind | None) -> OpensetError:
    others = f" (only {listed(Path(p).name for p in found.skipped)})" if found.skipped else ""
    wanted = kind or "images or graphs"
    return OpensetError(f"no {wanted} in {where}{others}; give a folder that holds some")
