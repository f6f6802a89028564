"""Setting the threshold anew: on fresh known samples, or by the misses."""

import shutil

import numpy as np
import pytest
from made_up import fitted_on, rows_of, scene
from scipy.stats import binomtest

from openset import OneClassDetector, OpenSetClassifier, OpensetError, OpensetWarning, load
from openset.conformal.calibration import Calibration
from openset.conformal.misses import trade_off
from openset.executors.executor import LocalExecutor
from openset.samples.table import Samples
from openset.workflows.recalibrate import calibrate

pytestmark = pytest.mark.filterwarnings("ignore::openset.OpensetWarning")


def test_fresh_samples_bring_the_rate_back_after_a_shift(tmp_path):
    rates = []
    for rng in map(np.random.default_rng, range(20)):
        model = OpenSetClassifier(scorer="knn").fit(*rows_of(rng, [40, 40]))
        fresh, new = (rows_of(rng, [n, n])[0] + 0.8 for n in (50, 200))
        before = np.mean(model.predict(new) == -1)
        model.calibrate(fresh).save(tmp_path / "model")
        after = np.mean(load(tmp_path / "model").predict(new) == -1)
        refitted = model.add(rows_of(rng, [0, 0, 3])[0], label=2)
        rates.append([before, after, np.mean(refitted.predict(new) == -1)])
    before, after, corrected = np.mean(rates, axis=0)
    assert before > 0.2
    assert (after, corrected) == pytest.approx((0.05, 0.05), abs=0.015)


def test_the_miss_rate_holds_for_new_unknowns():
    missed = []
    for rng in map(np.random.default_rng, range(30)):
        model = OpenSetClassifier(scorer="knn").fit(*rows_of(rng, [40, 40], apart=4))
        model.calibrate(*rows_of(rng, [80, 80, 59], apart=4), miss_rate=0.1)
        missed.append(np.mean(model.predict(rows_of(rng, [0, 0, 300], apart=4)[0]) != -1))
        (chosen,) = (point for point in model.trade_off_ if point["chosen"])
        assert chosen["false_alarm"] == pytest.approx(model.false_alarm)
    assert 0.07 < np.mean(missed) < 0.115
    assert not hasattr(model.fit(*rows_of(rng, [40, 40])), "trade_off_")


def test_the_range_of_misses_is_the_exact_binomial_one():
    rng = np.random.default_rng(0)
    calibration = Calibration(rng.normal(size=199), np.zeros(199, int), np.arange(199))
    for point in trade_off(calibration, rng.normal(2.5, size=40), 0.05):
        expected = binomtest(round(40 * point.missed), 40).proportion_ci(0.9)
        assert point.missed_range == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("sizes", "miss_rate", "words"),
    [
        ([3, 3], None, "takes 19 different known"),
        ([30, 30], 0.1, "measured on unknowns"),
        ([30, 30, 5], 0.01, "takes 99 unknowns"),
        ([30, 30, 30], 0, "miss rate of 0"),
    ],
)
def test_too_little_to_go_by_changes_nothing(sizes, miss_rate, words):
    rng = np.random.default_rng(0)
    model = OpenSetClassifier().fit(*rows_of(rng, [40, 40]))
    rows, labels = rows_of(rng, sizes)
    before = model.inspect(rows)
    with pytest.raises(OpensetError, match=words):
        model.calibrate(rows, labels, miss_rate=miss_rate)
    assert model.inspect(rows) == before


def test_the_command_prints_the_trade_off_and_saves_the_choice(
    openset, model_file, photos, tmp_path
):
    model = shutil.copy(model_file, tmp_path)
    openset("calibrate", model, photos / "train").refused("fresh")
    said = openset("calibrate", model, photos / "test", "--miss-rate", 0.1).out
    assert "Took 30 images as known and 10 as unknown" in said
    assert [line.split()[0] for line in said.splitlines() if line.endswith("saved")] == ["3.2%"]
    assert load(model).false_alarm == pytest.approx(1 / 31)


def test_samples_from_the_training_groups_are_not_fresh():
    rows = rows_of(np.random.default_rng(0), [120])[0]
    table = Samples.of(rows, ["a"] * 120, (np.arange(120) % 10).tolist())
    with pytest.raises(OpensetError, match="or on their groups"):
        calibrate(fitted_on(table[np.arange(60)]), table[np.arange(60, 120)], LocalExecutor())


def test_cropped_training_pictures_are_not_fresh(resnet):
    rng = np.random.default_rng(0)
    trained, fresh = ([scene(rng) for _ in range(count)] for count in (40, 25))
    cropped = [picture.crop((1, 1, 95, 95)) for picture in trained]
    detector = OneClassDetector(backbone=resnet, size=32).fit(trained)
    with pytest.raises(OpensetError, match="near-copies of them"):
        detector.calibrate(cropped)
    with pytest.warns(OpensetWarning, match="left out 10 images"):
        detector.calibrate(fresh + cropped[:10])
    assert len(detector._model.calibration.scores) == 25


def test_jittered_training_rows_do_not_tighten_the_threshold():
    rates = []
    for rng in map(np.random.default_rng, range(20)):
        trained, fresh, new = (rows_of(rng, [count])[0] for count in (100, 39, 400))
        jittered = trained + 0.01 * rng.normal(size=trained.shape)
        detector = OneClassDetector().fit(trained).calibrate(np.concatenate([fresh, jittered]))
        assert len(detector._model.calibration.scores) == 39
        rates.append(np.mean(detector.predict(new) == -1))
    assert np.mean(rates) == pytest.approx(0.05, abs=0.025)


def test_an_unknown_that_looks_like_a_training_sample_counts_as_missed():
    rng = np.random.default_rng(0)
    trained, fresh = (rows_of(rng, [count])[0] for count in (100, 39))
    faint = trained[:30] + 0.01 * rng.normal(size=trained[:30].shape)
    given = Samples.of(np.concatenate([fresh, faint]), ["good"] * 39 + ["faulty"] * 30)
    result = calibrate(fitted_on(Samples.of(trained, ["good"] * 100)), given, LocalExecutor())
    assert (result.known, result.unknown) == (39, 30)


def test_small_classes_that_lie_far_apart_are_not_taken_for_near_copies():
    rng = np.random.default_rng(0)
    centres = np.repeat(100 * rng.normal(size=(40, 16)), 3, axis=0)
    trained, fresh = (centres + rng.normal(size=centres.shape) for _ in range(2))
    labels = np.repeat(np.arange(40), 3)
    model = OpenSetClassifier().fit(trained, labels).calibrate(fresh, labels)
    assert len(model._model.calibration.scores) == 120
