"""What a model and its report tell others of where the training files lie."""

import zipfile
from dataclasses import replace

import numpy as np
import pytest

from openset.executors.executor import LocalExecutor
from openset.model.config import Config
from openset.model.file.writing import save_model
from openset.model.names import short_names
from openset.samples.table import Samples
from openset.workflows.fit import fit
from openset.workflows.update import remove_files


@pytest.mark.parametrize(
    ("paths", "labels", "names"),
    [
        (
            ["/home/al/t/hat/a/1.jpg", "/mnt/x/cap/2.jpg"],
            ["hat", "cap"],
            ["hat/a/1.jpg", "cap/2.jpg"],
        ),
        (["/home/al/t/1.jpg", "/home/al/u/2.jpg"], ["al", "al"], ["1.jpg", "2.jpg"]),
        (
            [r"C:\Users\al\hat\1.jpg", r"C:\Users\al\t.csv#2"],
            ["hat", "t"],
            ["hat/1.jpg", "t.csv#2"],
        ),
        (["https://me:pw@host/hat/1.jpg?sig=a/b", "#1"], ["hat", "hat"], ["hat/1.jpg", "#1"]),
    ],
)
def test_a_short_name_starts_at_its_class(paths, labels, names):
    assert short_names(Samples.of(paths, labels)) == names


def test_a_report_does_not_say_where_the_training_files_lie(openset, model_file, photos, tmp_path):
    openset("predict", model_file, photos / "test", "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert '"name":"red/' in page
    assert f"{photos.name}/train" not in page


def test_a_model_keeps_no_password_or_signature(tmp_path):
    ids = [f"https://me:sesame@host/{n}.jpg?sig=sesame" for n in range(30)]
    samples = Samples.of(np.random.default_rng(0).normal(size=(30, 3)), ["a"] * 30)
    model = fit(replace(samples, ids=ids), Config(), LocalExecutor())
    assert len(remove_files(model, ids[:1]).examples) == 29
    config = replace(model.config, reference="ftp://me:sesame@host/x")
    save_model(replace(model, config=config), tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        assert b"https://host/7.jpg" in archive.read("examples.json")
        assert not any(b"sesame" in archive.read(name) for name in archive.namelist())
