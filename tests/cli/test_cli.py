"""The commands, as a user runs them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet
import pytest
from sklearn.metrics import roc_auc_score

from openset import load

COLUMNS = "path label is_unknown novelty p_value closest_class confidence closest_example error"


def test_fit_says_what_it_read_what_to_expect_and_what_to_run(openset, photos, tiny, tmp_path):
    data = shutil.copytree(photos / "train", tmp_path / "data")
    (data / "notes.txt").write_text("Retake these.")
    (data / "red/empty.png").touch()
    shutil.copy(data / "red/00.png", data / "red/again.png")
    result = openset("fit", data, "-o", tmp_path / "m", *tiny, "--keep-suspects")
    assert result.status == 1
    assert "empty.png: empty file" in result.err
    for words in (
        "3 classes from 60 images: blue (20), green (20), red (20)",
        "Skipped 1 item (hidden, or not images): notes.txt",
        "1 copy",
        "1 unreadable file",
        "asked for 5%; expect 0% to 10.2%",
        f"openset predict {tmp_path / 'm'}",
    ):
        assert words in result.out


def test_predict_writes_a_sorted_row_for_each_input(openset, model_file, photos):
    result = openset("predict", model_file, photos / "test")
    assert (result.status, list(result.rows[0])) == (
        0,
        [*COLUMNS.split(), "region_count", "largest_area", "needs_review", "reason", "fault"],
    )
    assert [row["path"] for row in result.rows] == sorted(map(str, photos.glob("test/*/*")))
    for row in result.rows:
        folder, unknown = Path(row["path"]).parent.name, float(row["p_value"]) <= 0.05
        assert row["is_unknown"] == str(unknown).lower()
        assert row["label"] == ("unknown" if unknown else folder)
        assert folder == "stripes" or row["closest_class"] in Path(row["closest_example"]).parts
    assert 10 <= [row["label"] for row in result.rows].count("unknown") <= 15


def test_every_output_format_holds_what_python_gives(openset, model_file, photos, tmp_path):
    inputs = [str(tmp_path / "gone.png"), *map(str, photos.glob("test/*/00.png"))]
    expected = [vars(verdict) for verdict in load(model_file).inspect(sorted(inputs))]
    for suffix in ("csv", "jsonl", "parquet"):
        assert openset("predict", model_file, *inputs, "-o", tmp_path / f"v.{suffix}").status == 1
    assert list(map(json.loads, (tmp_path / "v.jsonl").read_text().splitlines())) == expected
    assert pyarrow.parquet.read_table(tmp_path / "v.parquet").to_pylist() == expected
    assert (tmp_path / "v.csv").read_bytes().decode() == openset("predict", model_file, *inputs).out


def test_names_stay_text(openset, photos, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(photos / "train/red", "=1+1")
    names = ["=cmd().png", "@a.png", 'a,"b"\nc.png', os.fsdecode(b"caf\xe9.png")]
    for name in names:
        shutil.copy("=1+1/00.png", name)
    assert openset("fit", "=1+1", "-o", "m", *tiny).status == 0
    rows = openset("predict", "m", *names).rows
    assert [row["path"] for row in rows] == ["'=cmd().png", "'@a.png", names[2], "caf\\udce9.png"]
    assert (rows[0]["label"], rows[0]["closest_example"]) == ("'=1+1", "'=1+1/00.png")


def test_a_name_cannot_steer_the_terminal(openset, photos, tiny, tmp_path):
    data = shutil.copytree(photos / "train/red", tmp_path / "[bold]\x1b[2J")
    fitted = openset("fit", data, "-o", tmp_path / "m", *tiny)
    for result in (fitted, openset("info", tmp_path / "m")):
        assert "[bold]\\x1b[2J" in result.out


def test_evaluate_agrees_with_predict(openset, model_file, photos):
    rate = ["--false-alarm", 0.3]
    rows = openset("predict", model_file, photos / "test", *rate).rows
    figures = json.loads(openset("evaluate", model_file, photos / "test", "--json", *rate).out)
    alien, novelty = ["stripes" in r["path"] for r in rows], [float(r["novelty"]) for r in rows]
    assert figures["auroc"] == pytest.approx(roc_auc_score(alien, novelty))
    alarms = [Path(r["path"]).parent.name for r in rows[:30] if r["is_unknown"] == "true"]
    assert 0 < figures["false_alarm_rate"] == len(alarms) / 30
    assert figures["by_class"]["red"]["flagged"] == alarms.count("red")
    assert figures["f1_unknown"] == pytest.approx(20 / (20 + len(alarms)))
    assert (figures["closed_set_accuracy"], figures["unknown_samples"]) == (1, 10)


def test_evaluate_without_unknowns_leaves_those_figures_blank(openset, model_file, photos):
    result = openset("evaluate", model_file, photos / "test/red")
    assert ["AUROC", "-"] in [line.split() for line in result.out.splitlines()]


def test_clusters_are_evaluated_by_the_folders_they_came_from(openset, photos, tiny, tmp_path):
    openset("fit", photos / "train", "-o", tmp_path / "m", "--clusters", 3, *tiny)
    assert " came from red 20." in openset("info", tmp_path / "m").out
    figures = json.loads(openset("evaluate", tmp_path / "m", photos / "test", "--json").out)
    assert (figures["closed_set_accuracy"], figures["unknown_recall"]) == (1, 1)


def test_flags_reach_the_model(openset, photos, tiny, tmp_path):
    flags = "--method frozen --scorer templates --set templates=3 --set resize=pad --seed 4"
    flags += " --classes red,blue --false-alarm 0.1 --no-thumbnails"
    openset("fit", photos / "train", "-o", tmp_path / "m", *tiny, *flags.split())
    info = json.loads(openset("info", tmp_path / "m", "--json").out)
    assert (info["method"], info["scorer"], info["seed"]) == ("frozen", "templates", 4)
    assert (info["classes"], info["false_alarm"]) == (["blue", "red"], 0.1)
    assert (info["settings"]["templates"], info["preprocessing"]["resize"]) == (3, "pad")
    assert not info["thumbnails"]


def test_five_images_state_the_rate_they_can_give(openset, photos, tiny, tmp_path):
    ignore = shutil.ignore_patterns("1*", "0[5-9]*")
    data = shutil.copytree(photos / "train/red", tmp_path / "me", ignore=ignore)
    result = openset("fit", data, "-o", tmp_path / "m", *tiny)
    assert "rate is 16.7%, not the 5% asked for; that takes 14 more" in result.out


def test_hopeless_folders_are_refused(openset, photos, tiny, tmp_path):
    data = tmp_path / "data"
    fit = ["fit", data, "-o", tmp_path / "m", *tiny]
    openset(*fit).refused("does not exist")
    data.mkdir()
    openset(*fit).refused("no images or graphs in", "give a folder")
    shutil.copy(photos / "train/red/00.png", data)
    openset(*fit).refused("only 1 sample", "at least 2")
    shutil.copy(data / "00.png", data / "copy.png")
    openset(*fit).refused("only 1 sample", "different")
    data = shutil.copytree(photos / "train/red", tmp_path / "classes/unknown").parent
    openset("fit", data, "-o", tmp_path / "m", *tiny).refused("named 'unknown'", "rename")
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--false-alarm 5", "such as 0.05"),
        ("--false-alarm nan", "such as 0.05"),
        ("--method magic", "choose among auto"),
        ("--scorer magic", "knn"),
        ("--set colour=1", "no setting 'colour'"),
        ("--set resize=squash", "'stretch', 'pad' or 'crop'"),
        ("--set intensity=9,1", "LOW the smaller"),
        ("--set resize", "KEY=VALUE"),
        ("--clusters 0", "from 1 up"),
        ("--clusters 61", "ask for fewer"),
        ("--size 5000", "1 to 2048"),
        ("--device cuda", "--device cpu"),
        ("--backbone resnet-18", "did you mean resnet18"),
        ("--backbone gone.safetensors", "no weights file"),
        ("-o nowhere/m", "create it first"),
    ],
)
def test_bad_flags_are_refused(flags, words, openset, photos, tmp_path):
    openset("fit", photos / "train", "-o", tmp_path / "m", *flags.split()).refused(words)


def test_a_backbone_that_is_missing_offline_is_refused(photos, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    command = [sys.executable, "-m", "openset", "fit", photos / "train", "-o", tmp_path / "m"]
    result = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True)
    line = result.stderr.splitlines()[-1]
    assert result.returncode == 2
    assert "dinov2-small is not on this machine" in line
    assert "go online once" in line


def test_a_model_predicts_alone_and_without_heavy_imports(openset, model_file, photos, tmp_path):
    empty = dict.fromkeys(["HOME", "OPENSET_CACHE", "HF_HOME", "HF_HUB_CACHE"], str(tmp_path))
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'timm', 'sklearn', 'scipy']));"
        "from openset.cli import main; main()"
    )
    arguments = ["predict", model_file, photos / "test"]
    result = subprocess.run(
        [sys.executable, "-c", program, *arguments, "--device", "cpu"],
        env=os.environ | empty | {"HF_HUB_OFFLINE": "1"},
        capture_output=True,
    )
    assert result.stdout.decode() == openset(*arguments).out, result.stderr


def test_the_demo_runs_and_can_be_run_again(openset, tiny, tmp_path):
    for _ in range(2):
        result = openset("demo", tmp_path / "demo", *tiny)
        assert result.status == 0
        assert "120 known images and 80 unknown" in result.out
    assert len((tmp_path / "demo/verdicts.csv").read_text().splitlines()) == 201
    (tmp_path / "demo/train/mine.png").touch()
    openset("demo", tmp_path / "demo", *tiny).refused("not the demo's own")


def test_a_fault_of_ours_has_its_own_status(openset, model_file, monkeypatch):
    monkeypatch.setattr("openset.model.summary.np", None)
    result = openset("info", model_file)
    assert result.status == 3
    assert "a fault in openset" in result.err
