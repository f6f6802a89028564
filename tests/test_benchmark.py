import json
import shutil

import numpy as np
import pytest

from openset.benchmark.splits import read_protocol


def protocol_of(folder, kind, seed=0, count=None):
    return read_protocol(str(folder), kind, classes=None, count=count, seed=seed)


def test_a_task_is_what_fit_and_evaluate_give(openset, photos, tiny, tmp_path):
    data, flags = shutil.copytree(photos, tmp_path / "set"), [*tiny, "--false-alarm", 0.3]
    tasks = [["red", "blue"], ["green", "red"]]
    (data / "splits.json").write_text(json.dumps({"open_set": tasks}))
    (row,) = json.loads(openset("benchmark", "open-set", data, "--json", *flags).out)["rows"]
    assert [run["known"] for run in row["runs"]] == tasks
    openset("fit", data / "train", "-o", tmp_path / "m", "--classes", "red,blue", *flags)
    figures = json.loads(openset("evaluate", tmp_path / "m", data / "test", "--json").out)
    assert row["runs"][0]["figures"].items() <= figures.items()
    values = [run["figures"]["iir"] for run in row["runs"]]
    assert (row["mean"]["iir"], row["deviation"]["iir"]) == pytest.approx(
        (np.mean(values), np.std(values))
    )


def test_the_table_has_a_row_for_each_scorer(openset, photos, tiny):
    out = openset("benchmark", "one-class", photos, "--scorer", "knn,centroid", *tiny).out
    assert "3 one-class tasks" in out
    assert [line.split()[:3] for line in out.splitlines()[-2:]] == [
        ["auto", "knn", "1.000"],
        ["auto", "centroid", "1.000"],
    ]


def test_plain_folders_are_split_by_seed_with_copies_on_one_side(photos, tmp_path):
    data = shutil.copytree(photos / "test", tmp_path / "set")
    for path in list(data.glob("*/*")):
        shutil.copy(path, path.with_suffix(".copy.png"))
    protocol = protocol_of(data, "open-set")
    train, test = (
        {path.replace(".copy", "") for path in part.paths}
        for part in (protocol.train, protocol.test)
    )
    assert (len(train), len(test), train & test) == (20, 20, set())
    assert len(set(map(tuple, protocol.tasks))) == 3
    assert protocol == protocol_of(data, "open-set") != protocol_of(data, "open-set", seed=1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"one_class": ["red"', "cannot read"),
        ('{"one_class": "red"}', "valid list"),
        ('{"open_set": [["red"]]}', "lists no one_class task"),
        ('{"one_class": ["pink"]}', "class 'pink'"),
    ],
)
def test_a_bad_list_of_splits_is_refused(text, words, openset, photos, tmp_path):
    for part in ("train", "test"):
        (tmp_path / part).symlink_to(photos / part)
    (tmp_path / "splits.json").write_text(text)
    openset("benchmark", "one-class", tmp_path).refused(words)
