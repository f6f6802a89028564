import json
import shutil
from collections import Counter

import numpy as np
import pytest
from made_up import fitted_on

from openset import OpensetError
from openset.workflows.benchmark import running
from openset.workflows.benchmark.splits import Choice, read_protocols
from openset.workflows.fit import fit_and_calibrate


def protocol_of(folder, kind, seed=0, count=None):
    return read_protocols(str(folder), kind, Choice(count=count), [seed])[0]


def test_a_task_is_what_fit_and_evaluate_give(openset, photos, tiny, tmp_path):
    data, flags = shutil.copytree(photos, tmp_path / "set"), [*tiny, "--false-alarm", 0.3]
    tasks = [["red", "blue"], ["green", "red"]]
    (data / "splits.json").write_text(json.dumps({"open_set": tasks}))
    (row,) = json.loads(openset("benchmark", "open-set", data, "--json", *flags).out)["rows"]
    assert [run["known"] for run in row["runs"]] == tasks
    openset("fit", data / "train", "-o", tmp_path / "m", "--classes", "red,blue", *flags)
    figures = json.loads(openset("evaluate", tmp_path / "m", data / "test", "--json").out)
    assert row["runs"][0]["figures"].items() <= (figures | {"iir_before": None}).items()
    values = [run["figures"]["iir"] for run in row["runs"]]
    assert (row["mean"]["iir"], row["deviation"]["iir"]) == pytest.approx(
        (np.mean(values), np.std(values))
    )


def test_the_table_has_a_row_for_each_scorer(openset, photos, tiny):
    out = openset("benchmark", "one-class", photos, "--scorer", "knn,centroid", *tiny).out
    assert "3 one-class tasks" in out
    assert [line.split()[:3] for line in out.splitlines() if line.startswith("auto")] == [
        ["auto", "knn", "1.000"],
        ["auto", "centroid", "1.000"],
    ]


def test_an_error_names_the_entry_that_failed(openset, photos, tiny, monkeypatch):
    def fail_with_centroid(samples, encoder, plan):
        if plan.config.chosen_scorer == "centroid":
            raise OpensetError("it failed")
        return fit_and_calibrate(samples, encoder, plan)

    monkeypatch.setattr(running, "fit_and_calibrate", fail_with_centroid)
    flags = ["--scorer", "knn,centroid", "--no-cache", *tiny]
    outcome = openset("benchmark", "one-class", photos, *flags)
    outcome.refused("with auto, centroid scorer: it failed")


def test_plain_folders_are_split_by_seed_with_copies_on_one_side(photos, tmp_path):
    data = shutil.copytree(photos / "test", tmp_path / "set")
    for path in list(data.glob("*/*")):
        shutil.copy(path, path.with_suffix(".copy.png"))
    protocol = protocol_of(data, "open-set")
    train, test = (
        {path.replace(".copy", "") for path in part.sources}
        for part in (protocol.train, protocol.test)
    )
    assert (len(train), len(test), train & test) == (20, 20, set())
    assert len(set(map(tuple, protocol.tasks))) == 3
    again, other = (protocol_of(data, "open-set", seed) for seed in (0, 1))
    assert (protocol.train.ids, protocol.tasks) == (again.train.ids, again.tasks)
    assert protocol.train.ids != other.train.ids


def test_groups_stay_on_one_side_and_reach_the_calibration(openset, photos, tiny, tmp_path):
    paths = sorted(photos.glob("train/*/*"))
    rows = (f"{path},{path.parent.name},burst {n // 5}\n" for n, path in enumerate(paths))
    (table := tmp_path / "list.csv").write_text("path,label,group\n" + "".join(rows))
    task = protocol_of(table, "open-set").task(["red", "blue"])
    assert (len(set(task.train.group_keys)), len(set(task.test.group_keys))) == (4, 6)
    assert not set(task.train.group_keys) & set(task.test.group_keys)
    model = fitted_on(task.train, backbone=tiny[1], size=32)
    assert np.bincount(model.calibration.groups).tolist() == [5] * 4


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


