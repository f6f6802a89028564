"""Embeddings in files, through the commands."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from made_up import rows_of

from openset import OpenSetClassifier

ROWS, LABELS = rows_of(np.random.default_rng(0), [30, 30, 5], width=4, apart=12)
ROWS, NAMES = ROWS.round(4), np.array(["cat", "dog", "fox"])[LABELS]
FRAME = pd.DataFrame(ROWS, columns=[*"abcd"]).assign(label=NAMES)
SAVERS = {
    "a.npz": lambda path: np.savez(path, X=ROWS, y=NAMES),
    "named.npz": lambda path: np.savez_compressed(path, embeddings=ROWS, labels=NAMES),
    "a.csv": lambda path: FRAME.to_csv(path, index=False),
    "mac.csv": lambda path: FRAME.to_csv(path, index=False, lineterminator="\r"),
    "indexed.csv": FRAME.to_csv,
    "excel.csv": lambda path: FRAME.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
    "a.tsv": lambda path: FRAME.iloc[:, ::-1].to_csv(path, sep="\t", index=False),
    "a.parquet": FRAME.to_parquet,
    "lists.parquet": pd.DataFrame({"text": NAMES, "vector": [*ROWS], "class": NAMES}).to_parquet,
}


@pytest.fixture
def model(openset, tmp_path):
    FRAME.to_csv(tmp_path / "all.csv", index=False)
    openset("fit", tmp_path / "all.csv", "-o", tmp_path / "m", "--classes", "cat,dog")
    return tmp_path / "m"


@pytest.mark.parametrize("name", SAVERS)
def test_every_form_gives_pythons_verdicts(name, openset, tmp_path):
    SAVERS[name](path := tmp_path / name)
    assert openset("fit", path, "-o", tmp_path / "m", "--classes", "cat,dog").status == 0
    rows = openset("predict", tmp_path / "m", path).rows
    saved = ROWS[:, ::-1] if name == "a.tsv" else ROWS
    expected = OpenSetClassifier().fit(saved[:60], NAMES[:60]).inspect(saved)
    assert [row["path"] for row in rows] == [f"{path}#{number}" for number in range(65)]
    assert [row["label"] for row in rows] == [each.label for each in expected]
    novelty = [each.novelty for each in expected]
    assert [float(row["novelty"]) for row in rows] == pytest.approx(novelty, rel=1e-3, abs=1e-3)
    assert json.loads(openset("evaluate", tmp_path / "m", path, "--json").out)["auroc"] == 1


def test_columns_go_by_name_or_else_by_place(model, openset, tmp_path):
    np.save(tmp_path / "a.npy", ROWS)
    np.savetxt(tmp_path / "bare.csv", ROWS, delimiter=",")
    FRAME[[*"dcba"]].assign(id=range(100, 165), extra=1).to_csv(tmp_path / "b.csv", index=False)
    rows = openset("predict", model, *(tmp_path / n for n in ("a.npy", "bare.csv", "b.csv"))).rows
    first, *others = np.reshape([float(row["novelty"]) for row in rows], (3, 65))
    np.testing.assert_allclose(others, [first] * 2)
    assert rows[-1]["path"].endswith("b.csv#164")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,b,c\n1,2,3", "lacks the model's columns d"),
        ("1,2,3\n4,5,6", "3 columns"),
        ("a,b,c,d\n1,2,3,4,5", "line 2 has more cells"),
        ('a,b,c,d\n1,2,3,"4\n5,6,7,8', "line 2 has a quote"),
        ("a;b;c;d\n1.200;2;3;4", "thousands"),
        ('a,b,c,d\n"1,200",2,3,4', "thousands"),
        ("a,a,b,c,d\n1,2,3,4,5", "one name"),
        ("", "empty"),
    ],
)
def test_a_doubtful_table_is_refused(text, words, model, openset, tmp_path):
    (tmp_path / "new.csv").write_text(text)
    openset("predict", model, tmp_path / "new.csv").refused(words)


def test_objects_are_never_unpickled(model, openset, tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}] * 4]))
    openset("predict", model, tmp_path / "a.npy").refused("allow_pickle")


def test_the_other_commands_take_them_too(model, openset, page, tmp_path):
    path = tmp_path / "all.csv"
    for command in ("audit", path), ("drift", model, path):
        assert openset(*command).status == 0
    openset("predict", model, path, "--report", tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    assert "new-1 " in openset(*shlex.split(page.text_content(".group code"))[1:]).out
    np.save(tmp_path / "odd.npy", -ROWS[0])
    assert "1 example of what" in openset("add", model, tmp_path / "odd.npy", "--unknown").out
