"""The distance of a sample's strangest patches from a bounded memory of normal ones.

Patches are whitened, so that the ways in which normal ones vary count for less. Each class has
its own memory, which is searched wherever in the picture a patch lay. The class is the one whose
memory is nearest on average. A sample without patches counts as one patch.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import PositiveInt

from openset.base.arrays import Array, Floats, Ints
from openset.scoring.coreset import coreset, nearest_squared, squared_lengths
from openset.scoring.geometry import Points, shares_of
from openset.scoring.mahalanobis import Whitening
from openset.scoring.scorer import Known, Scorer, Scores, Settings

WORST = 3  # patches whose mean distance is the novelty
_LEAST_A_CLASS = 512
_SHRINKAGE = 0.1
_WHITENED_ON = 2**14  # patches


class MemorySettings(Settings):
    memory: PositiveInt = 8192  # patches, shared among the classes


@dataclass(frozen=True)
class Memory(Scorer):
    settings = MemorySettings

    centre: Floats
    whitening: Floats  # (width, width)
    rows: Floats  # centred and whitened, in order of label
    labels: Ints

    @classmethod
    def fit(cls, known: Known, settings: MemorySettings, rng: np.random.Generator) -> Self:
        centre = known.features.mean(axis=0)
        whitening = _whitening(known, centre, rng)
        each = max(settings.memory // known.classes, min(settings.memory, _LEAST_A_CLASS))
        parts = []
        for label in range(known.classes):
            samples = known[known.labels == label].scored
            parts.append(coreset((_moved(one, centre) @ whitening for one in samples), each, rng))
        labels = np.repeat(np.arange(known.classes), [len(part) for part in parts])
        return cls(centre, whitening, np.concatenate(parts), labels)

    def score(self, features: Iterable[Array]) -> Scores:
        means, maps = [], []
        for sample in features:
            patches = _moved(sample, self.centre) @ self.whitening
            distances = np.sqrt([nearest_squared(patches, *each) for each in self.by_class])
            means.append(distances.mean(axis=1, dtype=np.float64))
            maps.append(_smoothed(distances[means[-1].argmin()].reshape(sample.shape[:-1])))
        return Scores(np.array([*map(_worst, maps)]), shares_of(np.array(means)), maps)

    def own_novelty(self) -> float:
        """That of the memory's patches against each other: all that one sample can calibrate."""
        points = Points(self.rows, self.labels)
        return _worst(points.nearest(self.rows, 2).distances[:, -1])

    @cached_property
    def by_class(self) -> list[tuple[Floats, Floats]]:
        parts = np.split(self.rows, np.flatnonzero(np.diff(self.labels)) + 1)
        return [(part, squared_lengths(part)) for part in parts]


def _whitening(known: Known, centre: Floats, rng: np.random.Generator) -> Floats:
    share, drawn = -(-_WHITENED_ON // len(known.labels)), []
    for sample in known[rng.permutation(len(known.labels))[:_WHITENED_ON]].scored:
        patches = sample.reshape(-1, len(centre))
        drawn.append(_moved(patches[rng.permutation(len(patches))[:share]], centre))
    rows = np.concatenate(drawn).astype(np.float64)
    return Whitening.fit(rows, len(rows) - 1, _SHRINKAGE)(np.eye(len(centre))).astype(np.float32)


def _moved(sample: Array, centre: Floats) -> Floats:
    patches: Floats = (sample.reshape(-1, len(centre)) - centre).astype(np.float32, copy=False)
    return patches


def _smoothed(grid: Floats) -> Floats:
    """Half each patch's own distance, and half the mean of the 3 x 3 around it."""
    if grid.ndim != 2:
        return grid
    around = sliding_window_view(np.pad(grid, 1, constant_values=np.nan), (3, 3))
    smoothed: Floats = (grid + np.nanmean(around, axis=(2, 3))) / 2
    return smoothed


def _worst(distances: Floats) -> float:
    return float(np.sort(distances, axis=None)[-WORST:].mean(dtype=np.float64))
