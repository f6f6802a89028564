"""Kernel ridge regression that can answer for a training row as if it had not seen that row.

f(x) = k(x)' A, with A = G Y and G = (K + r I)^-1. Without row i it is f(x) - k(x)' G[:, i] A[i] /
G[i, i]. The kernel is Gaussian, and its bandwidth the mean squared distance between the rows.
"""

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.scorers.kernel import bandwidth_of, log_kernel
from openset.scorers.neighbours import Neighbours

MOST_POINTS = 1500
_RIDGE = 0.5


class KernelRidge:
    def __init__(self, points: Floats, groups: Ints, targets: Floats) -> None:
        """Fit on one point a group, with a column of ``targets`` for each output."""
        self._index = Neighbours(points)
        self._places = {group: place for place, group in enumerate(groups.tolist())}
        self.bandwidth = 2 * bandwidth_of(points)
        gram = np.exp(log_kernel(self._index, points, self.bandwidth))
        self._inverse = np.linalg.inv(gram + _RIDGE * np.eye(len(gram)))
        self.weights: Floats = self._inverse @ targets

    def held_out(self, rows: Floats, groups: Ints) -> Floats:
        """Give each row's outputs, without the point of its own group."""
        places = np.array([self._places.get(group, -1) for group in groups.tolist()])
        outputs = np.empty((len(rows), self.weights.shape[1]))
        for block, squared in self._index.squared_distances(rows):
            kernel, seen = np.exp(-squared / self.bandwidth), places[block] >= 0
            outputs[block], own = kernel @ self.weights, places[block][seen]
            pulls = (kernel[seen] * self._inverse[own]).sum(axis=1) / self._inverse[own, own]
            outputs[block][seen] -= pulls[:, None] * self.weights[own]
        return outputs
