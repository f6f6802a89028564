"""Kernel ridge regression that can answer for a training row as if it had not seen that row.

f(x) = k(x)' A, with A = G Y and G = (K + r I)^-1. Without row i it is f(x) - k(x)' G[:, i] A[i] /
G[i, i]. The kernel is Gaussian.
"""

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.samples.splits import usual_class_size
from openset.scorers.numerics.kernel import bandwidth_of, log_kernel
from openset.scorers.numerics.neighbours import Neighbours

MOST_POINTS = 1500
# The bandwidth for telling unknown samples from known ones, in mean squared distances.
CONTRAST_WIDTH = 0.5


def trust_in_contrast(labels: Ints, half_trusted: int) -> float:
    """Weigh a contrast between known samples and others, from 0 to 1, by the usual class's size.

    A few samples cannot show where their class does not reach. The weight is a half where the
    median class has ``half_trusted`` of them.
    """
    return 1 / (1 + (half_trusted / usual_class_size(labels)) ** 2)


class KernelRidge:
    def __init__(self, points: Floats, groups: Ints, ridge: float = 0.5, width: float = 1) -> None:
        """Rest on one point a group. The bandwidth is ``width`` mean squared distances."""
        self._points, self._index = points, Neighbours(points)
        self._places = {group: place for place, group in enumerate(groups.tolist())}
        self.bandwidth = 2 * width * bandwidth_of(points)
        gram = np.exp(log_kernel(self._index, points, self.bandwidth))
        self._inverse = np.linalg.inv(gram + ridge * np.eye(len(gram)))

    def weights(self, targets: Floats) -> Floats:
        """Give A, for a column of ``targets`` for each output."""
        return self._inverse @ targets

    def at_points(self, targets: Floats) -> Floats:
        """Give the outputs at each point, without that point."""
        outputs: Floats = targets - self.weights(targets) / self._inverse.diagonal()[:, None]
        return outputs

    def held_out(
        self, targets: Floats, rows: Floats, groups: Ints, radius: float = 0, *, rough: bool = False
    ) -> Floats:
        """Give each row's outputs without its group's point, or else one within ``radius`` of it.

        ``rough`` takes single precision, for twice the speed.
        """
        index = Neighbours(self._points, np.float32) if rough else self._index
        places = np.array([self._places.get(group, -1) for group in groups.tolist()])
        weights, outputs = self.weights(targets), np.empty((len(rows), targets.shape[1]))
        for block, kernel in index.squared_distances(rows):
            own = places[block]
            if radius:
                near = (own < 0) & (kernel.min(axis=1) <= radius**2)
                own[near] = kernel[near].argmin(axis=1)
            np.exp(np.divide(kernel, -float(self.bandwidth), out=kernel), out=kernel)
            outputs[block], seen = kernel @ weights.astype(kernel.dtype), own >= 0
            own = own[seen]
            pulls = (kernel[seen] * self._inverse[own]).sum(axis=1) / self._inverse[own, own]
            outputs[block][seen] -= pulls[:, None] * weights[own]
        return outputs
