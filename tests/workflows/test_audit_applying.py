"""Reviewing an audit's findings, and carrying them out without ever losing a file."""

import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from made_up import picture, write_classes
from PIL import Image

from openset import OpensetWarning, audit
from openset.modalities.registry import FileSelector
from openset.samples.folders import find_classes
from openset.web.audit import page as audit_page
from openset.workflows.audit import COLUMNS
from openset.workflows.sorting import Sorter, files

PLANTED = {
    ("set/train/green/red.png", "label"),
    ("set/train/red/=copy.png", "duplicate"),
    ("set/train/red/second copy.png", "duplicate"),
    ("set/test/green/leak.png", "leak"),
    ("set/train/red/black.png", "quality"),
    ("set/train/red/broken.png", "unreadable"),
}


def contents(folder="set"):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.fixture(scope="module")
def audited(resnet, tmp_path_factory):
    top = tmp_path_factory.mktemp("audited")
    train = write_classes(top / "set/train", ["red", "green"], 10, seed=0)
    test = write_classes(top / "set/test", ["red", "green"], 2, seed=1)
    Image.fromarray(picture("red", np.random.default_rng(2))).save(train / "green/red.png")
    shutil.copy(train / "red/00.png", train / "red/=copy.png")
    shutil.copy(train / "red/00.png", train / "red/second copy.png")
    shutil.copy(train / "green/01.png", test / "green/leak.png")
    Image.new("RGB", (48, 40)).save(train / "red/black.png")
    (train / "red/broken.png").write_text("?")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(top)
        rows = audit("set", backbone=resnet, size=32)
    rows = [row for row in rows if (Path(row["path"]).as_posix(), row["issue"]) in PLANTED]
    assert len(rows) == len(PLANTED)
    return top, rows


@pytest.fixture
def rows(audited, tmp_path, monkeypatch):
    """The planted faults' rows, in a working folder that holds a fresh copy of the set."""
    shutil.copytree(audited[0] / "set", tmp_path / "set")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    return [dict(row) for row in audited[1]]


def only(rows, issue):
    return [row for row in rows if row["issue"] == issue]


def saved(rows, name="reviewed.csv"):
    """Save the rows as a European spreadsheet does, with a column of the user's own."""
    with Path(name).open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, [*COLUMNS, "notes"], delimiter=";")
        writer.writeheader()
        writer.writerows([*rows, {}])
    return name


def test_a_review_cleans_the_folder_and_is_undone(rows, openset):
    before = contents()
    for _ in range(2):
        outcome = openset("audit", "set", "--apply", saved(rows))
        assert outcome.status == 0
        assert "Refiled 1 file, moved 5 aside, and skipped 0" in outcome.out
    assert Path("set/train/red/red.png").exists()
    with pytest.warns(OpensetWarning, match="took"):
        assert len(find_classes("set", FileSelector())) == 21
    kept = [content for path, content in contents().items() if path.suffix == ".png"]
    assert sorted(kept) == sorted(filter(None, before.values()))
    assert openset("unsort", "set").status == 0
    assert contents() == before


def test_several_folders_are_cleaned_from_another_working_folder(rows, monkeypatch, tmp_path):
    monkeypatch.chdir("set/train")
    outcomes = audit([".", tmp_path / "set/test"], apply=rows)
    assert all(Path(each["new_path"]).is_file() for each in outcomes)
    assert (tmp_path / "set/test/.openset-aside/leak/green/leak.png").exists()


def test_changed_files_and_those_outside_are_skipped(rows, openset):
    Path("set/train/red/black.png").write_bytes(b"a new photo")
    Path("set/train/red/00.png").unlink()
    only(rows, "label")[0]["related"] = "../../out"
    before = contents()
    chosen = [row for row in rows if row["issue"] != "unreadable"]
    outcome = openset("audit", "set/train", "--apply", saved(chosen))
    assert outcome.status == 1
    for words in ("has changed since", "was to stay", "outside", "no folder for the class"):
        assert words in outcome.err
    assert contents() == before


