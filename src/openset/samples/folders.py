"""From the arguments ``DATA`` and ``INPUT`` to a table, with the classes that folders stand for."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np

from openset.base.errors import OpensetError, counted, listed, warn
from openset.samples import archives, sheets
from openset.samples.faults import faulty_among, faulty_note, is_generic
from openset.samples.files import exists, is_file, is_folder, is_remote, suffix_of
from openset.samples.image_parquet import image_files, read_images
from openset.samples.layouts import Request, read_layout
from openset.samples.lists import check_choices, listed_classes, listed_paths
from openset.samples.names import one_spelling, warn_of_clashes
from openset.samples.packed import Part, members, packed_files, read_packed
from openset.samples.paths import with_slashes
from openset.samples.scanning import Scan, Selector, is_hidden, scan
from openset.samples.table import Label, Samples, name_key
from openset.samples.tabular import reader
from openset.samples.tabular.finding import holds_features, rows_in
from openset.samples.tabular.rows import TableRequest, without_bad_rows
from openset.samples.tabular.schema import NO_CHOICES
from openset.samples.tree import Tree
from openset.samples.video import enrolment, is_video


def find_inputs(arguments: Sequence[str], selector: Selector) -> Samples:
    """Find the samples under each folder or in each list. Other arguments are taken as given."""
    if not any(is_remote(each) or exists(each) or is_folder(each) for each in arguments):
        raise OpensetError(f"no such file or folder: {listed(arguments)}; check the path")
    if selector.schema:
        return rows_in(arguments, TableRequest(schema=selector.schema, choices=selector.choices))
    scans = [_inputs_in(each, selector, alone=len(arguments) == 1) for each in arguments]
    skipped = [path for each in scans for path in each.skipped]
    if not (paths := [path for each in scans for path in each.paths]):
        raise _nothing(listed(arguments), skipped, selector)
    distinct = {with_slashes(path): path for path in paths}
    return Samples.of([distinct[key] for key in sorted(distinct)], skipped=skipped)


def find_classes(
    folder: str,
    selector: Selector,
    only: Sequence[str] | None = None,
    *,
    pooled: bool = False,
    part: Part = "train",
    known: Sequence[Label] = (),
    keep_faulty: bool = False,
) -> Samples:
    """Take subfolders as classes. A folder of files alone is one class named after it.

    With ``pooled`` the labels only say where each sample lay, so loose files are welcome beside
    subfolders. ``part`` chooses within a set that comes split. A folder named as one of a model's
    ``known`` classes is that class, and no wrapper around others. The training part leaves out a
    class such as 'bad' beside 'good', unless ``only``, ``known`` or ``keep_faulty`` asks for it.
    """
    request = Request(part, only or (), known, pooled, keep_faulty)
    if listed_samples := _from_table(folder, selector, request):
        found = _only(_without_faulty(listed_samples, request), only, folder)
    elif selector.takes_tables and selector.choices != NO_CHOICES:
        raise OpensetError(f"{folder} is no table, so it has no columns to name; leave them out")
    elif is_video(folder) and Path(folder).is_file():
        found = _frames_of(_only(Samples.of([folder], [PurePath(folder).stem]), only, folder))
    else:
        found = _in_folder(folder, selector, only, request)
    if not pooled:
        warn_of_clashes(found.classes)
    return found


def comes_split(folder: str, selector: Selector) -> bool:
    """Tell whether ``find_classes`` may give other samples for testing than for training."""
    if packed_files(Path(folder), "test") or _may_be_list(folder):
        return True
    if not _is_folder(folder):
        return False
    found = scan(folder, selector)
    if not found.paths and image_files(Path(folder), "test"):
        return True
    return any(tree.parts() for tree in Tree.of(folder, found).walk())


def _from_table(place: str, selector: Selector, request: Request) -> Samples | None:
    """Read the samples that a table lists or holds, or give None if ``place`` is no table."""
    choices = selector.choices
    if selector.schema or holds_features(place, selector):
        wanted = TableRequest(
            schema=selector.schema,
            choices=choices,
            part=request.part,
            needs_labels=not request.pooled,
        )
        return rows_in([place], wanted)
    if files := _parquet_pictures(place, selector, request.part):
        return read_images(files, choices, labelled=not request.pooled)
    if not _may_be_list(place):
        return None
    if selector.takes_tables:  # a fitted model's choices need not suit every later list
        check_choices(place, choices)
    return listed_classes(place, choices, request.part, pooled=request.pooled)


def _parquet_pictures(place: str, selector: Selector, part: Part) -> list[Path]:
    """Find Parquet files of pictures: the file itself, or those in a folder of no other samples."""
    if Path(place).is_dir():
        has_parquet = any(Path(place).glob("*.parquet")) or any(Path(place).glob("*/*.parquet"))
        if not has_parquet or scan(place, selector).paths:
            return []
    return image_files(Path(place), part)


def _without_faulty(found: Samples, request: Request) -> Samples:
    """Keep a table's class such as 'bad' beside 'good' from being learned, as a folder's is."""
    if request.part != "train" or request.keep_faulty:
        return found
    classes = set(map(str, found.classes))
    wanted = set(map(name_key, (*request.only, *request.known)))
    faulty = {name for name in faulty_among(classes) if name_key(name) not in wanted}
    if not faulty:
        return found
    left_out = found.among(faulty)
    if not request.only:
        warn(faulty_note(counted(int(left_out.sum()), "faulty sample"), faulty, classes))
    return found[~left_out].with_classes()


def _in_folder(
    folder: str, selector: Selector, only: Sequence[str] | None, request: Request
) -> Samples:
    paths, skipped, subfolders = scan(folder, selector) if _is_folder(folder) else ([], [], [])
    if packed := _unpacked(folder, request.part, paths):
        return _only(packed, only, folder)
    if not _is_folder(folder):
        cause = "is not a folder" if exists(folder) else "does not exist"
        raise OpensetError(f"{folder} {cause}; give a folder of images or of class folders")
    videos = [path for path in skipped if is_video(path) and not is_hidden(path, folder)]
    if filmed := bool(videos) and not paths and Path(folder).is_dir():
        paths, skipped = videos, [path for path in skipped if path not in videos]
    if not paths:
        raise _nothing(folder, skipped, selector)
    tree = Tree.of(folder, Scan(paths, skipped, subfolders))
    layout = read_layout(tree, request, "video" if filmed else selector.noun(paths))
    paths = sorted(layout.labels)
    labels = one_spelling([layout.labels[path] for path in paths])
    groups = [layout.groups.get(path) or None for path in paths] if layout.groups else None
    found = _only(Samples.of(paths, labels, groups, skipped), only, folder)
    for note in layout.notes:
        warn(note)
    return _frames_of(found) if filmed else found


def find_as(label: str, arguments: Sequence[str], selector: Selector) -> Samples:
    """Take single files, and all that ``find_classes`` takes, as one class."""
    found = _find_any(arguments, selector)
    return found.labelled([label] * len(found))


def find_unknown(arguments: Sequence[str], selector: Selector, name: str | None = None) -> Samples:
    """Take examples of the unknown. Each has the ``name`` given, or else that of its class folder.

    A name such as 'bad' or 'unknown' says nothing of the kind of fault, and so is not kept.
    """
    found = _find_any(arguments, selector)
    names = {each: "" if is_generic(str(each)) else str(each) for each in found.classes}
    fault_names = [name or names[each] for each in found.label_names]
    return replace(found, fault_names=fault_names if any(fault_names) else ()).as_unknown()


def _find_any(arguments: Sequence[str], selector: Selector) -> Samples:
    """Take single files, whose class is "", and all that ``find_classes`` takes."""
    if selector.schema or all(holds_features(each, selector) for each in arguments):
        wanted = TableRequest(schema=selector.schema, choices=selector.choices, part="train")
        return rows_in(arguments, wanted)
    single = members(arguments) | _parquet_members(arguments)
    parts = [
        Samples.of([single.get(each, each)], [""])
        if each in single or (is_file(each) and not _holds_many(each))
        else find_classes(each, selector, pooled=True, keep_faulty=True)
        for each in arguments
    ]
    sources = [source for part in parts for source in part.sources]
    found = Samples.of(sources, [label for part in parts for label in part.label_names])
    return found.in_groups(np.concatenate([part.group_keys for part in parts]))


def with_unknown(samples: Samples, unknown: Samples) -> Samples:
    """Add examples of the unknown. Their files may lie among the known ones, and leave those."""
    if bool(samples.outputs) != bool(unknown.outputs):
        raise OpensetError("give the unknown as the known is given: both as tables, or neither")
    samples = without_bad_rows(samples)
    unknown = without_bad_rows(unknown)
    unreadable = {**samples.left_out.unreadable, **unknown.left_out.unreadable}
    samples = samples.leaving_out(unreadable=unreadable)
    theirs = {os.path.abspath(path) for path in unknown.ids if path[:1] != "#"}  # noqa: PTH100
    if theirs:
        inside = np.array([os.path.abspath(path) in theirs for path in samples.ids])  # noqa: PTH100
        if inside.all():
            raise OpensetError("all the files are given as unknown; give some known ones too")
        samples = samples[~inside].with_classes()
    return replace(samples.joined(unknown.as_unknown()), left_out=samples.left_out)


def _holds_many(file: str) -> bool:
    listing = _may_be_list(file) and sheets.is_list(file)
    packed = packed_files(Path(file), "train") or image_files(Path(file), "train")
    return listing or is_video(file) or bool(packed)


def _parquet_members(names: Sequence[str]) -> dict[str, str]:
    """Read those of the names that stand for one picture of a Parquet file, as ``FILE#NUMBER``."""
    files = {Path(name.rpartition("#")[0]) for name in names if "#" in name and not exists(name)}
    holding = [file for file in sorted(files) if file.is_file() and image_files(file, "train")]
    found = {each: each for each in read_images(holding, NO_CHOICES, labelled=False).sources}
    return {name: found[str(Path(name))] for name in names if str(Path(name)) in found}