def rows_of(openset, *arguments):
    outcome = openset("benchmark", *arguments, "--json")
    assert outcome.status == 0, outcome
    return json.loads(outcome.out)["rows"]


def figures_in(words):
    return sum(word.replace(".", "", 1).isdecimal() for word in words)


def test_docs_tables_and_ablations(openset, photos, tiny):
    flags = ["--tables", "--ablations", "--classes", "red", "--steps", 2, "--set", "references=8"]
    lines = [
        line.split()
        for line in openset("benchmark", "one-class", photos, *flags, *tiny).out.splitlines()
    ]
    assert ["AUROC", "frozen", "binary", "doc", "autoencoder"] in lines
    grid = {line[0]: figures_in(line) for line in lines[4:13]}
    assert grid == dict.fromkeys(
        ["templates", "ocsvm", "svdd", "iforest", "gmm", "ocnn", "knfst", "mahalanobis"], 3
    ) | {"residual": 1}
    varied = {line[1].split("=")[0] for line in lines if line[:1] == ["doc"]}
    assert varied == {"templates", "layer", "reference", "lambda"}


def test_fds_three_tables(openset, photos):
    flags = [
        "--tables",
        "--classes",
        "red,green",
        "--steps",
        2,
        "--size",
        12,
        "--scorer",
        "prototype",
    ]
    out = openset("benchmark", "open-set", photos, *flags).out
    ranking, threshold, unlabelled = (part.splitlines() for part in out.split("\n\n")[1:4])
    assert (len(ranking), len(threshold), len(unlabelled)) == (13, 13, 6)
    assert "openmax" in ranking[2]
    assert [figures_in(line.split()) for line in ranking[3:5]] == [5, 6]  # IIR before tuning too


def test_figures_are_drawn(openset, photos, tmp_path):
    flags = ["--pretext", "fd", "--classes", "red,green", "--steps", 2, "--size", 12]
    rows_of(openset, "open-set", photos, *flags, "--figures", tmp_path)
    kinds = ["losses", "maps", "reconstructions", "blend-scores"]
    expected = {f"01-fd-pretext-fd-{kind}.png" for kind in kinds} | {"iir-f1.png"}
    assert {path.name for path in tmp_path.iterdir()} == expected


def test_finished_runs_are_kept_until_a_file_changes(openset, photos, tiny, tmp_path, monkeypatch):
    data, fits, real = shutil.copytree(photos, tmp_path / "set"), [], running.prepare
    monkeypatch.setattr(
        running, "prepare", lambda *given: fits.append(given[0].classes[0]) or real(*given)
    )
    flags = ["one-class", data, "--scorer", "knn,gmm", "--seed", 5, *tiny]
    rows_of(openset, *flags, "--classes", "red")
    first = rows_of(openset, *flags)
    assert rows_of(openset, *flags) == first
    assert fits == ["red", "blue", "green"]
    shutil.copy(data / "test" / "red" / "00.png", data / "train" / "blue" / "00.png")
    assert rows_of(openset, *flags) != first
    assert fits[3:] == ["blue"]


def test_a_setting_goes_only_where_it_is_had(openset, photos, tiny):
    flags = ["one-class", photos, "--classes", "red", "--scorer", "knn,centroid", *tiny]
    rows = rows_of(openset, *flags, "--vary", "neighbours=1,3", "--repeats", 2)
    assert [row["varied"] for row in rows] == [{"neighbours": "1"}, {"neighbours": "3"}, {}]
    assert [run["seed"] for run in rows[0]["runs"]] == [0, 1]
    openset("benchmark", *flags, "--vary", "lambda=1,2").refused("no setting 'lambda'")


def test_aliens_can_be_chosen_and_balanced(photos):
    def tested(**choice):
        (protocol,) = read_protocols(str(photos), "one-class", Choice([["red"]], **choice), [0])
        return Counter(protocol.task(["red"]).test.label_names)

    assert tested(aliens=["stripes"]) == {"red": 10, "stripes": 10}
    balanced = tested(aliens=["blue", "green"], balanced=True)
    assert (set(balanced), balanced["red"], balanced.total()) == ({"red", "green", "blue"}, 10, 20)
