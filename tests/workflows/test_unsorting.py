"""Sorting and undoing it, while the user rearranges folders and runs are killed."""

import errno
import json
import os
import re
import shutil
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from openset import OpensetWarning
from openset.model.verdict import Verdict
from openset.workflows.sorting import RECORD, Sorter, origins, paths_after_sorting, unsort

RECORDS = Path(__file__).parents[1] / "formats/sorting"
FILES = {"new/a/x.png": "first", "new/b/x.png": "other", "new/y.png": "third"}


@pytest.fixture(autouse=True)
def _no_wait_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def contents(folder, pattern="[!.]*"):
    files = (each for each in folder.rglob(pattern) if each.is_file())
    return {each.relative_to(folder).as_posix(): each.read_text() for each in files}


def sort(project, *, move=True, label="hat", paths=None, into="sorted"):
    sorter = Sorter(project / into, ["hat", "shoe"], move=move)
    paths = paths or sorted(project.glob("new/**/*.png"))
    sources = sorter.unsorted([str(path) for path in paths])
    sorter.place_all([Verdict(path=source, label=label) for source in sources])


def refile(project, name, new_name):
    (project / "sorted" / new_name).parent.mkdir(parents=True, exist_ok=True)
    (project / "sorted" / name).rename(project / "sorted" / new_name)


@pytest.fixture
def project(tmp_path):
    return write(tmp_path / "project", FILES)


@pytest.mark.parametrize("move", [False, True])
def test_files_that_were_refiled_renamed_or_swapped_go_back(project, move):
    sort(project, move=move)
    refile(project, "hat/x.png", "mine/deep/renamed.png")
    refile(project, "hat/x (2).png", "hat/x.png")
    assert unsort(project / "sorted").done == 3
    assert contents(project, "*") == FILES


def test_a_file_that_was_edited_goes_back_but_an_edited_copy_stays(project):
    sort(project, paths=[project / "new/y.png"])
    sort(project, move=False, paths=[project / "new/a/x.png"])
    write(project, {"sorted/hat/y.png": "cropped", "sorted/hat/x.png": "rotated"})
    with pytest.warns(OpensetWarning, match="another file now lies"):
        assert unsort(project / "sorted").done == 1
    assert contents(project) == FILES | {"new/y.png": "cropped", "sorted/hat/x.png": "rotated"}


def test_the_users_own_twin_of_a_copy_is_not_deleted(project):
    write(project, {"sorted/mine/y.png": "third"})
    sort(project, move=False)
    (project / "sorted/hat/y.png").unlink()
    unsort(project / "sorted")
    assert contents(project) == FILES | {"sorted/mine/y.png": "third"}


def test_the_record_keeps_a_file_that_is_missing(project, openset):
    sort(project)
    (project / "sorted/hat/y.png").rename(project / "away.png")
    result = openset("unsort", project / "sorted")
    assert (result.status, result.out) == (1, "Undid the sorting of 2 files.\n")
    assert "y.png: it is no longer in the sorted folder" in result.err
    (project / "away.png").rename(project / "sorted/away.png")
    assert openset("unsort", project / "sorted").status == 0
    assert contents(project, "*") == FILES


@pytest.mark.parametrize("move", [False, True])
@pytest.mark.parametrize("name_is_used_again", [False, True])
def test_a_renamed_project_gets_its_files_back(project, move, name_is_used_again):
    sort(project, move=move)
    renamed = project.rename(project.with_name("renamed"))
    if name_is_used_again:
        (project / "new/a").mkdir(parents=True)
        (project / "sorted").mkdir()
    (path,) = paths_after_sorting(renamed / "sorted", [str(renamed / "new/y.png")])
    assert Path(path).read_text() == "third"
    assert unsort(renamed / "sorted").done == 3
    assert contents(renamed, "*") == FILES
    assert project.exists() == name_is_used_again


