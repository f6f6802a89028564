"""Forgetting single files, and renaming or merging classes."""

import shutil
from pathlib import Path

import pytest

from openset import load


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
