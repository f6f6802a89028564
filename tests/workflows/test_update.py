"""add and remove."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from programs import KILLED_STATUS, OPENSET

from openset import OpenSetClassifier, OpensetError, load
from openset.model.file.reading import load_model
from openset.model.file.writing import save_model
from openset.workflows.update import remove_files


@pytest.fixture
def fitted(openset, photos, tiny, tmp_path):
    def fit(classes, *flags):
        path = tmp_path / f"{classes}.openset"
        result = openset("fit", photos / "train", "-o", path, "--classes", classes, *tiny, *flags)
        assert result.status == 0
        return path

    return fit


@pytest.mark.parametrize("flags", [[], ["--scorer", "knn", "--set", "neighbours=3", "--seed", 4]])
def test_adding_and_removing_give_the_file_of_a_fresh_fit(openset, fitted, photos, flags):
    model, fresh = fitted("red", *flags), fitted("red,green", *flags)
    assert openset("add", model, photos / "train/green").status == 0
    assert model.read_bytes() == fresh.read_bytes()
    assert openset("remove", model, "--label", "red").status == 0
    assert model.read_bytes() == fitted("green", *flags).read_bytes()
    assert not list(model.parent.glob(".*"))


def test_the_training_files_are_not_needed_and_the_scorer_is_chosen_again(
    openset, photos, tiny, tmp_path
):
    (few := tmp_path / "red").mkdir()
    for file in sorted(photos.glob("train/red/*"))[:4]:
        shutil.copy(file, few)
    openset("fit", few, "-o", model := tmp_path / "m", *tiny)
    shutil.rmtree(few)
    assert load_model(model).config.chosen_scorer == "cosine"
    files = sorted(photos.glob("test/stripes/*"))
    assert "zebra (10)" in openset("add", model, *files, "--label", "zebra").out
    assert load_model(model).config.chosen_scorer == "support"
    assert openset("predict", model, files[0]).rows[0]["closest_class"] == "zebra"


def test_a_file_added_again_is_a_copy_even_from_another_processor(openset, fitted, photos):
    model = load_model(path := fitted("red,green"))
    model.examples.embeddings[:] *= 1.001
    save_model(model, path)
    assert "Left out 20 copies" in openset("add", path, photos / "train/red").out
    assert "Also in training" in openset("evaluate", path, photos / "train").out


def test_clusters_become_classes(openset, photos, tiny, tmp_path):
    openset("fit", photos / "train", "-o", model := tmp_path / "m", "--clusters", 3, *tiny)
    assert openset("add", model, photos / "test/stripes").status == 0
    assert load_model(model).origins[-1] == {"stripes": 10}
    assert "40 known images and 0 unknown" in openset("evaluate", model, photos / "test").out


def test_a_numbered_class_of_ready_features_is_removed(openset, tmp_path):
    features, labels = np.random.default_rng(0).normal(size=(90, 4)), np.arange(90) % 3
    OpenSetClassifier().fit(features, labels).save(model := tmp_path / "m")
    assert openset("remove", model, "--label", 1).status == 0
    fresh = OpenSetClassifier().fit(features[labels != 1], labels[labels != 1])
    assert [v.novelty for v in load(model).inspect(features)] == [
        v.novelty for v in fresh.inspect(features)
    ]


def test_refusals_change_nothing(openset, fitted, photos, tmp_path):
    before = (model := fitted("red")).read_bytes()
    (tmp_path / "bad.png").write_text("no picture")
    openset("remove", model, "--label", "pink").refused("no class 'pink'", "red")
    openset("remove", model, "--label", "red").refused("only class")
    openset("remove", model, "--file", "").refused("after --file is empty")
    with pytest.raises(OpensetError, match="a path is empty"):
        remove_files(load_model(model), [""])
    openset("add", model, photos / "test/blue", "--label", "Unknown").refused("named 'Unknown'")
    openset("add", model, photos / "test/blue", photos / "test/red").refused("--label")
    openset("add", model, tmp_path / "bad.png", "--label", "x").refused("bad.png")
    openset("add", model, tmp_path / "absent", "--label", "x").refused("does not exist")
    assert model.read_bytes() == before


def test_changes_at_once_and_a_kill_lose_nothing(fitted, photos):
    before = (model := fitted("red")).read_bytes()
    killed = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9); import openset.__main__"
    command = [sys.executable, "-c", killed, "add", model, photos / "test/blue"]
    assert subprocess.run(command).returncode == KILLED_STATUS
    assert model.read_bytes() == before
    names = ["blue", "green", "stripes"]
    runs = [subprocess.Popen([*OPENSET, "add", model, photos / "test" / name]) for name in names]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert load(model).classes_.tolist() == sorted([*names, "red"])


def test_files_of_a_known_group_join_it(openset, photos, tiny, tmp_path):
    def listing(name, paths):
        rows = (f"{path},red,burst {int(path.stem) % 5}\n" for path in paths)
        (tmp_path / name).write_text("path,label,group\n" + "".join(rows))
        return tmp_path / name

    paths = sorted(photos.glob("train/red/*"))
    openset("fit", listing("first.csv", paths[:10]), "-o", model := tmp_path / "m", *tiny)
    assert openset("add", model, listing("rest.csv", paths[10:])).status == 0
    assert np.bincount(load_model(model).calibration.groups).tolist() == [4] * 5
    openset("fit", listing("all.csv", paths), "-o", fresh := tmp_path / "fresh", *tiny)
    assert model.read_bytes() == fresh.read_bytes()
