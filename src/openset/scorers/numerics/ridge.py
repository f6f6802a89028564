"""Kernel ridge regression that can answer for a training point as if it had not seen that point.

With K the Gaussian kernel among the points, k(x) the kernel between x and them, Y the targets and r
the ridge, the regression is

    f(x) = k(x)' A,   where A = G Y and G = (K + r I)^-1

Leaving out point i takes no second fit, since the result is f(x) - k(x)' G[:, i] A[i] / G[i, i].
"""

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.samples.splits import usual_class_size
from openset.scorers.numerics.kernel import bandwidth_of, log_kernel
from openset.scorers.numerics.neighbours import Neighbours

# The most points that a regression should be given, since it inverts a matrix of that size.
MOST_POINTS = 1500
# The bandwidth for telling unknown samples from known ones, in mean squared distances.
CONTRAST_WIDTH = 0.5


def trust_in_contrast(labels: Ints, half_trusted: int) -> float:
    """Decide how much weight to give a regression that tells other samples from known ones.

    A few samples cannot show where their class does not reach, so small classes earn little weight.

    Parameters
    ----------
    labels : ndarray of shape (n_samples,)
        The number of each known sample's class.
    half_trusted : int
        The size of the median class at which the weight is a half.

    Returns
    -------
    float
        The weight, which rises from 0 to 1 with the size of the median class.
    """
    return 1 / (1 + (half_trusted / usual_class_size(labels)) ** 2)


class KernelRidge:
    """A kernel ridge regression on fixed points, which can then be solved for any targets.

    Parameters
    ----------
    points : ndarray of shape (n_points, n_features)
        The training inputs, with at most one of each group.
    groups : ndarray of shape (n_grouped,)
        The number of each point's group, by which ``held_out`` finds the point to leave out. If
        there are fewer numbers than points, the last points are in no group.
    ridge : float, default=0.5
        What is added to the kernel's diagonal. More of it gives a smoother fit.
    width : float, default=1
        The bandwidth, as a multiple of the mean squared distance between the points.

    Attributes
    ----------
    bandwidth : ndarray of shape ()
        The h of the kernel exp(-distance^2 / h).
    """

    def __init__(self, points: Floats, groups: Ints, ridge: float = 0.5, width: float = 1) -> None:
        self._points = points
        self._index = Neighbours(points)
        self._point_of_group = {group: point for point, group in enumerate(groups.tolist())}
        # The mean squared distance between two points is twice their total variance.
        self.bandwidth = 2 * width * bandwidth_of(points)
        gram = np.exp(log_kernel(self._index, points, self.bandwidth))
        self._inverse = np.linalg.inv(gram + ridge * np.eye(len(gram)))

    def weights(self, targets: Floats) -> Floats:
        """Solve for the weight of each point, which is A in the module's formula.

        Parameters
        ----------
        targets : ndarray of shape (n_points, n_outputs)
            The values to fit at the points.

        Returns
        -------
        ndarray of shape (n_points, n_outputs)
            The weights. The kernel between a row and the points, times these, is that row's output.
        """
        return self._inverse @ targets

    def leave_one_out(self, targets: Floats) -> Floats:
        """Predict each point's targets from all the other points.

        Parameters
        ----------
        targets : ndarray of shape (n_points, n_outputs)
            The values to fit at the points.

        Returns
        -------
        ndarray of shape (n_points, n_outputs)
            The output at each point, of a regression that was fitted without that point.
        """
        outputs: Floats = targets - self.weights(targets) / self._inverse.diagonal()[:, None]
        return outputs

    def held_out(
        self, targets: Floats, rows: Floats, groups: Ints, radius: float = 0, *, rough: bool = False
    ) -> Floats:
        """Predict for any rows, each without the point that is a near-copy of it.

        Parameters
        ----------
        targets : ndarray of shape (n_points, n_outputs)
            The values to fit at the points.
        rows : ndarray of shape (n_rows, n_features)
            The inputs to predict for.
        groups : ndarray of shape (n_rows,)
            The number of each row's group. If that group has a point, the point is left out.
        radius : float, default=0
            For a row whose group has no point, the nearest point is left out if it lies within this
            distance. With 0, none is.
        rough : bool, default=False
            Whether to work in single precision, for twice the speed.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
            The regression's outputs.
        """
        index = Neighbours(self._points, np.float32) if rough else self._index
        # The point that is left out for each row, or -1 for none.
        own_points = np.array([self._point_of_group.get(group, -1) for group in groups.tolist()])
        weights = self.weights(targets)
        outputs = np.empty((len(rows), targets.shape[1]))
        for block, squared in index.squared_distances(rows):
            left_out = own_points[block]
            if radius:
                near = (left_out < 0) & (squared.min(axis=1) <= radius**2)
                left_out[near] = squared[near].argmin(axis=1)
            # The kernel overwrites the distances, to save memory.
            exponents = np.divide(squared, -float(self.bandwidth), out=squared)
            kernel = np.exp(exponents, out=exponents)
            outputs[block] = kernel @ weights.astype(kernel.dtype)

            # Take away each left-out point's part in the output, by the module's last formula.
            has_point = left_out >= 0
            points = left_out[has_point]
            influences = (kernel[has_point] * self._inverse[points]).sum(axis=1)
            influences = influences / self._inverse[points, points]
            outputs[block][has_point] -= influences[:, None] * weights[points]
        return outputs
