"""Choosing the training or the test samples of a data set that says which part each is in."""

from collections.abc import Collection, Sequence

import numpy as np

from openset.base.arrays import Mask
from openset.base.errors import OpensetError, counted, warn
from openset.samples.packed import Part
from openset.samples.tree import part_named

# The parts of a data set that will do when training or test samples are wanted, the best first.
PARTS_FOR = {"train": ["train"], "test": ["test", "val"]}


def part_to_take(parts: Collection[str | None], request: Part) -> str | None:
    """Choose the part of a data set that suits a request.

    Parameters
    ----------
    parts : collection of str or None
        The parts that the set has, as ``part_named`` calls them.
    request : {"train", "test"}
        Which samples are wanted. For "test", the part "val" will do if there is no other.

    Returns
    -------
    str or None
        The part's name. None means that the set is not split, since it lacks a training part or a
        part to test on.
    """
    suitable = [part for part in PARTS_FOR[request] if part in parts]
    is_split = "train" in parts and any(part in parts for part in PARTS_FOR["test"])
    return suitable[0] if is_split else None


def rows_of_part(
    cells: Sequence[str], request: Part, table: str, labels: Sequence[str] | None
) -> Mask:
    """Choose the rows of a table by its column 'split', and warn of those that are left out.

    Parameters
    ----------
    cells : sequence of str
        That column's text in each row, such as 'train' or 'valid'.
    request : {"train", "test"}
        Which samples are wanted.
    table : str
        The table's name, for the messages.
    labels : sequence of str or None
        Each row's label, or None if the caller needs no labels. If the test rows have none, the
        validation rows are taken in their place.

    Returns
    -------
    ndarray of bool of shape (n_rows,)
        True for the rows to take, which are all of them if the table is not split.

    Raises
    ------
    OpensetError
        If labelled test samples are wanted, and only the training rows have labels.
    """
    parts = {cell: part_named(cell) for cell in set(cells)}
    if (wanted := part_to_take(set(parts.values()), request)) is None:
        return np.ones(len(cells), bool)
    if request == "test" and labels and any(labels):
        labelled_parts = {parts[cell] for cell, label in zip(cells, labels, strict=True) if label}
        wanted = next((part for part in PARTS_FOR["test"] if part in labelled_parts), None)
        if wanted is None:
            raise OpensetError(
                f"the test rows of {table} have no labels to measure against; fill them in, or use "
                "predict"
            )
    taken = np.array([parts[cell] == wanted for cell in cells])
    others = counted(int((~taken).sum()), "other")
    warn(f"took the rows of {table} whose split is {wanted}, and left out {others}")
    return taken
