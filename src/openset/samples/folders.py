"""Turning a command's arguments into a sample table. This is the package's main entrance.

``find_classes`` reads ``DATA``, whose samples have classes, and ``find_inputs`` reads ``INPUT``,
whose samples are to be judged. Each recognises what it is given, and hands it to the module that
reads it: a folder, a list of files, a table of features, a packed file or a video.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np

from openset.base.errors import OpensetError, counted, listed, warn
from openset.samples import archives, sheets
from openset.samples.faults import faulty_among, faulty_note, is_generic
from openset.samples.features.finding import holds_features, rows_in
from openset.samples.features.rows import TableRequest, without_bad_rows
from openset.samples.files import exists, is_file, is_folder, is_remote, suffix_of
from openset.samples.image_parquet import image_files, read_images
from openset.samples.layouts import Request, read_layout
from openset.samples.lists import check_choices, listed_classes, listed_paths
from openset.samples.names import unify_spellings, warn_of_clashes
from openset.samples.other_media import embedding_advice, medium_of_folder, medium_of_name
from openset.samples.packed import Part, packed_files, read_named_images, read_packed
from openset.samples.paths import with_slashes
from openset.samples.scanning import Scan, Selector, is_hidden, scan
from openset.samples.table import Label, Samples, name_key
from openset.samples.tabular import reader
from openset.samples.tabular.schema import NO_CHOICES
from openset.samples.tree import Tree
from openset.samples.video import is_video, sample_frames


def find_inputs(arguments: Sequence[str], selector: Selector) -> Samples:
    """Find the samples to judge, without classes.

    Parameters
    ----------
    arguments : sequence of str
        Folders, archives, remote locations, lists of files, packed files and single files. A single
        file is taken as it is, so that a bad one fails only when it is read.
    selector : Selector
        Decides which files are samples. If it has a schema, the arguments are tables of features.

    Returns
    -------
    Samples
        Each file once, sorted by path. The rows of tables keep their own order.

    Raises
    ------
    OpensetError
        If none of the arguments exists, they hold no sample, or a folder or a list cannot be read.
    """
    if not any(
        is_remote(argument) or exists(argument) or is_folder(argument) for argument in arguments
    ):
        raise OpensetError(f"no such file or folder: {listed(arguments)}; check the path")
    if selector.schema:
        return rows_in(arguments, TableRequest(schema=selector.schema, choices=selector.choices))
    scans = [_inputs_in(argument, selector, alone=len(arguments) == 1) for argument in arguments]
    skipped = [path for found in scans for path in found.skipped]
    paths = [path for found in scans for path in found.paths]
    if not paths:
        raise _nothing_found_error(listed(arguments), skipped, selector)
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
    """Find the samples in a folder or a table, and the class of each.

    Subfolders are classes, and a folder that holds only files is one class that is named after it.
    See ``openset.samples.layouts`` for other layouts. Whatever is left out is reported in warnings.

    Parameters
    ----------
    folder : str
        A folder, an archive or a remote location. It may also be a list of files, a table of
        features, a packed file, a Parquet file of pictures or a video.
    selector : Selector
        Decides which files are samples.
    only : sequence of str, optional
        The classes to take. By default, all are taken.
    pooled : bool, default=False
        If True, the labels only record where each sample lay, so loose files are welcome beside
        subfolders.
    part : {"train", "test"}, default="train"
        Which part to take of a data set that comes split.
    known : sequence of Label, optional
        A model's classes. A folder with such a name is that class, and no wrapper around others.
    keep_faulty : bool, default=False
        Whether the training part keeps a class such as 'bad' beside 'good'. Otherwise that class is
        left out, unless ``only`` or ``known`` names it.

    Returns
    -------
    Samples
        The samples, with their labels and any groups. Files are not yet decoded or encoded.

    Raises
    ------
    OpensetError
        If there are no samples, their classes are unclear, a class in ``only`` is missing, or a
        table or an archive cannot be read.

    Examples
    --------
    >>> from openset.modalities.registry import FileSelector
    >>> for name in ("pets/cat/1.png", "pets/cat/2.png", "pets/dog/3.png"):
    ...     Path(name).parent.mkdir(parents=True, exist_ok=True)
    ...     Path(name).touch()
    >>> find_classes("pets", FileSelector()).label_names
    ['cat', 'cat', 'dog']
    """
    request = Request(part, only or (), known, pooled, keep_faulty)
    if listed_samples := _from_table(folder, selector, request):
        found = _select_classes(_without_faulty(listed_samples, request), only, folder)
    elif selector.takes_tables and selector.choices != NO_CHOICES:
        raise OpensetError(
            f"{folder} is not a table, so it has no columns; leave out the options that name "
            "columns"
        )
    elif is_video(folder) and Path(folder).is_file():
        video = Samples.of([folder], [PurePath(folder).stem])
        found = _frames_of(_select_classes(video, only, folder))
    else:
        found = _in_folder(folder, selector, only, request)
    if not pooled:
        warn_of_clashes(found.classes)
    return found


def comes_split(folder: str, selector: Selector) -> bool:
    """Tell whether a data set may have separate parts for training and for testing.

    Parameters
    ----------
    folder : str
        Anything that ``find_classes`` takes.
    selector : Selector
        Decides which files are samples.

    Returns
    -------
    bool
        False if ``find_classes`` has no parts to choose between. Every packed file and every table
        gives True, since it may be split inside.
    """
    if packed_files(Path(folder), "test") or _may_be_list(folder):
        return True
    if not _is_folder(folder):
        return False
    found = scan(folder, selector)
    if not found.paths and image_files(Path(folder), "test"):
        return True
    return any(tree.parts() for tree in Tree.of(folder, found).walk())


def _from_table(place: str, selector: Selector, request: Request) -> Samples | None:
    """Read the samples that a table lists or holds, or return None if ``place`` is no table."""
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
    """Find the Parquet files of pictures at ``place``, unless it also holds other samples."""
    if Path(place).is_dir():
        has_parquet = any(Path(place).glob("*.parquet")) or any(Path(place).glob("*/*.parquet"))
        if not has_parquet or scan(place, selector).paths:
            return []
    return image_files(Path(place), part)


def _without_faulty(found: Samples, request: Request) -> Samples:
    """Drop a table's class such as 'bad' beside 'good' from training, as a folder's is."""
    if request.part != "train" or request.keep_faulty:
        return found
    classes = set(map(str, found.classes))
    wanted = set(map(name_key, (*request.only, *request.known)))
    faulty = {name for name in faulty_among(classes) if name_key(name) not in wanted}
    if not faulty:
        return found
    left_out = found.is_of_classes(faulty)
    if not request.only:
        warn(faulty_note(counted(int(left_out.sum()), "faulty sample"), faulty, classes))
    return found[~left_out].with_classes()


def _in_folder(
    folder: str, selector: Selector, only: Sequence[str] | None, request: Request
) -> Samples:
    """Read a packed file or a folder. A folder of nothing but videos gives their frames."""
    paths, skipped, subfolders = scan(folder, selector) if _is_folder(folder) else ([], [], [])
    if packed := _packed_samples(folder, request.part, paths):
        return _select_classes(packed, only, folder)
    if not _is_folder(folder):
        if exists(folder) and (medium := medium_of_name(folder)):
            raise OpensetError(f"cannot use {folder}: {embedding_advice(medium)}")
        cause = "is not a folder" if exists(folder) else "does not exist"
        raise OpensetError(f"{folder} {cause}; give a folder of images or of class folders")
    videos = [path for path in skipped if is_video(path) and not is_hidden(path, folder)]
    only_videos = bool(videos) and not paths and Path(folder).is_dir()
    if only_videos:
        paths = videos
        skipped = [path for path in skipped if path not in videos]
    if not paths:
        raise _nothing_found_error(folder, skipped, selector)
    tree = Tree.of(folder, Scan(paths, skipped, subfolders))
    layout = read_layout(tree, request, "video" if only_videos else selector.noun(paths))
    paths = sorted(layout.labels)
    labels = unify_spellings([layout.labels[path] for path in paths])
    groups = [layout.groups.get(path) or None for path in paths] if layout.groups else None
    found = _select_classes(Samples.of(paths, labels, groups, skipped), only, folder)
    for note in layout.notes:
        warn(note)
    return _frames_of(found) if only_videos else found


def find_as(label: str, arguments: Sequence[str], selector: Selector) -> Samples:
    """Find samples, and put them all in one class.

    Parameters
    ----------
    label : str
        The name of that class.
    arguments : sequence of str
        Single files, and anything that ``find_classes`` takes.
    selector : Selector
        Decides which files are samples.

    Returns
    -------
    Samples
        The samples of all the arguments, in their order.

    Raises
    ------
    OpensetError
        If an argument does not exist or holds no sample.
    """
    found = _find_any(arguments, selector)
    return found.with_labels([label] * len(found))


def find_unknown(arguments: Sequence[str], selector: Selector, name: str | None = None) -> Samples:
    """Find samples, and make them examples of the unknown.

    Parameters
    ----------
    arguments : sequence of str
        Single files, and anything that ``find_classes`` takes.
    selector : Selector
        Decides which files are samples.
    name : str, optional
        The kind of fault that they all show. By default, each is named after its class folder,
        unless that has a name such as 'bad' or 'unknown', which tells no kind.

    Returns
    -------
    Samples
        Rows with the role ``UNKNOWN``, and with ``fault_names`` if any of them has a name.

    Raises
    ------
    OpensetError
        If an argument does not exist or holds no sample.
    """
    found = _find_any(arguments, selector)
    names = {label: "" if is_generic(str(label)) else str(label) for label in found.classes}
    fault_names = [name or names[label] for label in found.label_names]
    return replace(found, fault_names=fault_names if any(fault_names) else ()).as_unknown()


def _find_any(arguments: Sequence[str], selector: Selector) -> Samples:
    """Read single files, whose class is "", and anything that ``find_classes`` takes."""
    if selector.schema or all(holds_features(argument, selector) for argument in arguments):
        wanted = TableRequest(schema=selector.schema, choices=selector.choices, part="train")
        return rows_in(arguments, wanted)
    named_images = read_named_images(arguments) | _read_named_parquet_images(arguments)
    parts = []
    for argument in arguments:
        if argument in named_images or (is_file(argument) and not _holds_many(argument)):
            parts.append(Samples.of([named_images.get(argument, argument)], [""]))
        else:
            parts.append(find_classes(argument, selector, pooled=True, keep_faulty=True))
    sources = [source for part in parts for source in part.sources]
    found = Samples.of(sources, [label for part in parts for label in part.label_names])
    return found.with_group_keys(np.concatenate([part.group_keys for part in parts]))


def with_unknown(samples: Samples, unknown: Samples) -> Samples:
    """Add examples of the unknown to a table of known samples.

    A file that is in both tables counts only as unknown. Unreadable rows of features are dropped
    from both, and noted in ``left_out``.

    Parameters
    ----------
    samples : Samples
        The known samples.
    unknown : Samples
        The examples of the unknown. Any classes that they have are dropped.

    Returns
    -------
    Samples
        The known rows, and then the unknown ones.

    Raises
    ------
    OpensetError
        If only one of the two holds rows of features, or no known sample would be left.
    """
    if bool(samples.outputs) != bool(unknown.outputs):
        raise OpensetError(
            "the known samples and the examples of the unknown are of different kinds; "
            "give both as tables, or neither"
        )
    samples = without_bad_rows(samples)
    unknown = without_bad_rows(unknown)
    unreadable = {**samples.left_out.unreadable, **unknown.left_out.unreadable}
    samples = samples.with_left_out(unreadable=unreadable)
    unknown_files = [path for path in unknown.ids if path[:1] != "#"]
    unknown_paths = set(map(os.path.abspath, unknown_files))
    if unknown_paths:
        paths = map(os.path.abspath, samples.ids)
        is_unknown = np.array([path in unknown_paths for path in paths])
        if is_unknown.all():
            raise OpensetError("all the files are given as unknown; give some known ones too")
        samples = samples[~is_unknown].with_classes()
    return replace(samples.joined(unknown.as_unknown()), left_out=samples.left_out)


def _holds_many(file: str) -> bool:
    """Tell whether a file holds or lists many samples, rather than being one itself."""
    is_list = _may_be_list(file) and sheets.is_list(file)
    packed = packed_files(Path(file), "train") or image_files(Path(file), "train")
    return is_list or is_video(file) or bool(packed)


def _read_named_parquet_images(names: Sequence[str]) -> dict[str, str]:
    """Read the single pictures of Parquet files that are named as ``FILE#NUMBER``."""
    files = {Path(name.rpartition("#")[0]) for name in names if "#" in name and not exists(name)}
    picture_files = [
        file for file in sorted(files) if file.is_file() and image_files(file, "train")
    ]
    found = {
        source: source for source in read_images(picture_files, NO_CHOICES, labelled=False).sources
    }
    return {name: found[str(Path(name))] for name in names if str(Path(name)) in found}


