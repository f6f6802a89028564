"""Only what is unrelated to its class leaves calibration. The rest is listed, to be confirmed."""

import shutil

import numpy as np
import pytest
from made_up import rows_of

from openset import OneClassDetector, OpenSetClassifier, load

pytestmark = pytest.mark.filterwarnings("ignore::openset.OpensetWarning")

AT_UNIT_LENGTH = {"normalize": True}


def kinds(rng, sizes, apart=12):
    """Rows with a cosine of about 0.7 within a kind, and about 0 between kinds."""
    return rows_of(rng, sizes, width=64, apart=apart)


def aside(estimator):
    return {int(each["path"][1:]) for each in estimator.suspects_ if each["set_aside"]}


def test_unrelated_samples_do_not_teach_their_kinds():
    rng = np.random.default_rng(0)
    train = kinds(rng, [40, 1, 1])[0]
    new = kinds(rng, [0, 200, 200])[0]
    detector = OneClassDetector(settings=AT_UNIT_LENGTH).fit(train)
    trusting = OneClassDetector(settings=AT_UNIT_LENGTH, keep_suspects=True).fit(train)
    assert (aside(detector), aside(trusting)) == ({40, 41}, set())
    assert detector._model.calibration.removal_risk == 0.005
    assert np.mean(detector.predict(new) == -1) > 0.98
    assert np.mean(trusting.predict(new) == -1) < 0.7


@pytest.mark.parametrize("sizes", [[60] * 3, [5] * 36])
def test_they_are_found_among_several_classes_too(sizes):
    rows, labels = kinds(np.random.default_rng(0), [*sizes, *[1] * 9], apart=20)
    model = OpenSetClassifier(settings=AT_UNIT_LENGTH).fit(rows, labels % len(sizes))
    assert aside(model) == {*range(180, 189)}


@pytest.mark.parametrize(
    ("sizes", "parameters"),
    [
        ([90, 3], {}),  # a rare variety
        ([40, *[1] * 10], {}),  # a class that is truly varied
        ([8, 1], {}),  # too few to judge
        ([200, 1], {"false_alarm": 0.01}),  # too little of the rate to spare
        ([90, 1], {"settings": {}}),  # measurements, whose angles mean nothing
    ],
)
def test_nothing_is_set_aside_on_weaker_evidence(sizes, parameters):
    rows = kinds(np.random.default_rng(0), sizes)[0]
    assert not aside(OneClassDetector(**{"settings": AT_UNIT_LENGTH, **parameters}).fit(rows))


def test_an_odd_but_related_sample_is_listed_until_the_user_decides():
    rng = np.random.default_rng(0)
    rows = kinds(rng, [24])[0]
    rows[5, 1] += 12
    like_it = kinds(rng, [100])[0] + 12 * np.eye(64)[1]
    detector = OneClassDetector(settings=AT_UNIT_LENGTH).fit(rows)
    assert (detector.suspects_[0]["path"], detector.suspects_[0]["set_aside"]) == ("#5", False)
    assert np.mean(detector.predict(like_it) == -1) < 0.5
    assert np.mean(detector.remove(suspects=True).predict(like_it) == -1) == 1
    kept = OneClassDetector(settings=AT_UNIT_LENGTH).fit(rows).add(rows[[5]])
    assert "#5" not in [each["path"] for each in kept.suspects_]
    assert len(kept._model.calibration.scores) == 24


def test_a_stray_that_is_added_again_stays_and_calibrates():
    rows = kinds(np.random.default_rng(0), [40, 1])[0]
    detector = OneClassDetector(settings=AT_UNIT_LENGTH).fit(rows).add(rows[-1:])
    assert (aside(detector), len(detector._model.calibration.scores)) == (set(), 41)


@pytest.mark.parametrize("method", ["auto", "patch"])
def test_one_command_confirms_what_fit_lists(method, openset, photos, tiny, tmp_path):
    folder = shutil.copytree(photos / "train/red", tmp_path / "red")
    shutil.copy(photos / "test/stripes/00.png", folder / "odd.png")
    said = openset("fit", folder, "-o", model := tmp_path / "m", *tiny, "--method", method).out
    assert "odd.png: unlike the other samples" in said
    assert f"openset remove {model} --suspects" in said
    outcome = openset("remove", model, "--suspects")
    assert "odd.png" in outcome.out.splitlines()[0]
    assert not any("odd.png" in name for name in load(model)._model.samples.ids)
    rows = openset("predict", model, photos / "test/stripes").rows
    assert {row["label"] for row in rows} == {"unknown"}
    openset("remove", model, "--suspects", "--label", "red").refused("either")
