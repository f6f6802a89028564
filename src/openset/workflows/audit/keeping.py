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
    """Choose the one sample of each set of copies that stays.

    These rules narrow the choice in turn. The sample lies in the earliest part, and in the class
    whose label is doubted least. It is not a link and not a poor picture, if that can be helped,
    and has the most pixels. It is not much more compressed than another. Finally it has the
    shortest path, which is the likeliest to be the original's.

    Parameters
    ----------
    samples : Samples
        The audited samples, in which each set of copies is a group.
    modality : Modality
        The kind of input, which says whether all of a file's content is looked at.
    parts : ndarray of shape (n_samples,)
        The number of each sample's part, counted from the training part.
    doubts : ndarray of shape (n_samples,)
        How much each sample's label is doubted. Higher means more.
    poor : collection of int
        The rows of the pictures of poor quality.
    sizes : sequence of tuple of int
        Each picture's width and height. The tuple is empty for other samples.

    Returns
    -------
    dict of int to int
        For the row of each spare copy, the row that stays in its place.
    """

    def preference(row: int) -> tuple[bool, bool, int]:
        """Make a sort key, in which an earlier entry outweighs all the later ones."""
        is_link = os.path.islink(samples.ids[row])  # noqa: PTH114 - it never raises
        return not is_link, row not in poor, math.prod(sizes[row])

    keepers = {}
    for rows in _sets_of_copies(samples, modality):
        earliest = parts[rows].min()
        candidates = [row for row in rows if parts[row] == earliest]
        candidates = _rightly_filed(candidates, samples.labels, doubts)
        best = max(map(preference, candidates))
        candidates = [row for row in candidates if preference(row) == best]
        kept = min(
            _least_compressed(candidates, samples.ids), key=lambda row: len(samples.ids[row])
        )
        keepers.update({row: kept for row in rows if row != kept})
    return keepers


def _sets_of_copies(samples: Samples, modality: Modality) -> Iterator[list[int]]:
    """List the rows of each set of copies.

    A file of which only some is looked at, such as one with several pages, counts as a copy only of
    a file with the very same content.
    """
    sets: dict[tuple[int, int | None], list[int]] = defaultdict(list)
    has_copies = np.bincount(samples.groups)[samples.groups] > 1
    for row in np.flatnonzero(has_copies).tolist():
        is_whole = not samples.sources or modality.reads_whole(samples.sources[row])
        content = None if is_whole else samples.digests[row]
        sets[samples.groups[row], content].append(row)
    return iter(sets.values())


def _rightly_filed(rows: list[int], labels: Ints, doubts: Floats) -> list[int]:
    """Of copies that are filed in several classes, keep those in the least doubted class."""
    least = doubts[rows].min()
    likeliest = {labels[row] for row in rows if doubts[row] == least}
    return [row for row in rows if labels[row] in likeliest]


def _least_compressed(rows: list[int], paths: Sequence[str]) -> list[int]:
    """Drop the rows whose files are much smaller than another in the same format."""
    largest_by_suffix: dict[str, int] = defaultdict(int)
    for row in rows:
        suffix = suffix_of(paths[row])
        largest_by_suffix[suffix] = max(largest_by_suffix[suffix], _file_size(paths[row]))
    return [
        row
        for row in rows
        if _file_size(paths[row]) >= _LEAST_BYTES * largest_by_suffix[suffix_of(paths[row])]
    ]


def _file_size(path: str) -> int:
    """Count a local file's bytes, and give 0 for any other sample."""
    # Unlike ``Path.is_file``, ``os.path.isfile`` never raises.
    return os.path.getsize(path) if os.path.isfile(path) else 0  # noqa: PTH113, PTH202
