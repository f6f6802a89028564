import shutil

import numpy as np
import pytest
from made_up import rows_of, scene

from openset import OpensetWarning, audit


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
        assert "2 duplicates, 1 unreadable" in openset("audit", data, *flags).err
    rows = openset("audit", data, *tiny).rows
    pairs = {"<b>small.jpg": "29.png", "0 copy.png": "0.png"}
    assert named(rows, "duplicate") == {str(data / k): str(data / v) for k, v in pairs.items()}
    page.goto((tmp_path / "a.html").as_uri())
    assert "<b>small.jpg" in page.inner_text("#duplicate")
    assert "HTML page" in page.inner_text("#unreadable")
    page.click("#duplicate .enlarge")
    assert page.locator("#viewer img").count() == 2
    assert "0 copy.png" not in (learned := openset("fit", data, "-o", tmp_path / "m", *tiny).out)
    assert f"1 copy of other images: {data / '0.png'}" in learned
