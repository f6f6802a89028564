"""False alarms within classes of uneven size and spread, by simulation."""

import numpy as np
import pytest
from made_up import rows_of

from openset import OpenSetClassifier, OpensetWarning

pytestmark = pytest.mark.filterwarnings("ignore::openset.OpensetWarning")


def rates_by_class(sizes, spreads, draws, **parameters):
    def drawn(rng, counts):
        rows, labels = rows_of(rng, counts, apart=0)
        return rows * np.array(spreads)[labels, None] + 20 * np.eye(len(counts), 16)[labels], labels

    rates = []
    for rng in map(np.random.default_rng, range(draws)):
        model = OpenSetClassifier(**parameters).fit(*drawn(rng, sizes))
        flagged = model.predict(drawn(rng, [200] * len(sizes))[0]) == -1
        rates.append(flagged.reshape(len(sizes), -1).mean(axis=1))
    return np.mean(rates, axis=0)


def test_small_classes_are_not_left_with_the_false_alarms():
    large, small, tiny = rates_by_class([300, 20, 5], [1, 1, 1], 12, scorer="knn")
    assert large < 0.06
    assert max(small, tiny) < 0.17


def test_per_class_holds_the_rate_in_a_loose_class():
    case = [200, 60, 60], [1, 1, 2], 15
    assert rates_by_class(*case, scorer="knn")[2] > 0.15
    assert rates_by_class(*case, scorer="knn", per_class=True).max() < 0.065


def test_per_class_names_the_classes_that_are_too_small():
    rows, labels = rows_of(np.random.default_rng(0), [60, 30, 5])
    with pytest.warns(OpensetWarning, match=r"not held within rare \(with under 19 samples"):
        OpenSetClassifier(per_class=True).fit(rows, np.array(["a", "b", "rare"])[labels])


@pytest.mark.parametrize("scorer", [None, "support", "knn", "mahalanobis"])
def test_a_class_of_one_row_takes_that_row(scorer):
    rows, labels = rows_of(np.random.default_rng(0), [50, 50, 1])
    assert OpenSetClassifier(scorer=scorer).fit(rows, labels).predict(rows[-1:]) == [2]


def test_classes_that_cannot_calibrate_are_named():
    rows, labels = rows_of(np.random.default_rng(0), [30, 30, *[1] * 5])
    with pytest.warns(OpensetWarning, match="does not cover 2, 3, 4, 5, 6"):
        OpenSetClassifier().fit(rows, labels)