def test_one_copy_of_a_set_always_stays(rows):
    copies = only(rows, "duplicate")
    keeper = copies[0] | {"path": copies[0]["keep"], "issue": "quality", "keep": None}
    with pytest.warns(OpensetWarning, match="stays in place of its copies"):
        outcomes = audit("set", apply=[keeper, *(row | {"issue": "quality"} for row in copies)])
    assert [each["action"] for each in outcomes] == ["skipped", "moved aside", "moved aside"]


@pytest.mark.parametrize("step", range(3))
@pytest.mark.parametrize("resumed", [False, True])
def test_a_killed_run_is_finished_or_undone(step, resumed, rows, openset, monkeypatch):
    before = contents()
    moves = iter([files.move] * step)

    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(files, "move", lambda *paths: next(moves, killed)(*paths))
        with pytest.raises(KeyboardInterrupt):
            audit("set", apply=rows)
    if resumed:
        assert all(Path(each["new_path"]).is_file() for each in audit("set", apply=rows))
    assert openset("unsort", "set").status == 0
    assert contents() == before


def test_reviews_are_undone_in_turn_and_apart_from_a_sort(rows, openset):
    Path("new.png").write_bytes(b"sorted")
    Sorter(Path("set"), ["other"], move=True).put("new.png", "other")
    before = contents()
    (refiled,) = audit("set", apply=only(rows, "label"))
    audit("set", apply=[only(rows, "label")[0] | {"path": refiled["new_path"], "issue": "outlier"}])
    assert openset("unsort", "set").status == 0
    assert contents() == before
    assert openset("unsort", "set").status == 0
    assert Path("new.png").exists()


def test_undoing_never_takes_the_kept_copy_for_a_deleted_one(rows, openset):
    audit("set", apply=only(rows, "leak"))
    shutil.rmtree("set/.openset-aside")
    assert openset("unsort", "set").status == 1
    assert Path("set/train/green/01.png").exists()


def test_a_bad_review_moves_nothing(rows, openset):
    before = contents()
    Path("short.csv").write_text("path,issue\nset/train/red/00.png,outlier\n")
    openset("audit", "set", "--apply", "short.csv").refused("sha256")
    openset("audit", "set", "--apply", saved([*rows, rows[0] | {"issue": "?"}])).refused("'?'")
    openset("audit", "short.csv", "--apply", saved(rows)).refused("no folder")
    openset("audit", "set", "--apply", saved(rows), "-o", "a.csv").refused("-o")
    assert openset("audit", "set", "--apply", saved([])).status == 0
    assert contents() == before


def test_the_page_saves_what_was_accepted(rows, openset, tiny, page):
    openset("audit", "set", "--report", "audit.html", *tiny)
    page.goto(Path("audit.html").resolve().as_uri())
    page.click("#duplicate .enlarge")
    page.dblclick("#review .reject")
    assert "2 of 2" in page.inner_text("#review")
    page.keyboard.press("a")
    page.click("#leak .accept-all")
    page.reload()
    assert "2 accepted, 1 rejected" in page.inner_text("#tally")
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as("REVIEWED.csv")
    assert "openset audit set --apply REVIEWED.csv" in page.inner_text("#next")
    assert openset("audit", "set", "--apply", "REVIEWED.csv").status == 0
    aside = {path.name for path in Path("set/.openset-aside").rglob("*.png")}
    assert aside == {"second copy.png", "leak.png"}


def test_the_page_says_what_it_did_not_check_or_show(rows, openset, tiny, page, monkeypatch):
    monkeypatch.setattr(audit_page, "_PICTURE_BYTES", 1)
    monkeypatch.setattr(audit_page, "_MOST_LISTED", 1)
    for number in range(5):
        Path(f"set/train/red/0{number + 1}.png").unlink()
    openset("audit", "set/train/red", "--report", "audit.html", *tiny)
    page.goto(Path("audit.html").resolve().as_uri())
    unchecked = page.locator("#counts .unchecked").all_inner_texts()
    assert len(unchecked) == 3
    assert "out of place: it takes 12" in unchecked[0]
    assert "the surest 1 of 2" in page.inner_text("#duplicate")
    assert "no room for the pictures of 1 finding" in page.inner_text("#duplicate")