@pytest.mark.parametrize("place", ["project/monday", "archive/sorted", "archive/2024/monday"])
def test_a_sorted_folder_that_was_moved_alone_sends_its_files_home(project, tmp_path, place):
    sort(project)
    (tmp_path / "archive/new").mkdir(parents=True)
    (tmp_path / place).parent.mkdir(exist_ok=True)
    unsort((project / "sorted").rename(tmp_path / place))
    assert contents(project, "*") == FILES


def test_a_deleted_source_folder_is_made_again_but_not_a_renamed_one(project):
    sort(project)
    (project / "new").rename(project / "inbox")
    with pytest.warns(OpensetWarning, match="seems to have become .*inbox"):
        assert unsort(project / "sorted").done == 0
    assert not (project / "new").exists()
    shutil.rmtree(project / "inbox")
    unsort(project / "sorted")
    assert contents(project, "*") == FILES


@pytest.mark.parametrize("original_first", [False, True])
def test_a_backup_of_the_project_is_undone_within_itself(project, tmp_path, original_first):
    sort(project)
    backup = shutil.copytree(project, tmp_path / "backup")
    if original_first:
        unsort(project / "sorted")
        (project / "sorted").rmdir()
    before = contents(project, "*")
    assert unsort(backup / "sorted").done == 3
    assert contents(backup, "*") == FILES
    assert contents(project, "*") == before


@pytest.mark.parametrize("move", [False, True])
@pytest.mark.parametrize("place", ["project/backup", "disk/sorted"])
def test_a_backup_of_the_sorted_folder_alone_is_left_whole(project, tmp_path, move, place):
    sort(project, move=move)
    backup = shutil.copytree(project / "sorted", tmp_path / place)
    before = contents(tmp_path)
    with pytest.warns(OpensetWarning, match="this is a copy of"):
        assert unsort(backup).done == 0
    assert contents(tmp_path) == before
    assert (backup / RECORD).exists()


