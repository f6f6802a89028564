"""``find_classes`` turns a command's ``DATA``, whose samples have classes, into a sample table.

This is the package's main entrance. It recognises what it is given, and hands that to the module
that reads it: a folder, a list of files, a table of features, a packed file or a video.
``inputs.py`` does the same for samples that are to be judged.
"""

from collections.abc import Sequence
from pathlib import Path, PurePath

from openset.base.errors import OpensetError, counted, listed, warn
from openset.samples.faults import faulty_among, faulty_note
from openset.samples.features.finding import holds_features, rows_in
from openset.samples.features.rows import TableRequest
from openset.samples.files import exists
from openset.samples.image_parquet import image_files, read_images
from openset.samples.layouts import Request, read_layout
from openset.samples.lists import check_choices, listed_classes
from openset.samples.names import unify_spellings, warn_of_clashes
from openset.samples.other_media import embedding_advice, medium_of_name
from openset.samples.packed import Part, packed_files
from openset.samples.places import (
    is_folder_or_remote,
    may_be_list,
    nothing_found_error,
    packed_samples,
    parquet_pictures,
)
from openset.samples.scanning import Scan, Selector, is_hidden, scan
from openset.samples.table import NO_LABEL, Label, Samples, name_key
from openset.samples.tabular.schema import NO_CHOICES
from openset.samples.tree import Tree
from openset.samples.video import is_video, sample_frames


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
        If True, not every sample needs a class. Loose files beside subfolders are then labelled
        with their folder's name. Where a table or annotations label only some samples, the others
        get ``NO_LABEL``.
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
    if packed_files(Path(folder), "test") or may_be_list(folder):
        return True
    if not is_folder_or_remote(folder):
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
    if files := parquet_pictures(place, selector, request.part):
        return read_images(files, choices, labelled=not request.pooled)
    if not may_be_list(place):
        return None
    if selector.takes_tables:  # a fitted model's choices need not suit every later list
        check_choices(place, choices)
    return listed_classes(place, choices, request.part, pooled=request.pooled)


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
    paths, skipped, subfolders = (
        scan(folder, selector) if is_folder_or_remote(folder) else ([], [], [])
    )
    if packed := packed_samples(folder, request.part, paths):
        return _select_classes(packed, only, folder)
    if not is_folder_or_remote(folder):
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
        raise nothing_found_error(folder, skipped, selector)
    tree = Tree.of(folder, Scan(paths, skipped, subfolders))
    layout = read_layout(tree, request, "video" if only_videos else selector.noun(paths))
    paths = sorted(layout.labels)
    labels = unify_spellings([layout.labels[path] for path in paths])
    groups = [layout.groups.get(path) or None for path in paths] if layout.groups else None
    found = _select_classes(Samples.of(paths, labels, groups, skipped), only, folder)
    for note in layout.notes:
        warn(note)
    return _frames_of(found) if only_videos else found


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
    keys = set(map(name_key, found.classes)) - {NO_LABEL}
    if missing := sorted(set(map(name_key, names)) - keys):
        raise OpensetError(
            f"{folder} has nothing of class {listed(map(repr, missing))}; "
            f"choose among {listed(sorted(keys), 20)}"
        )
    return found[found.is_of_classes(names)].with_classes()
