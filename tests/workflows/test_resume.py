"""predict --resume."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest
from programs import KILLED_STATUS

from openset.model.file.reading import load_model
from openset.workflows.batch import Judging
from openset.workflows.journal import journal_for

# Killed as it comes to the 26th row.
KILLED = """
import os, openset.workflows.journal as journal
journal._SECONDS_BETWEEN_COMMITS, merged = 0, journal.Journal.merged
journal.Journal.merged = lambda *given: (
    row if number < 25 else os.kill(os.getpid(), 9) for number, row in enumerate(merged(*given))
)
import openset.__main__
"""


@pytest.fixture
def stopped(model_file, photos, tmp_path):
    def run(name):
        inputs = shutil.copytree(photos / "test", tmp_path / "in")
        (inputs / "blue/late.png").touch()
        (tmp_path / "out").mkdir()
        arguments = ["predict", model_file, inputs, "-o", tmp_path / "out" / name]
        assert (
            subprocess.run([sys.executable, "-c", KILLED, *arguments]).returncode == KILLED_STATUS
        )
        return arguments, inputs, arguments[-1]

    return run


@pytest.mark.parametrize("name", ["v.csv", "v.parquet"])
def test_a_killed_run_ends_with_each_input_once(name, stopped, openset, model_file, tmp_path):
    arguments, inputs, output = stopped(name)
    assert not output.exists()
    shutil.copy(inputs / "red/00.png", inputs / "blue/late.png")
    shutil.copy(inputs / "red/01.png", inputs / "a-newcomer.png")
    (inputs / "blue/03.png").unlink()
    result = openset(*arguments, "--resume", "--report", tmp_path / "r.html")
    assert (result.status, "24 of 41 were done before" in result.err) == (0, True)
    openset("predict", model_file, inputs, "-o", whole := tmp_path / name)
    read = getattr(pd, f"read_{output.suffix[1:]}")
    pd.testing.assert_frame_equal(read(output), read(whole))
    assert list(output.parent.iterdir()) == [output]


def test_another_rate_is_not_mixed_in(stopped, openset):
    arguments, *_ = stopped("v.csv")
    openset(*arguments, "--resume", "--false-alarm", 0.2).refused("another model or rate")
    assert "starting afresh" in openset(*arguments).err
    assert "0 of 41 were done before" in openset(*arguments, "--resume").err


def test_one_output_has_one_writer(openset, model_file, photos, tmp_path):
    arguments = ["predict", model_file, photos / "test"]
    with journal_for(
        output := tmp_path / "v.csv", Judging(load_model(model_file), 0.3), [], resume=False
    ):
        openset(*arguments, "-o", output).refused("another run is writing")
    openset(*arguments, "--resume").refused("-o")
    openset(*arguments, "-o", output, "--report", output).refused("two outputs")
    openset("fit", photos / "train", "-o", output, "--suspects", output).refused("two outputs")