def test_a_source_on_another_drive_goes_back(project, monkeypatch):
    def relpath(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    with monkeypatch.context() as patch:
        patch.setattr(origins.os.path, "relpath", relpath)
        sort(project)
    unsort((project / "sorted").rename(project / "monday"))
    assert contents(project, "*") == FILES


@pytest.mark.parametrize("move", [False, True])
@pytest.mark.parametrize("label", ["hat", "shoe"])
def test_sorting_what_was_copied_leaves_one_of_each(project, move, label):
    sort(project, move=False)
    refile(project, "hat/y.png", "mine/y.png")
    sort(project, move=move, label=label)
    expected = {f"{label}/x.png": "first", f"{label}/x (2).png": "other", "mine/y.png": "third"}
    assert contents(project / "sorted") == expected
    assert len(contents(project / "new")) == (0 if move else 3)
    assert unsort(project / "sorted").done == 3
    assert contents(project, "*") == FILES


def test_a_refiled_file_is_not_sorted_again(project):
    sort(project, into="new/sorted")
    refile(project / "new", "hat/y.png", "shoe/y.png")
    before = contents(project)
    sort(project, into="new/sorted")
    assert contents(project) == before


@pytest.mark.parametrize("move", [False, True])
def test_a_file_that_is_reached_twice_is_sorted_once(project, move):
    try:
        (project / "latest").symlink_to("new/a", target_is_directory=True)
        (project / "link.png").symlink_to("new/a/x.png")
    except OSError:
        pytest.skip("this system makes no links")
    names = ["link.png", "latest/x.png", "new/a/x.png", "new/b/../a/x.png"]
    sort(project, move=move, paths=[project / name for name in names])
    assert contents(project / "sorted") == {"hat/x.png": "first"}
    (path,) = paths_after_sorting(project / "sorted", [str(project / "latest/x.png")])
    assert Path(path).read_text() == "first"
    (project / "latest").unlink()
    assert unsort(project / "sorted").done == 1
    assert contents(project / "new") == {k.removeprefix("new/"): v for k, v in FILES.items()}


def test_equal_names_take_no_more_looks_at_the_disk_as_they_grow_many(tmp_path, monkeypatch):
    write(tmp_path, {f"new/{number}/x.png": str(number) for number in range(100)})
    looks = count()
    real = os.path.lexists
    monkeypatch.setattr(os.path, "lexists", lambda path: (next(looks), real(path))[1])
    sort(tmp_path)
    assert len(contents(tmp_path / "sorted")) == 100
    assert 100 <= next(looks) < 1000  # trying each number from the start would take 5,000


class Killed(BaseException):
    pass


@contextmanager
def killed_after(operations):
    """Let so many changes reach the disk and then none, so that no cleaning up happens either."""
    done = count()

    def failing(real):
        def call(*arguments, **keywords):
            is_lock = str(arguments[0]).endswith(".lock")  # the system frees a dead run's locks
            if not is_lock and next(done) >= operations:
                raise Killed
            return real(*arguments, **keywords)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("rename", "replace", "unlink", "mkdir", "rmdir", "fsync", "utime"):
            patch.setattr(os, name, failing(getattr(os, name)))
        patch.setattr(shutil, "copyfileobj", failing(shutil.copyfileobj))
        yield


@pytest.mark.parametrize("way", ["copy", "move", "copy, then move", "move to another disk"])
@pytest.mark.parametrize("runs", ["sort, sort", "sort, unsort", "unsort, unsort"])
def test_the_next_run_mends_a_kill_at_any_moment(tmp_path, monkeypatch, way, runs):
    def rename(source, target, real=os.rename):
        if ("sorted" in Path(source).parts) != ("sorted" in Path(target).parts):
            raise OSError(errno.EXDEV, "another disk")
        real(source, target)

    if way == "move to another disk":
        monkeypatch.setattr(os, "rename", rename)
    move = way != "copy"
    files = {name: FILES[name] for name in ("new/a/x.png", "new/b/x.png")}
    for operations in count():
        project = write(tmp_path / str(operations), files)
        if way == "copy, then move":
            sort(project, move=False)
        if runs == "unsort, unsort":
            sort(project, move=move)
        try:
            with killed_after(operations):
                if runs.startswith("sort"):
                    sort(project, move=move)
                else:
                    unsort(project / "sorted")
            break
        except Killed:
            assert set(contents(project).values()) == set(files.values())
        if runs == "sort, sort":
            sort(project, move=move)
            assert sorted(contents(project / "sorted").values()) == sorted(files.values())
            assert len(contents(project / "new")) == (0 if move else 2)
        if (project / "sorted" / RECORD).exists():
            unsort(project / "sorted")
            assert contents(project, "*") == files
        assert contents(project) == files
    assert operations >= 4


def saved_project(folder, form):
    """Lay out the files of a record that was saved in /project."""
    saved = (RECORDS / f"{form}.jsonl").read_text()
    record = re.sub(r'"/project/([^"]*)"', lambda path: json.dumps(str(folder / path[1])), saved)
    sorted_files = {"sorted/hat/moved.png": "moved.png", "sorted/hat/copied.png": "copied.png"}
    write(folder, {f"sorted/{RECORD}": record, "new/copied.png": "copied.png", **sorted_files})


@pytest.mark.parametrize("form", [1, 2])
@pytest.mark.parametrize("left_by_a_kill", [{}, {"new/moved.png": ""}])
def test_a_saved_record_of_each_form_is_undone(tmp_path, form, left_by_a_kill):
    saved_project(tmp_path, form)
    write(tmp_path, left_by_a_kill)
    assert unsort(tmp_path / "sorted").done == 2
    assert contents(tmp_path, "*") == {"new/moved.png": "moved.png", "new/copied.png": "copied.png"}


def test_a_sort_that_an_older_release_left_half_done_goes_on(tmp_path):
    saved_project(tmp_path, 1)
    write(tmp_path, {"new/moved.png": "moved.png", "sorted/hat/moved.png": ""})
    sort(tmp_path)
    assert sorted(contents(tmp_path)) == ["sorted/hat/copied.png", "sorted/hat/moved.png"]
    assert unsort(tmp_path / "sorted").done == 2
    assert contents(tmp_path, "*") == {"new/moved.png": "moved.png", "new/copied.png": "copied.png"}
