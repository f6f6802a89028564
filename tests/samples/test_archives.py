"""Zip and tar archives as folders."""

import io
import os
import tarfile
import zipfile
from pathlib import Path

import pytest

from openset.base.errors import OpensetError, OpensetWarning, UnreadableError
from openset.modalities.graph.reading import read_graph
from openset.modalities.registry import FileSelector
from openset.samples import archives
from openset.samples.files import open_file
from openset.samples.folders import find_as, find_classes, find_inputs


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pack(name, members):
    """Write an archive. In a tar, a text in place of the bytes makes a link."""
    if name.endswith(".zip"):
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            for member, content in members.items():
                archive.writestr(member, content)
        return name
    with tarfile.open(name, "w:" + name.partition(".tar")[2].lstrip(".")) as archive:
        for member, content in members.items():
            info = tarfile.TarInfo(member)
            if isinstance(content, str):
                info.type, info.linkname, content = tarfile.SYMTYPE, content, b""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return name


def content(name):
    with open_file(name) as file:
        return file.read()


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz", "a.tar.xz"])
def test_an_archive_is_read_as_its_folder_would_be(name):
    pack(name, {"./w/é/1.png": b"one", "w\\b\\2.png": b"two", "__MACOSX/w/._1.png": b""})
    with pytest.warns(OpensetWarning, match=f"took {name}/w "):
        found = find_classes(name, FileSelector())
    assert found.ids == [f"{name}/w/b/2.png", f"{name}/w/é/1.png"]
    assert found.label_names == ["b", "é"]
    assert [*map(content, found.ids)] == [b"two", b"one"]
    assert find_inputs([name], FileSelector()).ids == found.ids
    assert find_classes(f"{name}/w/b", FileSelector()).label_names == ["b"]
    assert find_as("x", [found.ids[0], f"{name}/w/é"], FileSelector()).ids == found.ids


def test_an_archive_of_files_is_one_class_and_may_hold_graphs_and_lists():
    pack("calls.tar.gz", {"1.edgelist": b"a b\nb c", "2.edgelist": b"a b"})
    assert find_classes("calls.tar.gz", FileSelector()).label_names == ["calls", "calls"]
    assert len(read_graph("calls.tar.gz/1.edgelist").callers) == 2
    pack("a.zip", {"x/1.png": b"one", "list.csv": b"path,label\nx/1.png,hat"})
    found = find_classes("a.zip/list.csv", FileSelector())
    assert (found.ids, found.label_names) == (["a.zip/x/1.png"], ["hat"])


def test_names_and_links_stay_inside():
    Path("outside.png").write_bytes(b"outside")
    members = {"../1.png": b"one", "/2.png": b"two", "3.png": "1.png", "4.png": "../outside.png"}
    paths = find_inputs([pack("a.tar", members)], FileSelector()).ids
    assert paths == [f"a.tar/{number}.png" for number in "1234"]
    assert [*map(content, paths[:3])] == [b"one", b"two", b"one"]
    with pytest.raises(UnreadableError, match="link to no file of the archive"):
        content(paths[3])
    assert sorted(os.listdir()) == ["a.tar", "outside.png"]  # noqa: PTH208


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_limits(name, monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBER_BYTES", 10)
    monkeypatch.setattr(archives, "MAX_MEMBERS", 2)
    pack(name, {"1.png": bytes(11), "2.png": b"two"})
    assert content(f"{name}/2.png") == b"two"
    with pytest.raises(UnreadableError, match="MiB; unpack"):
        content(f"{name}/1.png")
    with pytest.raises(OpensetError, match="over 100 times its size; unpack"):
        find_inputs([pack(name, {"1.png": bytes(10**6)})], FileSelector())
    with pytest.raises(OpensetError, match="over 2 files"):
        find_inputs([pack(name, {f"{n}.png": b"" for n in range(3)})], FileSelector())


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz"])
def test_a_broken_download_is_refused(name):
    whole = Path(pack(name, {"1.png": os.urandom(20_000), "2.png": b"two"})).read_bytes()
    Path(name).write_bytes(whole[:10_000])
    with pytest.raises(OpensetError, match=f"cannot read {name}"):
        find_classes(name, FileSelector())
