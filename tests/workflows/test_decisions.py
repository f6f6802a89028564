"""The log, the band for review, an expected class, and the ids and differences of models."""

import hashlib
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from programs import OPENSET, running

from openset import OpenSetClassifier, OpensetError, load

pytestmark = pytest.mark.filterwarnings("ignore::openset.OpensetWarning")


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def parts(photos, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    for number, name in enumerate(("train/red", "train/blue", "test/stripes")):
        shutil.copy(photos / name / "00.png", folder / f"{number}.png")
    (folder / "3.png").write_bytes(b"broken")
    return folder


def test_predict_appends_each_decision(openset, model_file, parts, tmp_path):
    log = tmp_path / "log.jsonl"
    rows = openset("predict", model_file, parts, "--log", log).rows
    lines = lines_of(log)
    assert [line["label"] or "" for line in lines] == [row["label"] for row in rows]
    assert [line["sha256"] for line in lines] == [*map(sha256, sorted(parts.iterdir()))]
    assert [line["novelty"] > line["threshold"] for line in lines[:3]] == [False, False, True]
    assert lines[3]["error"]
    model_id = json.loads(openset("info", model_file, "--json").out)["id"]
    assert {line["model_id"] for line in lines} == {model_id} == {sha256(model_file)[:16]}

    log.write_bytes(torn := log.read_bytes()[:-20])
    load(model_file).inspect(parts, log=log)
    assert log.read_bytes().startswith(torn + b"\n")
    again = map(json.loads, log.read_text().splitlines()[4:])
    assert [line | {"time": 0} for line in again] == [line | {"time": 0} for line in lines]


def test_a_picture_in_memory_or_in_a_packed_file_is_logged_by_its_pixels(model_file, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3), np.uint8)
    np.savez(packed := tmp_path / "set.npz", images=pixels)
    for X in (packed, list(pixels), [*map(Image.fromarray, pixels)]):
        load(model_file).inspect(X, log=tmp_path / "log")
    expected = [hashlib.sha256(each.tobytes()).hexdigest() for each in pixels]
    assert [line["sha256"] for line in lines_of(tmp_path / "log")] == 3 * expected


def test_a_log_harms_no_other_file_and_no_table_replaces_it(openset, model_file, parts, tmp_path):
    (own := tmp_path / "own.jsonl").write_text('{"note": 1}\n')
    openset("predict", model_file, parts, "--log", own).refused("own.jsonl exists")
    openset("predict", model_file, parts, "--log", model_file).refused("one of the inputs")
    log = tmp_path / "log.jsonl"
    openset("predict", model_file, parts, "--log", log, "-o", log).refused("two outputs")
    openset("predict", model_file, parts, "--log", log)
    openset("predict", model_file, parts, "-o", log).refused("a log of")
    assert (own.read_text(), len(lines_of(log))) == ('{"note": 1}\n', 4)


def test_watch_has_logged_every_part_that_it_announced_when_it_is_killed(
    model_file, parts, tmp_path
):
    flags = "--every", "--expect", "red", "--log", tmp_path / "log.jsonl"
    with running(*OPENSET, "watch", model_file, parts, *flags) as process:
        events = [json.loads(process.stdout.readline()) for _ in range(4)]
    events.sort(key=lambda event: event["path"])
    assert [event["event"] for event in events] == ["known", "unknown", "unknown", "error"]
    logged = sorted(line["path"] for line in lines_of(tmp_path / "log.jsonl"))
    assert logged == [event["path"] for event in events]


def test_a_good_part_of_another_class_is_rejected(openset, model_file, parts, tmp_path):
    rows = openset("predict", model_file, parts, "--expect", "red").rows
    assert [row["label"] for row in rows] == ["red", "unknown", "unknown", ""]
    assert rows[1]["reason"] == "it is blue, where red is expected"
    openset("predict", model_file, parts, "--expect", "rde").refused("no class 'rde'")
    flags = "--expect", "red", "--report", tmp_path / "r.html"
    openset("predict", model_file, parts, *flags).refused("--expect")


