"""What fit says of its training files."""

import csv
import shutil

import numpy as np
import pytest
from made_up import blobs, fitted_on, table_of

from openset.methods.frozen import are_nearly_identical


def suspects_of(features, labels, **config):
    model = fitted_on(table_of(features, labels), scorer="support", **config)
    return {each.path: each.reason for each in model.suspects}


@pytest.mark.parametrize("seed", range(5))
def test_mislabelled_foreign_and_conflicting_rows_are_listed(seed):
    known = blobs(np.random.default_rng(seed), 3, 40, 30)
    features, labels = known.embeddings.copy(), known.labels.copy()
    assert len(suspects_of(features, labels)) <= 3
    labels[5], features[50], features[100] = 2, -2 * features[50], features[10]
    found = suspects_of(features, labels)
    assert found.pop("#5") == "looks like 0"
    assert found.pop("#10") == "a copy lies in another class: #100"
    assert found.pop("#100") == "a copy lies in another class: #10"
    assert found.pop("#50") == "unlike the other samples"
    assert len(found) <= 3


def test_clusters_have_no_wrong_labels():
    known = blobs(np.random.default_rng(0), 4, 30, 30)
    reasons = suspects_of(known.embeddings, known.labels, clusters=6).values()
    assert not any("looks like" in reason for reason in reasons)


def test_fit_prints_them_and_writes_them(photos, tiny, openset, tmp_path):
    data = shutil.copytree(photos / "train", tmp_path / "data")
    shutil.copy(photos / "test/red/00.png", data / "blue/stray.png")
    fit = ["fit", data, "-o", tmp_path / "model", *tiny, "--suspects"]
    assert openset(*fit, tmp_path / "list.txt").status == 2
    assert not (tmp_path / "model").exists()
    assert "stray.png: looks like red" in openset(*fit, tmp_path / "list.csv").out
    rows = list(csv.reader((tmp_path / "list.csv").read_text().splitlines()))
    assert rows[0] == ["path", "label", "reason", "set_aside"]
    assert [f"{data}/blue/stray.png", "blue", "looks like red", "false"] in rows


def test_near_identical_pictures_of_one_class_are_pointed_to_patches(
    photos, tiny, openset, tmp_path
):
    assert not are_nearly_identical(np.random.default_rng(0).normal(1, 1, (20, 30)))
    one, many = (
        openset("fit", folder, "-o", tmp_path / "model", *tiny).out
        for folder in (photos / "train/red", photos / "train")
    )
    assert "--method patch" in one
    assert "--method patch" not in many
