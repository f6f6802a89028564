"""Choosing the training or the test rows of a set that says which part each sample is in."""

from collections.abc import Collection, Sequence

import numpy as np

from openset.base.arrays import Mask
from openset.base.errors import counted, warn
from openset.samples.packed import Part
from openset.samples.tree import part_named

SERVING = {"train": ["train"], "test": ["test", "val"]}  # the parts for a request, the best first


def part_to_take(parts: Collection[str | None], request: Part) -> str | None:
    """Choose among the parts that a set has, or give None if it is not split."""
    serving = [part for part in SERVING[request] if part in parts]
    is_split = "train" in parts and any(part in parts for part in SERVING["test"])
    return serving[0] if is_split else None


def rows_of_part(cells: Sequence[str], request: Part, table: str) -> Mask:
    """Mark the rows to take by a table's column 'split', and say what is left out."""
    parts = {cell: part_named(cell) for cell in set(cells)}
    if (wanted := part_to_take(set(parts.values()), request)) is None:
        return np.ones(len(cells), bool)
    taken = np.array([parts[cell] == wanted for cell in cells])
    others = counted(int((~taken).sum()), "other")
    warn(f"took the rows of {table} whose split is {wanted}, and left out {others}")
    return taken
