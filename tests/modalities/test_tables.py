"""Feature tables as they come: repeated rows, columns in other units, and wild cells."""

import numpy as np
import pytest
from made_up import rows_of

from openset import OneClassDetector, OpenSetClassifier, load

pytestmark = pytest.mark.filterwarnings("ignore::openset.OpensetWarning")


def test_a_row_that_keeps_coming_counts_each_time():
    rates = []
    for rng in map(np.random.default_rng, range(10)):
        rows = rows_of(rng, [800])[0]
        rows[rng.random(800) < 0.3] = 2
        rates.append(np.mean(OneClassDetector().fit(rows[:300]).predict(rows[300:]) == -1))
    assert np.mean(rates) < 0.065


def test_a_table_given_twice_is_the_same_table():
    rows = rows_of(np.random.default_rng(0), [60])[0]
    once, twice = (OneClassDetector().fit(np.tile(rows, (n, 1))) for n in (1, 2))
    np.testing.assert_allclose(once.score_samples(rows + 1), twice.score_samples(rows + 1))


@pytest.mark.parametrize("classes", [1, 3])
@pytest.mark.parametrize("fault", ["column", "cell"])
def test_one_column_or_cell_does_not_hide_the_unknowns(fault, classes, tmp_path):
    rng, units = np.random.default_rng(0), np.ones(16)
    rows, labels = rows_of(rng, [200] * classes)
    new, kinds = rows_of(rng, [200] * (classes + 1))
    if fault == "column":
        units[-1] = 1000
    else:
        rows[5, -1] = 999_999
    OpenSetClassifier().fit(rows * units, labels).save(tmp_path / "model")
    flagged = load(tmp_path / "model").predict(new * units) == -1
    assert flagged[kinds == classes].mean() > 0.9
    assert flagged[kinds < classes].mean() < 0.09


def test_embeddings_are_left_as_they_are():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 64)) * rng.uniform(0.5, 3, 64)
    auto, plain = (OneClassDetector(settings={"rescale": v}).fit(rows) for v in ("auto", False))
    np.testing.assert_array_equal(auto.score_samples(rows + 1), plain.score_samples(rows + 1))
