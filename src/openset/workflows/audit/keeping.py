"""Choosing which sample of each set of copies stays."""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.modalities.modality import Modality
from openset.samples.files import suffix_of
from openset.samples.table import Samples

# A file with less than this share of another's bytes, in the same format, has lost some detail.
_LEAST_BYTES = 0.75


def choose_keepers(
    samples: Samples,
    modality: Modality,
    *,
    parts: Ints,
    doubts: Floats,
    poor: Collection[int],
    sizes: Sequence[tuple[int, ...]],
) -> dict[int, int]:
    """Give each spare copy's row, with the row that stays in its stead.

    That row lies in the earliest part that has one of the set. It is filed in the class with the
    least ``doubts``, is no poor picture if that can be helped, and then has the most pixels.
    Of copies with as many, the shortest name is likeliest to be the original's.
    """

    def worth(row: int) -> tuple[bool, bool, int]:
        is_link = os.path.islink(samples.ids[row])  # noqa: PTH114 - it never raises
        return not is_link, row not in poor, math.prod(sizes[row])

    keepers = {}
    for rows in _sets(samples, modality):
        earliest = parts[rows].min()
        rivals = [row for row in rows if parts[row] == earliest]
        rivals = _rightly_filed(rivals, samples.labels, doubts)
        most = max(map(worth, rivals))
        rivals = [row for row in rivals if worth(row) == most]
        kept = min(_least_compressed(rivals, samples.ids), key=lambda row: len(samples.ids[row]))
        keepers.update({row: kept for row in rows if row != kept})
    return keepers


def _sets(samples: Samples, modality: Modality) -> Iterator[list[int]]:
    """List the rows of each set of copies.

    A file that holds more than is looked at is a copy only of one with the very same content.
    """
    sets: dict[tuple[int, int | None], list[int]] = defaultdict(list)
    for row in np.flatnonzero(np.bincount(samples.groups)[samples.groups] > 1).tolist():
        is_whole = not samples.sources or modality.reads_whole(samples.sources[row])
        content = None if is_whole else samples.digests[row]
        sets[samples.groups[row], content].append(row)
    return iter(sets.values())


def _rightly_filed(rows: list[int], labels: Ints, doubts: Floats) -> list[int]:
    """Keep the rows of whichever of their classes is doubted least."""
    least = doubts[rows].min()
    likeliest = {labels[row] for row in rows if doubts[row] == least}
    return [row for row in rows if labels[row] in likeliest]


def _least_compressed(rows: list[int], paths: Sequence[str]) -> list[int]:
    """Drop the rows whose files are much smaller than another in the same format."""
    most: dict[str, int] = defaultdict(int)
    for path in (paths[row] for row in rows):
        most[suffix_of(path)] = max(most[suffix_of(path)], _bytes(path))
    return [row for row in rows if _bytes(paths[row]) >= _LEAST_BYTES * most[suffix_of(paths[row])]]


def _bytes(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0  # noqa: PTH113, PTH202 - never raise
