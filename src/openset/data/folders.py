"""From the arguments ``DATA`` and ``INPUT`` to samples, and the classes that folders stand for."""

import os
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path, PurePath

from openset.base.errors import OpensetError, counted, listed, warn
from openset.data import sheets
from openset.data.files import is_remote
from openset.data.formats import suffix_of
from openset.data.found import Found, name_key
from openset.data.kinds import Kind, kind_of
from openset.data.lists import listed_classes, listed_paths
from openset.data.packed import Part, packed_files, read_packed
from openset.data.scanning import is_hidden, scan, steps_to
from openset.data.video import enrolment, is_video


def find_inputs(arguments: Sequence[str], kind: Kind | None = None) -> Found:
    """The images or graphs under each folder or in each list, and other arguments as given."""
    if not any(is_remote(each) or os.path.lexists(each) for each in arguments):
        raise OpensetError(f"no such file or folder: {listed(arguments)}; check the path")
    found = Found()
    for argument in arguments:
        own = _inputs_in(argument, kind, alone=len(arguments) == 1)
        found.paths += own.paths
        found.skipped += own.skipped
    if not found.paths:
        raise _nothing(listed(arguments), found, kind)
    found.paths.sort()
    return Found([path for path, _ in groupby(found.paths)], skipped=found.skipped)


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
    if _may_be_list(folder):
        return _only(listed_classes(folder, pooled=pooled), only, folder)
    if is_video(folder) and Path(folder).is_file():
        return _frames_of(_only(Found([folder], [PurePath(folder).stem]), only, folder))
    found, subfolders = scan(folder, kind) if _is_folder(folder) else (Found(), [])
    if packed := _unpacked(folder, part, found):
        rows = sorted(range(len(packed.paths)), key=packed.paths.__getitem__)
        return _only(packed.only(rows), only, folder)
    if not _is_folder(folder):
        cause = "is not a folder" if Path(folder).exists() else "does not exist"
        raise OpensetError(f"{folder} {cause}; give a folder of images or of class folders")
    videos = [path for path in found.skipped if is_video(path) and not is_hidden(path, folder)]
    if filmed := bool(videos) and not found.paths and not is_remote(folder):
        found = Found(videos, skipped=[path for path in found.skipped if path not in videos])
    if not found.paths:
        raise _nothing(folder, found, kind)
    noun = "video" if filmed else kind_of(found.paths, kind).removesuffix("s")
    steps = ((path, steps_to(path, folder)) for path in found.paths)
    labels = {path: way[0] for path, way in steps if len(way) > 1}
    loose = [path for path in found.paths if path not in labels]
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
    paths = sorted(labels)
    found = _only(Found(paths, [labels[path] for path in paths], found.skipped), only, folder)
    return _frames_of(found) if filmed else found


def find_as(label: str, arguments: Sequence[str], kind: Kind | None) -> Found:
    """Single files, and all that ``find_classes`` takes, as one class."""
    found = Found(groups=(groups := []))
    for argument in arguments:
        if Path(argument).is_file() and not _holds_many(argument):
            own = Found([argument])
        else:
            own = find_classes(argument, pooled=True, kind=kind)
        found.paths += own.paths
        found.labels += [label] * len(own.paths)
        groups += own.groups or [None] * len(own.paths)
    return found


def _holds_many(file: str) -> bool:
    listing = _may_be_list(file) and sheets.is_list(file)
    return listing or is_video(file) or bool(packed_files(Path(file), "train"))


def _is_folder(place: str) -> bool:
    return is_remote(place) or Path(place).is_dir()


def _may_be_list(place: str) -> bool:
    return suffix_of(place) in sheets.SUFFIXES and (is_remote(place) or Path(place).is_file())


def _inputs_in(argument: str, kind: Kind | None, *, alone: bool) -> Found:
    """A shell's ``*`` may bring a text file along, which then spoils only its own row."""
    if _may_be_list(argument):
        if (kind == "graphs" or not alone) and not sheets.is_list(argument):
            return Found([argument])
        return Found(list(listed_paths(argument)))
    own = scan(argument, kind)[0] if _is_folder(argument) else Found([argument])
    return _unpacked(argument, "test", own) or own


def _unpacked(place: str, part: Part, found: Found) -> Found | None:
    """The images packed in a file, or in the standard files of a folder that has no others."""
    files = [] if found.paths and _is_folder(place) else packed_files(Path(place), part)
    return Found(*read_packed(files, part)) if files else None


def _frames_of(videos: Found) -> Found:
    found = Found(skipped=videos.skipped, groups=(groups := []))
    for video, label in zip(videos.paths, videos.labels, strict=True):
        frames, stretches = enrolment(video)
        found.paths += frames
        found.labels += [label] * len(frames)
        groups += stretches
    return found


def _only(found: Found, names: Sequence[str] | None, folder: str) -> Found:
    if names is None:
        return found
    wanted, keys = {name_key(name) for name in names}, [*map(name_key, found.labels)]
    if missing := sorted(wanted - set(keys)):
        raise OpensetError(
            f"{folder} has nothing of class {listed(map(repr, missing))}; "
            f"choose among {listed(sorted(set(keys)), 20)}"
        )
    return found.only(row for row, key in enumerate(keys) if key in wanted)


def _nothing(where: str, found: Found, kind: Kind | None) -> OpensetError:
    others = f" (only {listed(Path(p).name for p in found.skipped)})" if found.skipped else ""
    wanted = kind or "images or graphs"
    return OpensetError(f"no {wanted} in {where}{others}; give a folder that holds some")
