"""Tiny networks with random weights, and small pictures that they can tell apart."""

import os

# Tests run side by side, and on inputs too small to share among threads.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import csv
import io
import shutil
from dataclasses import dataclass

import pytest
from made_up import write_classes, write_weights
from prepared import new_cache, resnet_in
from programs import needed

from openset.cli import run


@pytest.fixture(scope="session", autouse=True)
def _own_caches(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENSET_CACHE", str(new_cache(tmp_path_factory.mktemp("cache"))))
        patch.setattr("openset.executors.executor._likely_device", lambda: "cpu")
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield


@pytest.fixture(scope="session")
def resnet(tmp_path_factory):
    return resnet_in(tmp_path_factory.mktemp("resnet"))


@pytest.fixture(scope="session")
def vit(tmp_path_factory):
    return write_weights(tmp_path_factory.mktemp("vit"), "test_vit")


@pytest.fixture(scope="session")
def tiny(resnet):
    """The flags that choose the tiny backbone."""
    return ["--backbone", resnet, "--size", 32]


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """train/ has red, green and blue; test/ has those and stripes. Tests leave it as it is."""
    folder = tmp_path_factory.mktemp("photos")
    write_classes(folder / "train", ["red", "green", "blue"], 20, seed=0)
    write_classes(folder / "test", ["red", "green", "blue", "stripes"], 10, seed=1)
    return folder


@pytest.fixture(scope="session")
def model_file(photos, tiny, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "colours.openset"
    assert run(list(map(str, ["fit", photos / "train", "-o", path, *tiny]))) == 0
    return path


@pytest.fixture(scope="module")
def browser():
    """Chromium from the PATH; .ci/run installs it."""
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needed(program, "chromium"))


@pytest.fixture
def page(browser):
    """A test fails if the page's script does, or if a dialog opens."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda note: "Security Policy" in note.text and faults.append(note.text))
    page.set_default_timeout(20_000)
    yield page
    page.close()
    assert not faults


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))

    def refused(self, *words):
        """One line that holds each of the words, and no result."""
        assert (self.status, self.out) == (2, ""), self
        (line,) = [each for each in self.err.splitlines() if not each.startswith("Preparing")]
        assert line.startswith("error: ")
        assert all(word in line for word in words), line


@pytest.fixture
def openset(capsys):
    """Runs a command in this process."""

    def call(*arguments):
        capsys.readouterr()
        return Outcome(run(list(map(str, arguments))), *capsys.readouterr())

    return call
