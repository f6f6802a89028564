"""No writer of a model silently undoes another's work."""

import errno
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from threading import Event

import numpy as np
import pytest

from openset import OpenSetClassifier, OpensetError, OpensetWarning, load
from openset.base.turns import sole_writer, version_of
from openset.model.file.updating import update_model_file
from openset.workflows import update


@pytest.fixture
def rows(tmp_path):
    """Tables of ready features: each has two classes, and the class ``a`` is in both."""
    rng = np.random.default_rng(0)
    for name, other in (("old", "b"), ("new", "c")):
        lines = [f"{label},{rng.normal()},{rng.normal()}" for label in ["a", other] * 20]
        (tmp_path / f"{name}.csv").write_text("\n".join(["label,x,z", *lines]))
    return tmp_path


@pytest.fixture
def model(rows, openset):
    assert openset("fit", rows / "old.csv", "-o", rows / "m").status == 0
    return rows / "m"


def rename_a(model):
    return update.rename(model, "a", "renamed")


def test_a_fit_during_a_correction_keeps_both(model, rows, openset):
    def change(loaded):
        if "b" in loaded.classes:
            assert openset("fit", rows / "new.csv", "-o", model).status == 0
        return rename_a(loaded)

    with pytest.warns(OpensetWarning, match="another command has just saved"):
        update_model_file(model, change)
    assert sorted(load(model).classes_) == ["c", "renamed"]
    assert not [*rows.glob(".*")]


def test_a_correction_during_a_fit_keeps_both(model, rows, openset, monkeypatch):
    command = import_module("openset.cli.fit")
    pending = []

    def fit(*arguments, real=command.fit_model, **options):
        pending.append(pool.submit(update_model_file, model, rename_a))
        with pytest.raises(TimeoutError):
            pending[0].result(timeout=0.3)
        return real(*arguments, **options)

    monkeypatch.setattr(command, "fit_model", fit)
    with ThreadPoolExecutor(1) as pool:
        assert openset("fit", rows / "new.csv", "-o", model).status == 0
        pending[0].result()
    assert sorted(load(model).classes_) == ["c", "renamed"]


@pytest.mark.parametrize("force", [[], ["--force"]])
def test_a_fit_does_not_replace_what_was_saved_since_it_began(
    model, rows, openset, monkeypatch, force
):
    command = import_module("openset.cli.fit")

    def find_classes(*arguments, real=command.find_classes, **keywords):
        update_model_file(model, rename_a)
        return real(*arguments, **keywords)

    monkeypatch.setattr(command, "find_classes", find_classes)
    result = openset("fit", rows / "new.csv", "-o", model, *force)
    if not force:
        result.refused("another command has just saved", "--force")
    assert sorted(load(model).classes_) == (["a", "c"] if force else ["b", "renamed"])


def test_python_does_not_save_over_a_change_that_it_did_not_load(model, openset):
    estimator = load(model)
    estimator.rename("b", "first").save(model)
    estimator.rename("first", "second").save(model)
    assert openset("rename", model, "a", "renamed").status == 0
    with pytest.raises(OpensetError, match="force=True"):
        estimator.save(model)
    assert sorted(load(model).classes_) == ["renamed", "second"]
    estimator.save(model, force=True)
    assert sorted(load(model).classes_) == ["a", "second"]


def test_python_waits_for_its_turn_to_save(model):
    estimator = OpenSetClassifier().fit(np.random.default_rng(0).normal(size=(40, 2)), [7, 8] * 20)
    saved = Event()
    with ThreadPoolExecutor(1) as pool, sole_writer(model, version_of(model)):
        pool.submit(estimator.save, model).add_done_callback(lambda _: saved.set())
        assert not saved.wait(0.3)
    assert sorted(load(model).classes_) == [7, 8]


def test_a_disk_without_locks_still_takes_a_model(model, rows, openset, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    assert openset("fit", rows / "new.csv", "-o", model).status == 0
    assert sorted(load(model).classes_) == ["a", "c"]