@pytest.mark.parametrize("calibration", ["cross-fit", "held-out"])
@pytest.mark.parametrize(("classes", "per_class"), [(1, False), (3, False), (3, True)])
def test_the_band_takes_its_share_of_known_samples(classes, per_class, calibration):
    def drawn(rng, count):
        labels = np.arange(count) % classes
        return rng.normal(size=(count, 4)) + 2.5 * np.eye(4)[labels], labels

    shares = []
    for rng in map(np.random.default_rng, range(12)):
        settings = {"calibration": calibration, "near_copies": False}
        model = OpenSetClassifier(scorer="mahalanobis", per_class=per_class, settings=settings)
        rows, labels = drawn(rng, 600)
        verdicts = model.fit(*drawn(rng, 600)).inspect(rows, review=0.2)
        marked = np.array([each.needs_review for each in verdicts])
        flagged = np.array([each.is_unknown for each in verdicts])
        wrong = labels != [each.closest_class for each in verdicts]
        shares.append([marked, marked | flagged, flagged & ~marked, wrong, wrong & marked])
        assert not any(each.needs_review for each in model.inspect(rows[:9] + 50, review=0.2))
    marked, either, rejected_unseen, wrong, wrong_and_marked = np.mean(shares, axis=(0, 2))
    assert 0.15 < marked < 0.22
    assert either < 0.05 + 0.2
    assert rejected_unseen < 0.035
    assert wrong_and_marked >= 2 * marked * wrong  # far more than its share of the wrong answers


def test_the_band_needs_a_rate_and_a_fixed_threshold(model_file, parts):
    model = load(model_file)
    assert {each.needs_review for each in model.inspect(parts)} == {None}
    with pytest.raises(OpensetError, match="review rate"):
        model.inspect(parts, review=5)
    with pytest.raises(OpensetError, match="false-discovery"):
        model.inspect(parts, review=0.1, false_discovery=0.1)


def test_a_correction_to_a_new_file_is_compared_with_the_old(
    openset, model_file, photos, parts, tmp_path
):
    before = sha256(model_file)
    new = tmp_path / "new.openset"
    for command, *words in (
        ("rename", "red", "pink"),
        ("remove", "--label", "red"),
        ("calibrate", photos / "test"),
        ("add", photos / "test/stripes", "--label", "stripes"),
    ):
        assert f"Saved {new}." in openset(command, model_file, *words, "-o", new).out
    assert sha256(model_file) == before
    openset("rename", model_file, "red", "pink", "-o", parts / "0.png").refused("exists")

    done = openset("compare", model_file, new, parts)
    assert [(row["old_label"], row["new_label"]) for row in done.rows] == [("unknown", "stripes")]
    assert done.status == 1
    assert "1 of 3 images" in done.err
    found = json.loads(openset("compare", model_file, new, parts, "--json").out)
    assert found == load(model_file).compare(load(new), parts)
    assert (found["old_id"], found["new_id"]) == (before[:16], sha256(new)[:16])


def test_a_changed_estimator_has_the_id_of_the_file_that_it_saves(model_file, tmp_path):
    model = load(model_file)
    assert model.model_id_ == sha256(model_file)[:16]
    model_id = model.set_params(false_alarm=0.2).model_id_
    model.save(tmp_path / "m")
    assert model_id == sha256(tmp_path / "m")[:16] != sha256(model_file)[:16]


def test_drift_can_signal_by_its_exit_status(openset, model_file, photos, tmp_path):
    for number, path in enumerate(photos.glob("train/*/*")):
        with Image.open(path) as image:
            image.point(lambda level: level // 3).save(tmp_path / f"{number}.png")
    assert openset("drift", model_file, tmp_path).status == 0
    assert openset("drift", model_file, tmp_path, "--fail-on-drift").status == 4
    assert openset("drift", model_file, photos / "test", "--fail-on-drift").status == 0
