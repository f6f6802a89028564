"""Leaving a point out in closed form, against fitting scikit-learn's regression without it."""

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge as Reference

from openset.scorers.numerics.ridge import KernelRidge

rng = np.random.default_rng(0)
POINTS, TARGETS, ROWS = rng.normal(size=(25, 4)), rng.normal(size=(25, 2)), rng.normal(size=(3, 4))
RIDGE = KernelRidge(POINTS, np.arange(25), ridge=0.3, width=0.5)


def without(point, row):
    kept, gamma = np.arange(25) != point, 1 / POINTS.var(axis=0).sum()
    reference = Reference(0.3, kernel="rbf", gamma=gamma).fit(POINTS[kept], TARGETS[kept])
    return reference.predict([row])[0]


def test_each_point_is_answered_without_itself():
    expected = [without(place, point) for place, point in enumerate(POINTS)]
    np.testing.assert_allclose(RIDGE.leave_one_out(TARGETS), expected, atol=1e-9)


@pytest.mark.parametrize(("rough", "error"), [(False, 1e-9), (True, 1e-4)])
def test_a_row_is_answered_without_its_groups_point(rough, error):
    groups = np.array([4, 99, 0])
    found = RIDGE.held_out(TARGETS, ROWS, groups, rough=rough)
    np.testing.assert_allclose(found, [*map(without, groups, ROWS)], atol=error)


def test_a_row_within_the_radius_of_a_point_counts_as_that_point():
    rows = POINTS[[7, 7]] + [[0.01], [0.2]]
    found = RIDGE.held_out(TARGETS, rows, np.array([98, 99]), radius=0.1)
    np.testing.assert_allclose(found, [without(7, rows[0]), without(None, rows[1])], atol=1e-9)
