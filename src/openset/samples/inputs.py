"""``find_inputs`` turns a command's ``INPUT`` into a table of the samples to judge."""

from collections.abc import Sequence

from openset.base.errors import OpensetError, listed, warn
from openset.samples import sheets
from openset.samples.features.finding import rows_in
from openset.samples.features.rows import TableRequest
from openset.samples.files import exists, is_folder, is_remote, suffix_of
from openset.samples.image_parquet import read_images
from openset.samples.lists import listed_paths
from openset.samples.paths import with_slashes
from openset.samples.places import (
    is_folder_or_remote,
    may_be_list,
    nothing_found_error,
    packed_samples,
    parquet_pictures,
)
from openset.samples.scanning import Scan, Selector, scan
from openset.samples.table import Samples
from openset.samples.tree import Tree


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
        raise nothing_found_error(listed(arguments), skipped, selector)
    distinct = {with_slashes(path): path for path in paths}
    return Samples.of([distinct[key] for key in sorted(distinct)], skipped=skipped)


def _inputs_in(argument: str, selector: Selector, *, alone: bool) -> Scan:
    """Find the samples that one argument stands for. ``alone`` is whether it is the only one."""
    if files := parquet_pictures(argument, selector, "test"):
        return Scan([*read_images(files, selector.choices, labelled=False).sources], [], [])
    if may_be_list(argument):
        # A shell's * may bring a text file along. As a sample, it fails without stopping the rest.
        may_be_sample = selector.shares_suffix(suffix_of(argument)) or not alone
        if may_be_sample and not sheets.is_list(argument):
            return Scan([argument], [], [])
        return Scan(list(listed_paths(argument)), [], [])
    found = scan(argument, selector) if is_folder_or_remote(argument) else Scan([argument], [], [])
    packed = packed_samples(argument, "test", found.paths)
    if packed:
        return Scan([*packed.sources], [], [])
    if found.subfolders:
        tree = Tree.of(argument, found)
        if masks := tree.drop_masks():
            warn(f"left out the masks in {listed((folder.path for folder in masks), 3)}")
            return found._replace(paths=tree.paths())
    return found
