"""What each command replaces, without --force and with it."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer.main

from openset import OpensetError, load
from openset.cli import _app

MINE = b"path,label,reason\r\nx.jpg,scrap,cracked\r\n"


@pytest.fixture
def few(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(photos / "test/red", tmp_path / "few")


def test_every_command_that_writes_takes_the_flag():
    commands = typer.main.get_command(_app([])).commands
    without = {name for name, c in commands.items() if all(p.name != "force" for p in c.params)}
    assert without == {"app", "drift", "info"}


def test_a_users_file_is_replaced_only_by_force(few, model_file, tiny, openset):
    for *command, output in (
        ("predict", model_file, few, "-o", "out.csv"),
        ("predict", model_file, few, "--report", "out.html"),
        ("evaluate", model_file, few, "--report", "out.html"),
        ("audit", few, *tiny, "-o", "out.csv"),
        ("fit", few, *tiny, "-o", "out"),
        ("fit", few, *tiny, "-o", "model", "--suspects", "out.csv"),
    ):
        Path(output).write_bytes(MINE)
        refusal = openset(*command, output)
        assert refusal.status == 2
        assert "--force" in refusal.err
        assert Path(output).read_bytes() == MINE
        assert openset(*command, output, "--force").status == 0
        assert Path(output).read_bytes() != MINE


def test_predict_and_audit_replace_only_their_own(few, model_file, tiny, openset):
    for _ in range(2):
        assert openset("audit", few, *tiny, "-o", "a.csv", "--report", "a.html").status == 0
        assert openset("predict", model_file, few, "-o", "p.csv", "--report", "p.html").status == 0
    for flag, suffix in (("-o", "csv"), ("--report", "html")):
        openset("predict", model_file, few, flag, f"a.{suffix}").refused("an audit", "--force")
        openset("audit", few, *tiny, flag, f"p.{suffix}").refused("predict", "--force")


def test_force_replaces_no_folder_and_no_input(few, model_file, tiny, openset):
    Path("folder.csv").mkdir()
    Path("list.csv").write_text("path\nfew/00.png\n")
    rows = (f"{path.name},red\n" for path in sorted(few.iterdir()))
    (few / "metadata.csv").write_text("file_name,label\n" + "".join(rows))
    shutil.copy(few / "00.png", few / "maps.png")
    shutil.make_archive("packed", "zip", ".", "few")
    shutil.copy(model_file, "model")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    openset("predict", "model", few, "-o", "folder.csv", "--force").refused("a folder")
    for command in (
        ("predict", "model", "list.csv", "-o", "list.csv"),
        ("predict", "model", few, "--report", "model"),
        ("predict", "model", few, "--report", "few/01.png"),
        ("predict", "model", "packed.zip/few", "--report", "packed.zip"),
        ("export", "model", "-o", "model"),
        ("audit", few, *tiny, "-o", "few/metadata.csv"),
        ("fit", "list.csv", *tiny, "-o", "new", "--unknown", "few/maps.png", "--figures", few),
    ):
        if "--figures" in command and not find_spec("matplotlib"):  # as in the light install
            continue
        result = openset(*command, "--force")
        assert result.status == 2
        assert "one of the inputs" in result.err
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_python_takes_force_for_one_call(few, model_file):
    estimator = load(model_file)
    path = Path("mine")
    for write in (
        estimator.save,
        estimator.export,
        lambda path, **force: estimator.report(few, path, **force),
        lambda path, **force: estimator.report([few / "00.png"], path, y=["red"], **force),
    ):
        path.write_bytes(MINE)
        with pytest.raises(OpensetError, match="force=True"):
            write(path)
        assert path.read_bytes() == MINE
        write(path, force=True)
        assert path.read_bytes() != MINE
