"""Examples of the unknown sharpen the boundary, and are no class."""

import shutil

import numpy as np
import pytest
from made_up import rows_of

from openset import OpenSetClassifier, load

pytestmark = pytest.mark.filterwarnings("ignore::openset.OpensetWarning")


def test_ten_examples_catch_more_at_the_same_rate():
    rates = []
    for rng in map(np.random.default_rng, range(12)):
        train, labels = rows_of(rng, [80, 80, 10], apart=3.5)
        known, new = labels < 2, rows_of(rng, [200] * 3, apart=3.5)[0]
        models = (
            OpenSetClassifier(scorer="knn").fit(train[known], labels[known], unknown=examples)
            for examples in (None, train[~known])
        )
        rates.append([(each.predict(new) == -1).reshape(3, -1).mean(axis=1) for each in models])
    plain, taught = np.mean(rates, axis=0)
    assert taught[:2].mean() < 0.062
    assert taught[2] > plain[2] + 0.2


def test_an_example_amid_the_known_is_unknown_until_it_is_removed(tmp_path):
    rows, labels = rows_of(np.random.default_rng(0), [50, 50])
    model, middle = OpenSetClassifier().fit(rows, labels), rows[:50].mean(axis=0, keepdims=True)
    before = model.inspect(middle)
    model.add(middle, unknown=True).save(tmp_path / "model")
    assert (before[0].label, load(tmp_path / "model").predict(middle)) == (0, [-1])
    assert list(model.classes_) == [0, 1]
    assert model.remove(-1).inspect(middle) == before


@pytest.mark.parametrize("way", ["fit", "add"])
@pytest.mark.parametrize("flags", ["", "--method patch", "--method doc --steps 2", "--clusters 3"])
def test_every_method_takes_them(flags, way, openset, photos, tiny, tmp_path):
    """The examples are red pictures, which the model would otherwise take for known."""
    model, bad = tmp_path / "model", tmp_path / "bad"
    bad.mkdir()
    for number in range(3):
        shutil.copy(photos / f"test/red/0{number}.png", bad)
    given = ["--unknown", bad] * (way == "fit")
    outcome = openset("fit", photos / "train", "-o", model, *tiny, *flags.split(), *given)
    if way == "add":
        outcome = openset("add", model, bad, "--unknown")
    assert "3 examples of what to call unknown" in outcome.out, outcome
    assert {row["label"] for row in openset("predict", model, bad).rows} == {"unknown"}
    assert len(load(model).classes_) == 3


@pytest.mark.parametrize("seed", range(3))
def test_an_example_beside_a_known_sample_is_unknown_and_distant_ones_stay_so(seed):
    rng = np.random.default_rng(seed)
    rows, labels = rows_of(rng, [25], apart=12)
    twin = rows[:1] + 0.05 * rng.normal(size=16)
    model = OpenSetClassifier().fit(rows, labels, unknown=twin)
    assert model.predict(twin) == [-1]
    assert (model.predict(rows_of(rng, [0, 50], apart=12)[0]) == -1).all()


def test_an_example_amid_the_known_does_not_let_other_unknowns_pass():
    for rng in map(np.random.default_rng, range(5)):
        rows, labels = rows_of(rng, [81], width=4, apart=3)
        others = rows_of(rng, [0, 400], width=4, apart=3)[0]
        plain, taught = (
            OpenSetClassifier(scorer="knn").fit(rows[1:], labels[1:], unknown=examples)
            for examples in (None, rows[:1])
        )
        assert np.mean(taught.predict(others) == -1) > 0.9 * np.mean(plain.predict(others) == -1)