def _is_folder(place: str) -> bool:
    return is_remote(place) or is_folder(place)


def _may_be_list(place: str) -> bool:
    return suffix_of(place) in reader.SUFFIXES and (is_remote(place) or is_file(place))


def _inputs_in(argument: str, selector: Selector, *, alone: bool) -> Scan:
    """Find the samples that one argument stands for. ``alone`` is whether it is the only one."""
    if files := _parquet_pictures(argument, selector, "test"):
        return Scan([*read_images(files, selector.choices, labelled=False).sources], [], [])
    if _may_be_list(argument):
        # A shell's * may bring a text file along. As a sample, it fails without stopping the rest.
        may_be_sample = selector.takes(suffix_of(argument)) or not alone
        if may_be_sample and not sheets.is_list(argument):
            return Scan([argument], [], [])
        return Scan(list(listed_paths(argument)), [], [])
    found = scan(argument, selector) if _is_folder(argument) else Scan([argument], [], [])
    packed = _packed_samples(argument, "test", found.paths)
    if packed:
        return Scan([*packed.sources], [], [])
    if found.subfolders:
        tree = Tree.of(argument, found)
        if masks := tree.drop_masks():
            warn(f"left out the masks in {listed((folder.path for folder in masks), 3)}")
            return found._replace(paths=tree.paths())
    return found


