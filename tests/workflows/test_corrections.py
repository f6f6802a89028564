"""Forgetting single files, renaming or merging classes, and what a correction leaves alone."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from made_up import fitted_on, rows_of

from openset import OneClassDetector, OpenSetClassifier, OpensetWarning, load
from openset.executors.executor import LocalExecutor
from openset.samples.table import Role, Samples
from openset.workflows import update


@pytest.fixture
def model(model_file, tmp_path):
    return shutil.copy(model_file, tmp_path)


def test_a_file_is_forgotten_by_its_path_or_by_a_copy(model, openset, photos, tiny, tmp_path):
    train, test = shutil.copytree(photos / "train", tmp_path / "train"), photos / "test"
    copy = (train / "red/03.png").rename(tmp_path / "copy.png")
    (train / "blue/07.png").unlink()
    assert openset("remove", model, "--file", copy, photos / "train/blue/07.png").status == 0
    openset("fit", train, "-o", tmp_path / "anew", *tiny)
    found, expected = (load(each).inspect(test) for each in (model, tmp_path / "anew"))
    assert [each.novelty for each in found] == [each.novelty for each in expected]


def test_a_file_that_the_model_lacks_changes_nothing(model, model_file, openset, photos):
    files = photos / "train/red/00.png", photos / "test/red/00.png"
    openset("remove", model, "--file", *files).refused("no example", "test/red/00.png")
    with Path(model).open("rb") as file:
        assert file.read() == model_file.read_bytes()


def test_a_new_name_changes_nothing_else(model, openset, photos):
    before = openset("predict", model, photos / "test").rows
    assert openset("rename", model, "blue", "water").status == 0
    assert openset("predict", model, photos / "test").rows == [
        {column: "water" if cell == "blue" else cell for column, cell in row.items()}
        for row in before
    ]
    assert openset("add", model, photos / "test/blue", "--label", "water").status == 0
    assert load(model).predict(photos / "train/blue").tolist().count("water") >= 18


def test_the_name_of_another_class_merges_the_two(model, openset, photos):
    openset("rename", model, "blue", "green")
    assert list(load(model).classes_) == ["green", "red"]
    assert {each.closest_class for each in load(model).inspect(photos / "test/blue")} == {"green"}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [("pink", "a", "no class"), ("red", "unknown", "unknown"), ("red", " ", "empty")],
)
def test_bad_names_are_refused(old, new, words, model, openset):
    openset("rename", model, old, new).refused(words)


@pytest.mark.filterwarnings("ignore::openset.OpensetWarning")
@pytest.mark.parametrize("calibration", ["cross-fit", "held-out"])
@pytest.mark.parametrize("count", [1, 12])
def test_corrected_false_alarms_never_set_the_threshold(count, calibration):
    caught = []
    for rng in map(np.random.default_rng, range(6)):
        detector = OneClassDetector(scorer="knn", settings={"calibration": calibration})
        detector.fit(rows_of(rng, [60], apart=5)[0])
        unknown = rows_of(rng, [0, 300], apart=5)[0]
        before = np.mean(detector.predict(unknown) == -1)
        calibrating = len(detector._model.calibration.scores)
        odd = rows_of(rng, [count], apart=5)[0] + 3 * rng.normal(size=(count, 16))
        detector.add(odd)
        assert len(detector._model.calibration.scores) == calibrating
        caught.append([before, np.mean(detector.predict(unknown) == -1)])
    assert all(after >= 0.9 * before > 0.5 for before, after in caught)


@pytest.mark.filterwarnings("ignore::openset.OpensetWarning")
def test_a_fair_draw_of_more_samples_calibrates():
    rng = np.random.default_rng(0)
    model = OpenSetClassifier(0.2).fit(*rows_of(rng, [6] * 4))
    model.add(*rows_of(rng, [12, 0, 0, 0, 5]))
    assert np.bincount(model._model.calibration.labels).tolist() == [18, 6, 6, 6, 5]


@pytest.mark.filterwarnings("ignore::openset.OpensetWarning")
@pytest.mark.parametrize("flags", [[], ["--method", "patch"]])
def test_a_class_of_one_picture_may_follow_an_example(flags, openset, photos, tiny, tmp_path):
    openset("fit", photos / "train/red", "-o", model := tmp_path / "m", *tiny, *flags)
    assert openset("add", model, photos / "test/stripes/00.png", "--unknown").status == 0
    assert openset("add", model, photos / "test/blue/00.png", "--label", "blue").status == 0
    assert load(model).predict([photos / "test/blue/00.png"]).tolist() == ["blue"]


@pytest.mark.filterwarnings("ignore::openset.OpensetWarning")
def test_corrections_calibrate_once_nothing_else_is_left():
    rng = np.random.default_rng(0)
    model = OpenSetClassifier().fit(*rows_of(rng, [30])).add(rows_of(rng, [0, 4])[0], label=1)
    assert len(model.remove(0)._model.calibration.scores) == 4


def test_a_large_move_of_the_threshold_is_told():
    rng = np.random.default_rng(0)
    detector = OneClassDetector(scorer="knn").fit(rows_of(rng, [100])[0])
    detector.add(rows_of(rng, [20])[0])  # a warning would fail the test
    with pytest.warns(OpensetWarning, match="rose much.*more unknowns may pass"):
        detector.calibrate(2 * rows_of(rng, [100], apart=3)[0])
    with pytest.warns(OpensetWarning, match="fell much"):
        detector.calibrate(rows_of(rng, [100])[0])


@pytest.mark.filterwarnings("ignore::openset.OpensetWarning")
def test_a_correction_in_the_calibrating_group_leaves_another_to_calibrate():
    rows = rows_of(np.random.default_rng(0), [101])[0]
    table = Samples.of(rows, ["a"] * 101, [*np.arange(100) % 5, None])
    model = fitted_on(table[np.arange(100)], settings={"calibration": "held-out"})
    key = model.samples.rows_with_roles(Role.CALIBRATION).group_keys[:1]
    corrected = update.add(model, table[np.array([100])].with_group_keys(key), LocalExecutor())
    calibrating = corrected.samples.rows_with_roles(Role.CALIBRATION)
    assert len(calibrating) >= 20
    assert key not in calibrating.group_keys


@pytest.mark.filterwarnings("ignore::openset.OpensetWarning")
def test_the_strangest_samples_are_corrections_even_at_a_rate_of_0():
    rng = np.random.default_rng(0)
    detector = OneClassDetector(0).fit(rows_of(rng, [100])[0])
    seen = rows_of(rng, [1000])[0]
    detector.add(seen[np.argsort(detector.score_samples(seen))[:12]])
    assert len(detector._model.calibration.scores) == 100
