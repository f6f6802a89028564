import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up import picture, rows_of, scene, write_classes
from PIL import Image

from openset import OpensetError, OpensetWarning, audit
from openset.modalities.registry import FileSelector
from openset.workflows.audit.parts import find_parts


def named(rows, issue):
    return {row["path"]: row["related"] for row in rows if row["issue"] == issue}


@pytest.mark.parametrize("seed", range(3))
def test_planted_faults_among_features_are_named_and_little_else(seed):
    rng = np.random.default_rng(seed)
    rows, labels = rows_of(rng, [60, 60, 60])
    rows[:2] += 14 * np.eye(16)[[8, 9]]
    rows[10], rows[11], labels[20:22] = rows[12], rows[13] + 0.01, 2
    found = audit(rows, labels)
    assert {"#0", "#1"} <= named(found, "outlier").keys()
    assert named(found, "label") == {"#20": "0", "#21": "0"}
    assert named(found, "duplicate") == {"#12": "#10", "#13": "#11"}
    assert len(found) <= 8
    assert all(0.5 <= row["score"] <= 1 for row in found)
    assert {row["issue"] for row in audit(rows)} == {"outlier", "duplicate"}


def test_a_few_samples_are_only_checked_for_copies():
    with pytest.warns(OpensetWarning, match="only among 12"):
        assert named(audit(np.eye(3)[[0, 1, 2, 0]]), "duplicate") == {"#3": "#0"}


def test_a_folders_copies_and_broken_files_are_named_and_shown(openset, tiny, page, tmp_path):
    rng, data = np.random.default_rng(0), tmp_path / "data"
    data.mkdir()
    for number in range(30):
        (last := scene(rng)).save(data / f"{number}.png")
    last.resize((70, 70)).save(data / "<b>small.jpg", quality=90)
    shutil.copy(data / "0.png", data / "0 copy.png")
    (data / "broken.png").write_text("<html>")
    for _ in range(2):
        flags = ["-o", tmp_path / "a.jsonl", "--report", tmp_path / "a.html", *tiny]
        assert (
            "2 duplicates, 0 poor pictures, 1 unreadable file. Not checked: doubtful labels"
            in openset("audit", data, *flags).err
        )
    rows = openset("audit", data, *tiny).rows
    pairs = {"<b>small.jpg": "29.png", "0 copy.png": "0.png"}
    assert named(rows, "duplicate") == {str(data / k): str(data / v) for k, v in pairs.items()}
    page.goto((tmp_path / "a.html").as_uri())
    assert "<b>small.jpg" in page.inner_text("#duplicate")
    assert "HTML page" in page.inner_text("#unreadable")
    page.click("#duplicate .enlarge")
    assert page.locator("#review img").count() == 2
    assert "0 copy.png" not in (learned := openset("fit", data, "-o", tmp_path / "m", *tiny).out)
    assert f"1 copy of other images: {data / '0.png'}" in learned


def test_the_copy_to_keep_is_rightly_filed_and_has_the_most_pixels(resnet, tmp_path):
    write_classes(tmp_path, ["red", "green"], 10, seed=0)
    shutil.copy(tmp_path / "red/00.png", tmp_path / "green/0.png")
    photo = scene(np.random.default_rng(0))
    photo.save(tmp_path / "red/whole.jpg", quality=90)
    photo.resize((70, 70)).save(tmp_path / "red/half.png")
    assert (tmp_path / "red/half.png").stat().st_size > (tmp_path / "red/whole.jpg").stat().st_size
    rows = audit(tmp_path, backbone=resnet, size=32)
    pairs = {"green/0.png": "red/00.png", "red/half.png": "red/whole.jpg"}
    assert named(rows, "duplicate") == {
        str(tmp_path / spare): str(tmp_path / kept) for spare, kept in pairs.items()
    }
    sizes = {(row["size"], row["related_size"]) for row in rows if row["issue"] == "duplicate"}
    assert sizes == {("48 x 40", "48 x 40"), ("70 x 70", "96 x 96")}


