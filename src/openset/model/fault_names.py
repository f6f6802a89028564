"""Giving a flagged sample the name of the faulty examples that it is most like.

It takes the name of the nearest named example, if it is near enough. Enough is nearer than most
examples come to those of another name, and than good samples come to any. A new kind of fault
seldom is, and so stays unknown.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.model.verdict import UNKNOWN
from openset.scorers.numerics.neighbours import Neighbours

_STRANGERS_NAMED = 0.2  # the share of other kinds, and of good samples, that may be near enough


@dataclass(frozen=True)
class FaultNames:
    index: Neighbours  # of the named examples' signatures
    names: Sequence[str]
    reach: float

    @classmethod
    def fit(cls, signatures: Floats, names: Sequence[str], good: Floats) -> Self:
        """Fit on the signatures of the named examples, and of some ``good`` samples."""
        index = Neighbours(signatures)
        reach = np.quantile(index.nearest(good)[0], _STRANGERS_NAMED)
        kinds = np.array(names)
        if len(set(names)) > 1:
            apart = [
                Neighbours(signatures[kinds != name]).nearest(signatures[kinds == name])[0]
                for name in sorted(set(names))
            ]
            reach = min(reach, np.quantile(np.concatenate(apart), _STRANGERS_NAMED))
        return cls(index, names, float(reach))

    def __call__(self, signatures: Floats) -> list[str]:
        distances, rows = self.index.nearest(signatures)
        pairs = zip(distances[:, 0], rows[:, 0], strict=True)
        return [self.names[row] if distance <= self.reach else UNKNOWN for distance, row in pairs]
