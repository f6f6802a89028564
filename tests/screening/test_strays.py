"""Strays are set aside from the scorer and the threshold, and rare varieties are not."""

import shutil

import numpy as np
import pytest
from made_up import rows_of

from openset import OneClassDetector, OpenSetClassifier

pytestmark = pytest.mark.filterwarnings("ignore::openset.OpensetWarning")


def aside(estimator):
    return {int(each.path[1:]) for each in estimator._model.suspects if each.set_aside}


def test_two_strays_do_not_teach_their_kinds():
    rng = np.random.default_rng(0)
    train, (new, kinds) = rows_of(rng, [40, 1, 1], apart=10)[0], rows_of(rng, [200] * 3, apart=10)
    detector, trusting = (OneClassDetector(keep_suspects=keep).fit(train) for keep in (False, True))
    assert (aside(detector), aside(trusting)) == ({40, 41}, set())
    assert np.mean(detector.predict(new[kinds > 0]) == -1) > 0.98
    assert np.mean(trusting.predict(new[kinds > 0]) == -1) < 0.7


def test_files_of_other_kinds_among_several_classes_cost_little():
    caught = []
    for rng in map(np.random.default_rng, range(4)):
        rows, labels = rows_of(rng, [60, 60, 60, 5, 4])
        given = np.where(labels < 3, labels, rng.integers(0, 3, len(labels)))
        new = rows_of(rng, [0, 0, 0, 100, 100])[0]
        models = [OpenSetClassifier().fit(rows[some], given[some]) for some in (labels < 3, ...)]
        caught.append([np.mean(model.predict(new) == -1) for model in models])
    clean, messy = np.mean(caught, axis=0)
    assert messy > 0.85 * clean > 0.7


def test_a_rare_variety_stays():
    rng = np.random.default_rng(0)
    detector = OneClassDetector().fit(rows_of(rng, [90, 8], apart=10)[0])
    assert not aside(detector) & set(range(90, 98))


@pytest.mark.parametrize("tails", ["normal", "laplace", "lognormal"])
def test_clean_rows_keep_the_rate(tails):
    rates = []
    for rng in map(np.random.default_rng, range(20)):
        train, new = (getattr(rng, tails)(size=(count, 8)) for count in (120, 500))
        rates.append(np.mean(OneClassDetector().fit(train).predict(new) == -1))
    assert 0.03 < np.mean(rates) < 0.07


@pytest.mark.parametrize("method", ["auto", "patch"])
def test_fit_lists_a_stray_and_its_effect_on_the_rate(method, openset, photos, tiny, tmp_path):
    folder, model = shutil.copytree(photos / "train/red", tmp_path / "red"), tmp_path / "model"
    shutil.copy(photos / "test/stripes/00.png", folder / "odd.png")
    fit = "fit", folder, "-o", model, *tiny, "--method", method
    said = openset(*fit).out
    assert "odd.png: unlike the other samples (set aside)" in said
    assert f"up to {said.count('(set aside)') / 21:.1%} more false alarms" in said
    rows = openset("predict", model, photos / "test/stripes").rows
    assert {row["label"] for row in rows} == {"unknown"}
    assert "set aside" not in openset(*fit, "--keep-suspects").out.lower()
