"""Finding near-copies: augmented exports, re-saves, bursts and the frames of a video.

A near-copy that stays in training makes its calibration twin look far more familiar than a new
sample will, and the threshold too tight. Parts that merely look alike must not be grouped, though,
since new parts look as alike. So a pair must match much better than either does with the samples
a little farther off. Clear evidence counts for a lone pair, and weaker evidence only where it is
widespread, which is also where it would spoil the rate. ``pairs`` weighs the evidence.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from openset.base import progress
from openset.base.arrays import Ints, Mask
from openset.modalities.modality import Modality
from openset.samples.outputs import EMBEDDING
from openset.samples.table import Samples, group_keys, rows_by_class
from openset.scorers.numerics.clusters import cluster
from openset.scorers.numerics.neighbours import Neighbours
from openset.screening.copies import components
from openset.screening.pairs import MOST_COPIES, NO_PAIRS, pairs_by_gaps, pairs_by_pictures

# More rows than this are cut into cells of like rows, so that the search stays linear.
_CELL = 512
_MOST_BRANCHES = 32
_ROWS_AT_ONCE = 2048
# A cut may part near-copies, so it is made anew, while it finds a pair for this share of the rows.
_CUTS = 4
_WORTH_CUTTING_AGAIN = 0.02
# A cut that leaves more than this share on one side has met equal rows, and is made at random.
_LOPSIDED = 0.95
# Near-copies count as weak evidence too, if they make up this share of at least so many rows.
_WIDESPREAD = 0.4
_LEAST_ROWS = 12
# A chain of near-copies that holds most of its class is cut into so many groups.
_STRETCHES = 5


def near_copy_pairs(samples: Samples, modality: Modality, rng: np.random.Generator) -> Ints:
    """Find the near-copies among these rows, whatever their classes. Each column is a pair."""
    if modality.ready:
        samples = samples.with_embeddings(modality.rescaled(samples.embeddings))
    rows = np.arange(len(samples))
    pairs = [NO_PAIRS]
    for _ in range(_CUTS if len(rows) > _CELL else 1):
        cells = [cell for cell in cells_of(samples, rows, rng) if len(cell) > 2]
        found = [cell[_pairs_in_cell(samples[cell], modality)] for cell in cells]
        pairs += found
        if sum(each.shape[1] for each in found) < _WORTH_CUTTING_AGAIN * len(rows):
            break
    return np.hstack(pairs)


def group_near_copies(samples: Samples, modality: Modality, seed: int) -> Samples:
    """Put the near-copies of each class in one group. The user's groups are left as they are."""
    rng = np.random.default_rng(seed)
    ungrouped = np.flatnonzero(samples.group_keys == 0)
    classes = [ungrouped[rows] for rows in rows_by_class(samples.labels[ungrouped])]
    tracked = progress.track(classes, "Looking for near-copies", len(classes))
    pairs = np.hstack([rows[near_copy_pairs(samples[rows], modality, rng)] for rows in tracked])
    if not pairs.size:
        return samples
    groups = components(samples.groups.max() + 1, samples.groups[pairs])[samples.groups]
    near = np.isin(groups, groups[pairs[0]])
    samples = samples.leaving_out(near_copies=int(near.sum()), originals=len({*groups[near]}))
    return _in_stretches(replace(samples, groups=groups.astype(np.int64)), near, modality, rng)


def cells_of(samples: Samples, rows: Ints, rng: np.random.Generator) -> Iterator[Ints]:
    """Part the rows by their nearest of some drawn rows, again and again."""
    if len(rows) <= _CELL:
        yield rows
        return
    column = samples.outputs[EMBEDDING]
    centres = rng.choice(rows, min(_MOST_BRANCHES, 2 * len(rows) // _CELL + 1), replace=False)
    index = Neighbours(column[centres].array, np.float32)
    blocks = (column[some].array for some in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1))
    parts = (part for block in blocks for _, part in index.squared_distances(block, relative=True))
    sides = np.concatenate([part.argmin(axis=1) for part in parts])
    if np.bincount(sides).max() > _LOPSIDED * len(rows):
        sides = rng.permutation(len(rows)) % 2
    for side in np.unique(sides):
        yield from cells_of(samples, rows[sides == side], rng)


def _pairs_in_cell(cell: Samples, modality: Modality) -> Ints:
    """Give the clear pairs among a few rows, and the likely ones too if they are widespread."""
    embeddings = cell.embeddings
    blocks = Neighbours(embeddings, np.float32).squared_distances(embeddings, relative=True)
    distances = np.sqrt(np.concatenate([part for _, part in blocks]))
    np.fill_diagonal(distances, np.inf)
    comparer = modality.comparer(cell.thumbnails) if cell.thumbnails else None
    if comparer:
        pairs = pairs_by_pictures(distances, comparer)
    else:
        pairs = pairs_by_gaps(distances, embeddings)
    widespread = len(np.unique(pairs.likely)) >= _WIDESPREAD * len(cell)
    return pairs.likely if widespread and len(cell) >= _LEAST_ROWS else pairs.clear


def _in_stretches(
    samples: Samples, near: Mask, modality: Modality, rng: np.random.Generator
) -> Samples:
    """Cut a chain that holds most of its class, as a video's frames do, so it can calibrate."""
    groups = samples.groups.copy()
    keys = samples.group_keys.copy()
    group_sizes = np.bincount(groups)[groups]
    class_sizes = np.bincount(samples.labels)[samples.labels]
    chains = near & (2 * group_sizes > class_sizes) & (group_sizes > MOST_COPIES)
    for group in np.unique(groups[chains]):
        rows = np.flatnonzero(groups == group)
        parts = cluster(modality.rescaled(samples.embeddings[rows]), _STRETCHES, rng)
        groups[rows] = groups.max() + 1 + parts
        chain = samples.embeddings[rows[0]].tobytes().hex()  # a name that no other chain has
        keys[rows] = group_keys([(chain, part) for part in parts.tolist()])
    return replace(samples, groups=np.unique(groups, return_inverse=True)[1], group_keys=keys)
