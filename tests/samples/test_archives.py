"""Zip and tar archives as folders."""

import io
import os
import struct
import tarfile
import zipfile
import zlib
from pathlib import Path

import pytest
from made_up import native

from openset.base.errors import OpensetError, OpensetWarning, UnreadableError
from openset.modalities.graph.reading import read_graph
from openset.modalities.registry import FileSelector
from openset.samples import archives, paths, zips
from openset.samples.files import open_file
from openset.samples.folders import find_classes
from openset.samples.inputs import find_inputs
from openset.samples.one_label import find_as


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
    assert (found.ids, found.label_names) == (native("a.zip/x/1.png"), ["hat"])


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


def pack_raw(names, extra=b""):
    """Write a zip whose names are these bytes, without the UTF-8 flag. Each file holds its name."""
    stand_ins = [chr(ord("A") + at) * len(name) for at, name in enumerate(names)]
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for stand_in, name in zip(stand_ins, names, strict=True):
            member = zipfile.ZipInfo(stand_in)
            member.extra = extra
            archive.writestr(member, name)
    whole = Path("a.zip").read_bytes()
    for stand_in, name in zip(stand_ins, names, strict=True):
        whole = whole.replace(stand_in.encode(), name)
    Path("a.zip").write_bytes(whole)
    return "a.zip"


@pytest.fixture
def western(monkeypatch):
    monkeypatch.setattr(zips, "_USUAL_CODE_PAGE", "cp850")
    monkeypatch.delenv(zips.ENCODING_VARIABLE, raising=False)


def test_utf8_names_need_no_flag():
    found = find_classes(pack_raw(["猫/1.png".encode(), "é/2.png".encode()]), FileSelector())
    assert found.classes == ["é", "猫"]


def test_names_in_a_code_page_are_read_and_pointed_out(western):
    names = [name.encode("cp850") for name in ("Größe/1.png", "Grüße/1.png")]
    with pytest.warns(OpensetWarning, match="if 'Größe/1.png' is misspelled, set OPENSET_ZIP"):
        found = find_classes(pack_raw(names), FileSelector())
    assert found.label_names == ["Größe", "Grüße"]
    assert [*map(content, found.ids)] == names


def test_a_letter_is_never_taken_for_a_backslash(western, monkeypatch):
    pack_raw([name.encode("cp932") for name in ("表面/1.png", "裏面/1.png")])
    with pytest.raises(OpensetError, match="set OPENSET_ZIP_ENCODING"):
        find_classes("a.zip", FileSelector())
    monkeypatch.setenv("OPENSET_ZIP_ENCODING", "cp932")
    assert find_classes("a.zip", FileSelector()).classes == ["表面", "裏面"]


@pytest.mark.parametrize(("written_for", "meant"), [(b"???/1.png", "кот"), (b"stale", "???")])
def test_the_unicode_path_counts_where_it_is_up_to_date(written_for, meant):
    field = struct.pack("<BI", 1, zlib.crc32(written_for)) + "кот/1.png".encode()
    pack_raw([b"???/1.png"], struct.pack("<HH", 0x7075, len(field)) + field)
    assert find_classes("a.zip", FileSelector()).classes == [meant]


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_files_whose_names_come_out_alike_are_all_kept(kind):
    names = [b"x/1.png", b"x\\1.png", b"../x/1.png", b"x/1 (2).png"]
    if kind == "zip":
        names.append(names[0])
    name = pack_raw(names) if kind == "zip" else pack("a.tar", {n.decode(): n for n in names})
    with pytest.warns(OpensetWarning, match=r"name of another, read as x/1 \(3\)\.png"):
        found = find_inputs([name], FileSelector())
    assert sorted(map(content, found.ids)) == sorted(names)


def test_too_many_members_are_refused_before_the_directory_is_parsed(monkeypatch):
    pack("a.zip", {f"{n}.png": b"" for n in range(3)})
    monkeypatch.setattr(archives, "MAX_MEMBERS", 2)
    monkeypatch.delattr(zipfile, "ZipFile")
    with pytest.raises(OpensetError, match="over 2 files"):
        find_inputs(["a.zip"], FileSelector())


@pytest.mark.filterwarnings("ignore::openset.OpensetWarning")
@pytest.mark.parametrize("data", ["a.zip", "a.zip\\", "a.zip//", "a.zip\\w\\"])
@pytest.mark.parametrize(
    "members",
    [
        {"w/cat/1.png": b"", "w/dog/2.png": b""},
        {"w/1.png": b"", "w/2.png": b"", "w/metadata.csv": b"file,label\n1.png,cat\n2.png,dog"},
        {"w/1.png": b"", "w/2.png": b"", "w/classes.txt": b"cat\ndog"}
        | {"w/1.txt": b"0 .5 .5 .1 .1", "w/2.txt": b"1 .5 .5 .1 .1"},
    ],
)
def test_an_archive_named_as_on_windows(data, members, monkeypatch):
    monkeypatch.setattr(paths, "SEPARATORS", "\\/")
    pack("a.zip", members)
    assert find_classes(data, FileSelector()).label_names == ["cat", "dog"]
