"""Walking a folder, here or in a store, for the files that are meant as inputs."""

import os
from pathlib import Path, PurePath

from openset.base.errors import OpensetError, cause_of
from openset.data import remote
from openset.data.formats import IMAGE_SUFFIXES, is_image, suffix_of
from openset.data.found import Found
from openset.data.graphs.reading import GENERAL_SUFFIXES, SUFFIXES
from openset.data.kinds import Kind

_CLUTTER = frozenset({"__macosx", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"})
_NOTES = ("readme", "license", "splits")
_INPUT_SUFFIXES = IMAGE_SUFFIXES | (SUFFIXES - GENERAL_SUFFIXES)


def scan(folder: str, kind: Kind | None) -> tuple[Found, list[str]]:
    """With the names of its subfolders. Text files and tables are graphs where no image is."""
    found = Found()
    subfolders = _list(folder, found) if remote.is_location(folder) else _walk(folder, (), found)
    general = [path for path in found.skipped if _could_be_graph(path, folder)]
    if kind is None and len(found.paths) + len(general) > 1:
        kind = "graphs" if all(suffix_of(path) in SUFFIXES for path in found.paths) else None
    if kind == "graphs":
        found = Found(found.paths + general, skipped=sorted(set(found.skipped) - set(general)))
    return found, subfolders


def steps_to(path: str, folder: str) -> list[str]:
    """For a path that ``scan`` found: the folders on the way to it, and its own name."""
    return [step for step in path.removeprefix(folder).replace(os.sep, "/").split("/") if step]


def is_hidden(path: str, folder: str) -> bool:
    return any(map(_is_clutter, steps_to(path, folder)))


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def _could_be_graph(path: str, folder: str) -> bool:
    if suffix_of(path) not in GENERAL_SUFFIXES:
        return False
    return not is_hidden(path, folder) and PurePath(path).stem.lower() not in _NOTES


def _list(location: str, found: Found) -> list[str]:
    """An object counts by its name alone, since a look inside would cost a request."""
    subfolders = set()
    for name in remote.objects_under(location):
        steps, hidden = steps_to(name, location), is_hidden(name, location)
        wanted = not steps or (suffix_of(name) in _INPUT_SUFFIXES and not hidden)
        (found.paths if wanted else found.skipped).append(name)
        subfolders.update([] if hidden else steps[:-1][:1])
    return sorted(subfolders)


def _walk(folder: str, above: tuple[Path, ...], found: Found) -> list[str]:
    """Add what lies under ``folder``, following links. Returns its own subfolders' names."""
    above, inner = (*above, Path(folder).resolve()), []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                path = entry.path
                if _is_clutter(entry.name):
                    found.skipped.append(path)
                elif os.path.isdir(path) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112
                    inner.append(entry)
                else:
                    wanted = suffix_of(path) in _INPUT_SUFFIXES or is_image(Path(path))
                    (found.paths if wanted else found.skipped).append(path)
    except OSError as error:
        raise OpensetError(
            f"cannot list {folder}: {cause_of(error)}; make it readable or move it away"
        ) from error
    subfolders = []
    for entry in sorted(inner, key=lambda entry: entry.name):
        if any(place.is_relative_to(Path(entry).resolve()) for place in above):  # a link back up
            found.skipped.append(entry.path)
        else:
            subfolders.append(entry.name)
            _walk(entry.path, above, found)
    if len(above) == 1:
        found.paths.sort()
        found.skipped.sort()
    return subfolders
