"""The run of ``predict`` that the command, the estimators and the app share."""

import shutil
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest

from openset import OpensetError, load
from openset.executors.executor import LocalExecutor
from openset.model.file.reading import load_model
from openset.workflows.batch import Judging
from openset.workflows.inspection import Inspection, Outputs, Tally


@pytest.fixture
def judging(model_file):
    return Judging(load_model(model_file), 0.05)


@pytest.fixture
def paths(photos, tmp_path):
    inbox = shutil.copytree(photos / "test", tmp_path / "in")
    return sorted(str(path) for path in inbox.rglob("*.png"))


def test_the_tally_counts_the_verdicts_that_were_received(judging, paths):
    Path(paths[3]).write_text("no picture")
    verdicts = []
    inspection = Inspection(judging, receive=verdicts.extend)
    outcome = inspection.run(paths, nullcontext(LocalExecutor()))
    assert [verdict.path for verdict in verdicts] == paths
    unknown = sum(bool(verdict.is_unknown) for verdict in verdicts)
    assert outcome.tally == Tally(known=len(paths) - unknown - 1, unknown=unknown, unreadable=1)


def test_the_report_comes_after_the_executor_is_left_and_the_files_move(judging, paths, tmp_path):
    events = []

    @contextmanager
    def executor():
        yield LocalExecutor()
        events.append("left the executor")

    def draw_report(model, gathered, false_alarm):
        assert sorted(gathered.paths) == paths
        assert all(Path(source).exists() for source in gathered.sources)
        events.append("drew the report")
        return b"page"

    outputs = Outputs(report=tmp_path / "r.html", sort_into=tmp_path / "sorted", move=True)
    outcome = Inspection(judging, outputs, draw_report=draw_report).run(paths, executor())
    assert events == ["left the executor", "drew the report"]
    assert outcome.page == outputs.report.read_bytes() == b"page"
    assert not any(Path(path).exists() for path in paths)


def test_a_refusal_comes_before_the_executor_starts(judging, paths, tmp_path):
    @contextmanager
    def executor():
        yield pytest.fail("the executor was started")

    inspection = Inspection(judging, Outputs(heatmaps=tmp_path / "maps"))
    with pytest.raises(OpensetError, match="patch"):
        inspection.run(paths, executor())


def test_files_that_are_all_sorted_stop_the_command_and_give_python_no_rows(
    openset, model_file, paths, tmp_path
):
    estimator = load(model_file)
    folder = tmp_path / "sorted"
    assert len(estimator.inspect(paths, sort_into=folder)) == len(paths)
    assert estimator.inspect(folder, sort_into=folder) == []
    openset("predict", model_file, folder, "--sort-into", folder).refused("already")
