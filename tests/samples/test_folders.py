"""Finding classes, and the table of groups."""

import ntpath
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from made_up import native
from PIL import Image

from openset.base.errors import OpensetError, OpensetWarning
from openset.modalities.registry import FileSelector
from openset.samples import paths as path_steps
from openset.samples.folders import find_classes
from openset.samples.groups import read_groups
from openset.samples.inputs import find_inputs
from openset.samples.scanning import Scan
from openset.samples.tree import Tree


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def images(*names):
        for path in map(Path, names):
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (2, 2)).save(path, "PNG")

    return images


def test_subfolders_are_classes_at_any_depth_and_clutter_is_skipped(make):
    make("d/b/1.PNG", "d/a/trip/no_suffix", "d/a/._1.png", "d/.hidden/1.png", "d/__MACOSX/1.png")
    Path("d/a/notes.txt").write_text("Retake these.")
    found = find_classes("d", FileSelector())
    assert found.sources == native("d/a/trip/no_suffix", "d/b/1.PNG")
    assert found.label_names == ["a", "b"]
    assert len(found.left_out.skipped) == 4


def test_a_folder_of_files_is_one_class_named_after_it(make):
    make("good/1.png", "good/2.png")
    os.chdir("good")
    assert find_classes(".", FileSelector()).label_names == ["good", "good"]


def test_links_are_followed_but_not_in_circles(make):
    make("store/1.png", "d/a/2.png")
    Path("d/b").symlink_to("../store")
    Path("d/a/loop").symlink_to("..")
    assert find_classes("d", FileSelector()).sources == native("d/a/2.png", "d/b/1.png")


def test_loose_images_beside_classes_are_pointed_out(make):
    make("d/a/1.png", "d/cover.png")
    with pytest.warns(OpensetWarning, match="1 image in no class folder"):
        assert find_classes("d", FileSelector()).label_names == ["a"]
    make("d/more.png")
    with pytest.raises(OpensetError, match="classes are unclear"):
        find_classes("d", FileSelector())
    assert len(find_classes("d", FileSelector(), pooled=True).sources) == 3


def test_classes_are_chosen_however_accents_are_spelled(make):
    make("d/cafe\u0301/1.png", "d/tea/1.png")
    assert find_classes("d", FileSelector(), ["caf\u00e9"]).label_names == ["cafe\u0301"]
    with pytest.raises(OpensetError, match="nothing of class 'milk'"):
        find_classes("d", FileSelector(), ["milk"])


def test_inputs_are_sorted_and_each_counts_once(make):
    make("d/2.png", "d/1.png")
    found = find_inputs(["d/2.png", "d", "gone.png"], FileSelector())
    assert found.sources == native("d/1.png", "d/2.png", "gone.png")


@pytest.mark.parametrize(
    "text",
    [
        "path,group\na/1.png,x\na/2.png,x\n",
        "\ufeffGroup;Path\r\nx;a\\1.png\r\n\r\nx;a\\2.png\r\n;\r\n",
        "Bursts\n\npath\tnote\tgroup\nd/a/1.png\t\tx\n./d/a/2.png\t\tx\na/3.png\t\t\n",
        'path, group\n"a/1.png", "x"\na/2.png , x',
    ],
)
def test_a_table_of_groups_as_people_save_it(text, make):
    paths = ["d/a/1.png", "d/a/2.png", "d/a/3.png"]
    make(*paths)
    Path("groups.csv").write_bytes(text.encode())
    assert read_groups(Path("groups.csv"), "d", paths) == ["x", "x", None]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"shot,group\na/1.png,x\n", "no header with the column 'path'"),
        (b"path,burst\na/1.png,x\n", "add that column"),
        (b"path,group\na/1.png,x\na/1.png,y\n", "line 3: a/1.png is in both"),
        (b"path,group\nelsewhere.png,x\n", r"such as a[/\\]1.png"),
        (b"path,group\na/1,2.png,x\n", "line 2 has more cells"),
        ("path,group\n".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_a_table_of_groups_that_cannot_be_used(content, cause, make):
    make("d/a/1.png")
    Path("groups.csv").write_bytes(content)
    with pytest.raises(OpensetError, match=cause):
        read_groups(Path("groups.csv"), "d", ["d/a/1.png"])


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        (".\\photos", "photos"),
        ("photos\\", "photos"),
        ("C:/shop\\photos/", "photos"),
        ("E:\\", "E"),
        ("\\\\station\\photos", "photos"),
        ("\\\\station\\photos\\", "photos"),
    ],
)
def test_windows_paths_give_the_same_tree(folder, name, monkeypatch):
    monkeypatch.setattr(path_steps, "SEPARATORS", "\\/")
    monkeypatch.setattr(path_steps, "os", SimpleNamespace(path=ntpath))
    cat, dog, notes, hidden = (
        ntpath.join(folder, each) for each in ("cat\\1.png", "dog/2.png", "a.csv", ".git\\b.csv")
    )
    tree = Tree.of(folder, Scan([cat, dog], [notes, hidden], ["cat", "dog"]))
    assert (tree.name, tree.others) == (name, [notes])
    assert {each.name: each.files for each in tree.sample_folders()} == {"cat": [cat], "dog": [dog]}