def _packed_samples(place: str, part: Part, others: list[str]) -> Samples | None:
    """Read the images of a packed file, or of a folder with no ``others`` as its samples."""
    files = [] if others and _is_folder(place) else packed_files(Path(place), part)
    if not files:
        return None
    images = read_packed(files, part)
    return Samples.of(images.sources, images.labels)


def _frames_of(videos: Samples) -> Samples:
    """Replace each video by some of its frames, which keep its label."""
    frames: list[str] = []
    labels: list[Label] = []
    stretches: list[str] = []
    for video, label in zip(videos.ids, videos.label_names, strict=True):
        sampled = sample_frames(video)
        frames += sampled.frames
        labels += [label] * len(sampled.frames)
        stretches += sampled.stretches
    return Samples.of(frames, labels, stretches, videos.left_out.skipped)


def _select_classes(found: Samples, names: Sequence[str] | None, folder: str) -> Samples:
    """Keep only the classes with these names, or all if ``names`` is None."""
    if names is None:
        return found
    keys = set(map(name_key, found.classes))
    if missing := sorted(set(map(name_key, names)) - keys):
        raise OpensetError(
            f"{folder} has nothing of class {listed(map(repr, missing))}; "
            f"choose among {listed(sorted(keys), 20)}"
        )
    return found[found.is_of_classes(names)].with_classes()


def _nothing_found_error(where: str, skipped: list[str], selector: Selector) -> OpensetError:
    others = f" (only {listed(Path(path).name for path in skipped)})" if skipped else ""
    if medium := medium_of_folder(skipped):
        return OpensetError(f"no {selector.wanted} in {where}{others}; {embedding_advice(medium)}")
    remedy = "unpack it, or give" if archives.is_archive_name(where) else "give"
    return OpensetError(
        f"no {selector.wanted} in {where}{others}; {remedy} a folder that holds some"
    )