def _is_folder(place: str) -> bool:
    return is_remote(place) or is_folder(place)


def _may_be_list(place: str) -> bool:
    return suffix_of(place) in reader.SUFFIXES and (is_remote(place) or is_file(place))


def _inputs_in(argument: str, selector: Selector, *, alone: bool) -> Scan:
    if files := _parquet_pictures(argument, selector, "test"):
        return Scan([*read_images(files, selector.choices, labelled=False).sources], [], [])
    if _may_be_list(argument):
        # A shell's * may bring a text file along, which then spoils only its own row.
        single = (selector.takes(suffix_of(argument)) or not alone) and not sheets.is_list(argument)
        return Scan([argument] if single else list(listed_paths(argument)), [], [])
    own = scan(argument, selector) if _is_folder(argument) else Scan([argument], [], [])
    packed = _unpacked(argument, "test", own.paths)
    if packed:
        return Scan([*packed.sources], [], [])
    if own.subfolders and (masks := (tree := Tree.of(argument, own)).drop_masks()):
        warn(f"left out the masks in {listed((each.path for each in masks), 3)}")
        return own._replace(paths=tree.paths())
    return own


def _unpacked(place: str, part: Part, others: list[str]) -> Samples | None:
    """Read the images packed in a file, or in the standard files of a folder with no ``others``."""
    files = [] if others and _is_folder(place) else packed_files(Path(place), part)
    return Samples.of(*read_packed(files, part)) if files else None


def _frames_of(videos: Samples) -> Samples:
    rows = [
        (frame, label, stretch)
        for video, label in zip(videos.ids, videos.label_names, strict=True)
        for frame, stretch in zip(*enrolment(video), strict=True)
    ]
    frames, labels, stretches = zip(*rows, strict=True)
    return Samples.of([*frames], labels, stretches, videos.left_out.skipped)


def _only(found: Samples, names: Sequence[str] | None, folder: str) -> Samples:
    if names is None:
        return found
    keys = set(map(name_key, found.classes))
    if missing := sorted(set(map(name_key, names)) - keys):
        raise OpensetError(
            f"{folder} has nothing of class {listed(map(repr, missing))}; "
            f"choose among {listed(sorted(keys), 20)}"
        )
    return found[found.among(names)].with_classes()


def _nothing(where: str, skipped: list[str], selector: Selector) -> OpensetError:
    others = f" (only {listed(Path(path).name for path in skipped)})" if skipped else ""
    remedy = "unpack it, or give" if archives.is_archive_name(where) else "give"
    return OpensetError(
        f"no {selector.wanted} in {where}{others}; {remedy} a folder that holds some"
    )
