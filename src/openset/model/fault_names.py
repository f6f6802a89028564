"""Naming the fault of a flagged sample, after the faulty examples that it is most like.

A sample takes the name of the nearest named example, if that example is near enough. Near enough
means nearer than most examples are to any example of another name, and nearer than most good
samples are to any named example. A new kind of fault is seldom so near, and so stays unknown.

Samples are compared by their signatures. A signature is a row of numbers that describes what a
sample's fault looks like: the scorer's own description if it has one, or else the embedding.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.model.verdict import UNKNOWN
from openset.scorers.numerics.neighbours import Neighbours

# The share of other kinds of fault, and of good samples, that may lie near enough to get a name.
_MISNAMED_SHARE = 0.2


@dataclass(frozen=True)
class FaultNames:
    """A nearest-neighbour classifier of faults, which answers "unknown" beyond a distance.

    Call it on the signatures of some samples to get a list of their faults' names.

    Attributes
    ----------
    index : Neighbours
        The search index of the named examples' signatures.
    names : sequence of str
        The name of each example's fault, in the order of the index.
    reach : float
        The largest distance at which a sample takes an example's name.

    Examples
    --------
    >>> faults = np.array([[5.0, 0.0], [0.0, 5.0]])
    >>> name_faults = FaultNames.fit(faults, ["dent", "crack"], good=np.zeros((3, 2)))
    >>> name_faults(np.array([[4.0, 0.0], [-9.0, -9.0]]))
    ['dent', 'unknown']
    """

    index: Neighbours
    names: Sequence[str]
    reach: float

    @classmethod
    def fit(cls, signatures: Floats, names: Sequence[str], good: Floats) -> Self:
        """Index the named examples, and choose how near a sample must be to take a name.

        Parameters
        ----------
        signatures : ndarray of shape (n_named, n_features)
            The signatures of the examples whose faults have names.
        names : sequence of str
            The name of each of those faults.
        good : ndarray of shape (n_good, n_features)
            The signatures of some samples that have no fault.

        Returns
        -------
        FaultNames
            The fitted classifier.
        """
        index = Neighbours(signatures)
        reach = np.quantile(index.nearest(good)[0], _MISNAMED_SHARE)
        kinds = np.array(names)
        if len(set(names)) > 1:
            to_other_names = [
                Neighbours(signatures[kinds != name]).nearest(signatures[kinds == name])[0]
                for name in sorted(set(names))
            ]
            reach = min(reach, np.quantile(np.concatenate(to_other_names), _MISNAMED_SHARE))
        return cls(index, names, float(reach))

    def __call__(self, signatures: Floats) -> list[str]:
        distances, rows = self.index.nearest(signatures)
        pairs = zip(distances[:, 0], rows[:, 0], strict=True)
        return [self.names[row] if distance <= self.reach else UNKNOWN for distance, row in pairs]