@pytest.mark.parametrize("given", ["set", "train test val", "test val train", "list.csv"])
@pytest.mark.parametrize("classes", [["red", "green"], [""]])
def test_leaks_are_named_in_the_later_part(given, classes, resnet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    top = tmp_path / "set" if given == "set" else tmp_path
    for part, count in {"train": 6, "val": 1, "test": 6}.items():
        for name in classes:
            (top / part / name).mkdir(parents=True)
            for number in range(count):
                pixels = picture(name or "red", rng)
                Image.fromarray(pixels).save(top / part / name / f"{number}.png")
    photo = scene(rng)
    for part, side in {"train": 70, "val": 80, "test": 96}.items():
        photo.resize((side, side)).save(top / part / classes[0] / "photo.png")
    lines = (
        f"{path},{name},{part}"
        for part in ("train", "test")
        for name in classes
        for path in (top / part / name).iterdir()
    )
    (tmp_path / "list.csv").write_text("\n".join(["path,label,split", *lines]))
    rows = audit(given.split() if " " in given else given, backbone=resnet, size=32)
    leaks = {
        Path(path).resolve(): Path(kept).resolve() for path, kept in named(rows, "leak").items()
    }
    later = ["test"] if given == "list.csv" else ["test", "val"]
    assert leaks == {
        top / part / classes[0] / "photo.png": top / "train" / classes[0] / "photo.png"
        for part in later
    }
    assert not named(rows, "duplicate")
    assert not named(rows, "label")


def test_evaluate_counts_resized_copies_of_training(openset, tiny, tmp_path):
    rng = np.random.default_rng(0)
    for part, count in {"train": 20, "test": 3}.items():
        (tmp_path / part / "good").mkdir(parents=True)
        for number in range(count):
            scene(rng).save(tmp_path / part / f"good/{number}.png")
    shutil.copy(tmp_path / "train/good/0.png", tmp_path / "test/good/same.png")
    Image.open(tmp_path / "train/good/1.png").resize((80, 80)).save(tmp_path / "test/good/less.png")
    openset("fit", tmp_path / "train", "-o", tmp_path / "m", *tiny)
    result = openset("evaluate", tmp_path / "m", tmp_path / "test", "--json")
    assert json.loads(result.out)["copies_of_training"] == 2


def test_a_folder_is_not_compared_with_itself(photos):
    with pytest.raises(OpensetError, match="already includes"):
        audit([photos, photos / "train"])


def test_a_row_in_two_tables_is_a_leak(openset, tmp_path):
    rows, labels = rows_of(np.random.default_rng(0), [30, 30], 3)
    lines = [f"{a},{b},{c},kind{label}" for (a, b, c), label in zip(rows, labels, strict=True)]
    for name, some in {"train": lines[::2], "test": [lines[0], *lines[1::2]]}.items():
        (tmp_path / f"{name}.csv").write_text("\n".join(["a,b,c,label", *some]))
    found = openset("audit", tmp_path / "test.csv", tmp_path / "train.csv").rows
    ((path, kept),) = named(found, "leak").items()
    assert "test.csv" in path
    assert "train.csv" in kept


@pytest.mark.parametrize("in_memory", [False, True])
def test_rows_without_a_label_are_neither_doubted_nor_a_class(in_memory, tmp_path):
    rows, labels = rows_of(np.random.default_rng(0), [80, 60], 6)
    table = pd.DataFrame(rows, columns=list("abcdef"))
    table["label"] = np.array(["cat", "dog"])[labels]
    table.loc[95:, "label"] = None  # most of the dogs
    table.loc[3, "label"] = "dog"
    table.loc[140] = [*rows[100], "dog"]  # a labelled copy of a row that has no label
    table.to_csv(tmp_path / "pets.csv")
    found = audit(table if in_memory else tmp_path / "pets.csv")
    by_row = {(int(row["path"].split("#")[1]), row["issue"]): row for row in found}
    assert [row for row, issue in by_row if issue == "label"] == [3]
    assert by_row[100, "duplicate"]["label"] is None
    assert by_row[100, "duplicate"]["related"].endswith("#140")


def test_a_list_that_is_not_used_is_named_though_both_parts_are_read(tmp_path):
    for name in ("red", "green"):
        for seed, part in enumerate(("train", "test")):
            made = write_classes(tmp_path / "made" / part, [name], 2, seed) / name
            (tmp_path / "set" / name).mkdir(parents=True, exist_ok=True)
            made.rename(tmp_path / "set" / name / part)
    (tmp_path / "set/labels.csv").write_text("path,label\nelsewhere.png,red\n")
    with pytest.warns(OpensetWarning, match="only the folders.*labels.csv"):
        find_parts([str(tmp_path / "set")], FileSelector())
