"""Sorting files by their verdicts, and undoing it."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from programs import KILLED_STATUS, OPENSET, running, until

from openset import OpensetError, OpensetWarning, load
from openset.model.verdict import Verdict
from openset.workflows.sorting import Sorter, unsort
from openset.workflows.sorting.names import folder_names


def contents(folder):
    files = (each for each in folder.rglob("[!.]*") if each.is_file())
    return {each.relative_to(folder).as_posix(): each.read_bytes() for each in files}


@pytest.fixture
def inbox(photos, tmp_path):
    shutil.copytree(photos / "test", tmp_path / "in")
    (tmp_path / "in/broken.png").write_text("no picture")
    return tmp_path / "in"


@pytest.mark.parametrize("move", [[], ["--move"]])
def test_each_file_lands_once_under_its_verdict_and_comes_back(move, inbox, model_file, openset):
    before, target = contents(inbox), inbox / "sorted"
    rows = openset("predict", model_file, inbox, "--sort-into", target, *move).rows
    openset("predict", model_file, inbox, "--sort-into", target, *move)
    placed = [
        (r["label"], Path(r["path"]).relative_to(inbox).as_posix()) for r in rows if r["label"]
    ]
    expected = [(label, before[name]) for label, name in placed]
    found = [(name.split("/")[0], content) for name, content in contents(target).items()]
    assert sorted(found) == sorted(expected)
    assert len(contents(inbox)) == 41 + 40 * (not move)
    assert "40 files" in openset("unsort", target).out
    assert contents(inbox) == before
    assert not any(target.iterdir())


def test_equal_names_and_the_users_own_files_are_kept(tmp_path):
    names = ["a/x.png", "b/x.png", "out/hat/x.png", "out/hat/x (2).png"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    sorter = Sorter(tmp_path / "out", ["hat"], move=True)
    for name in names[:2]:
        sorter.place(Verdict(path=str(tmp_path / name), label="hat"))
    assert sorted(contents(tmp_path / "out").values()) == sorted(map(str.encode, names))
    (tmp_path / "a/x.png").write_text("newer")
    with pytest.warns(OpensetWarning, match="another file now lies"):
        assert unsort(tmp_path / "out").done == 1
    assert sorted(contents(tmp_path).values()) == sorted(map(str.encode, [*names, "newer"]))


def test_no_class_name_leads_outside_or_shares_a_folder(tmp_path):
    classes = ["..", "../x", "/etc", "a\\b", "a/b", "A_B", "con", ".", " ", "é" * 300, "x\0", 7]
    names = [*folder_names(classes).values()]
    assert len({name.casefold() for name in names}) == len(classes) + 1
    for name in names:
        (tmp_path / name).mkdir()
    assert sorted(each.name for each in tmp_path.glob("[!.]*")) == sorted(names)


def test_a_class_folder_that_is_a_link_to_elsewhere_is_refused(tmp_path):
    (tmp_path / "hat").symlink_to(tmp_path.parent)
    with pytest.raises(OpensetError, match="leads outside"):
        Sorter(tmp_path, ["hat"], move=False)


def test_a_move_to_another_disk_keeps_the_content_and_the_date(tmp_path, monkeypatch):
    def rename(path, target, real=Path.rename):
        if path.parent == tmp_path:
            raise OSError(errno.EXDEV, "another disk")
        return real(path, target)

    monkeypatch.setattr(Path, "rename", rename)
    (source := tmp_path / "x.png").write_text("content")
    os.utime(source, (5, 5))
    target = Sorter(tmp_path / "out", ["a"], move=True).place(Verdict(path=str(source), label="a"))
    assert (target.read_text(), target.stat().st_mtime, source.exists()) == ("content", 5, False)


def test_a_kill_loses_nothing_and_the_next_run_finishes(inbox, model_file, openset, tmp_path):
    before, arguments = contents(inbox), ["predict", model_file, inbox, "--move"]
    arguments += ["--sort-into", tmp_path / "out"]
    kill = "import os; n = iter(range(9))\n"
    kill += "os.fsync = lambda _: next(n) > 6 and os.kill(os.getpid(), 9)"
    command = [sys.executable, "-c", f"{kill}; import openset.__main__", *arguments]
    assert subprocess.run(command, capture_output=True).returncode == KILLED_STATUS
    assert sorted(contents(tmp_path).values()) == sorted(before.values())
    openset(*arguments)
    assert sorted(contents(tmp_path).values()) == sorted(before.values())
    unsort(tmp_path / "out")
    assert contents(inbox) == before


def test_watch_sorts_what_arrives_into_its_own_folder(model_file, photos, tmp_path):
    shutil.copy(photos / "test/stripes/00.png", tmp_path)
    flags = ["--sort-into", tmp_path, "--move", "--patience", 1]
    with running(*OPENSET, "watch", model_file, tmp_path, *flags) as process:
        until(lambda: not (tmp_path / "00.png").exists())
        shutil.copy(photos / "test/stripes/01.png", tmp_path / "00.png")
        until(lambda: not (tmp_path / "00.png").exists())
        assert sorted(contents(tmp_path)) == ["unknown/00 (2).png", "unknown/00.png"]
        process.terminate()
        if sys.platform != "win32":  # there it is killed, and has no last word
            assert "Judged 2 files" in process.stderr.read()


def test_what_is_no_file_is_refused_before_any_work(model_file, photos, openset, tmp_path):
    archive = shutil.make_archive(tmp_path / "a", "zip", photos / "test/red")
    openset("predict", model_file, photos / "test", "--move").refused("--sort-into")
    openset("predict", model_file, archive, "--sort-into", tmp_path, "--move").refused("be moved")
    openset("unsort", photos).refused("nothing was sorted")
    assert len(load(model_file).inspect(archive, sort_into=tmp_path / "out")) == 10
    assert len(contents(tmp_path / "out")) == 10
