"""These functions find samples that all get one label, wherever they lie.

The label is a class that the user names, or else the samples are examples of the unknown.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from openset.base.errors import OpensetError
from openset.samples import sheets
from openset.samples.faults import is_generic
from openset.samples.features.finding import holds_features, rows_in
from openset.samples.features.rows import TableRequest, without_bad_rows
from openset.samples.files import exists, is_file
from openset.samples.folders import find_classes
from openset.samples.image_parquet import image_files, read_images
from openset.samples.packed import packed_files, read_named_images
from openset.samples.places import may_be_list
from openset.samples.scanning import Selector
from openset.samples.table import NO_LABEL, Samples
from openset.samples.tabular.schema import NO_CHOICES
from openset.samples.video import is_video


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
    """Read single files, which get ``NO_LABEL``, and anything that ``find_classes`` takes."""
    if selector.schema or all(holds_features(argument, selector) for argument in arguments):
        wanted = TableRequest(schema=selector.schema, choices=selector.choices, part="train")
        return rows_in(arguments, wanted)
    named_images = read_named_images(arguments) | _read_named_parquet_images(arguments)
    parts = []
    for argument in arguments:
        if argument in named_images or (is_file(argument) and not _holds_many(argument)):
            parts.append(Samples.of([named_images.get(argument, argument)], [NO_LABEL]))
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
    # Before encoding, only rows of features have outputs.
    if bool(samples.outputs) != bool(unknown.outputs):
        raise OpensetError(
            "the known samples and the examples of the unknown are of different kinds; "
            "give both as tables, or neither"
        )
    samples = without_bad_rows(samples)
    unknown = without_bad_rows(unknown)
    unreadable = {**samples.left_out.unreadable, **unknown.left_out.unreadable}
    samples = samples.with_left_out(unreadable=unreadable)
    # An id that starts with '#' is that of a sample in memory, and no path.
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
    is_list = may_be_list(file) and sheets.is_list(file)
    packed = packed_files(Path(file), "train") or image_files(Path(file), "train")
    return is_list or is_video(file) or bool(packed)


def _read_named_parquet_images(names: Sequence[str]) -> dict[str, str]:
    """Read those of the names that stand for one picture in a Parquet file.

    Such a name has the form ``FILE#NUMBER``, exactly as ``predict`` prints it. The result maps it
    to a ``NamedContent``, which is the same text with the picture's bytes attached.
    """
    files = {Path(name.rpartition("#")[0]) for name in names if "#" in name and not exists(name)}
    picture_files = [
        file for file in sorted(files) if file.is_file() and image_files(file, "train")
    ]
    # A ``NamedContent`` equals its plain name, so that name finds it in this dictionary.
    found = {
        source: source for source in read_images(picture_files, NO_CHOICES, labelled=False).sources
    }
    return {name: found[str(Path(name))] for name in names if str(Path(name)) in found}
