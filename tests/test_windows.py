"""What goes wrong only on Windows. These run everywhere, and ``make windows`` runs them there."""

import csv
import io
import shutil
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from programs import OPENSET

from openset.base.shell import quoted, quoted_for_windows

only_on_windows = pytest.mark.skipif(sys.platform != "win32", reason="other systems allow it")
ODD_MEMBERS = ["CON/aux.png", "c:/a:b.png", "dot./x.png", "dot./X.png", "x/a?.png", "x/a_.png"]


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        (r".\Rosé\m-1.openset", r".\Rosé\m-1.openset"),
        ("it's a&b", '"it\'s a&b"'),
        ("my photos\\", r'"my photos\\"'),
        (r"\\station\c$\a.png", r'"\\station\c$\a.png"'),
        ("$(date)`.png", '"`$(date)``.png"'),
        ('a"b\nc”', '"a""b`nc`”"'),
        ("", '""'),
    ],
)
def test_a_word_is_quoted_for_both_of_windows_shells(word, expected):
    assert quoted_for_windows(word) == expected


def test_this_systems_shell_gives_a_quoted_word_back():
    words = [r"models\my model.openset", "it's (a) & b;c", "my photos\\", "é^=,"]
    program = [sys.executable, "-c", "import sys; print(ascii(sys.argv[1:]))"]
    command = " ".join(map(quoted, program + words))
    assert subprocess.check_output(command, shell=True, text=True).strip() == ascii(words)


def test_a_zip_with_names_that_windows_forbids_is_drawn_and_sorted(openset, photos, tiny):
    pictures = sorted(photos.glob("test/red/*"))[: len(ODD_MEMBERS)]
    with zipfile.ZipFile("odd.zip", "w") as archive:
        for name, picture in zip(ODD_MEMBERS, pictures, strict=True):
            archive.writestr(name, picture.read_bytes())
    openset("fit", photos / "train/red", "-o", "m", "--method", "patch", *tiny)
    result = openset("predict", "m", "odd.zip", "--heatmaps", "heat", "--sort-into", "sorted")
    assert result.status == 0, result.err
    assert len([*Path("heat").glob("*/*.png")]) == len(ODD_MEMBERS)
    copies = {each.read_bytes() for each in Path("sorted").glob("*/*.png")}
    assert copies == {each.read_bytes() for each in pictures}
    assert openset("unsort", "sorted").status == 0
    assert not [*Path("sorted").iterdir()]


def test_redirected_rows_are_utf_8_with_one_line_end_each(model_file, photos):
    shutil.copy(photos / "test/red/00.png", "菊 é.png")
    output = subprocess.check_output([*OPENSET, "predict", model_file, "菊 é.png"])
    assert output.count(b"\r\n") == output.count(b"\r") == output.count(b"\n") == 2
    assert [row["path"] for row in csv.DictReader(io.StringIO(output.decode()))] == ["菊 é.png"]


def test_a_reader_that_stops_early_is_no_error(model_file):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*OPENSET, "info", model_file], **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_the_app_does_not_take_a_port_that_is_in_use(openset, tiny):
    with socket.socket() as other:
        other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        other.bind(("127.0.0.1", 0))
        other.listen()
        port = other.getsockname()[1]
        openset("app", "--no-browser", "--port", port, *tiny).refused("change --port")


@only_on_windows
def test_a_model_that_another_program_has_open_is_kept(openset, model_file):
    shutil.copy(model_file, "m")
    with Path("m").open("rb"):
        openset("rename", "m", "red", "pink").refused("close any program")
    assert [*Path().iterdir()] == [Path("m")]
    assert Path("m").read_bytes() == model_file.read_bytes()
    assert openset("rename", "m", "red", "pink").status == 0


@only_on_windows
def test_wildcards_and_a_backslash_before_a_quote_as_cmd_passes_them(model_file, photos):
    shutil.copytree(photos / "test/red", "my photos")

    def typed(line):
        command = " ".join(map(quoted, [*OPENSET, "predict", model_file]))
        return subprocess.run(f"{command} {line}", shell=True, capture_output=True, text=True)

    assert len(typed(r'"my photos\0?.png"').stdout.splitlines()) == 11
    assert "leave out the backslash" in typed(r'"my photos\" -o v.csv').stderr
