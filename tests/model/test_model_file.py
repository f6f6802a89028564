"""Model files: repeatable, refused when damaged, and never lost."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from programs import KILL, KILLED_STATUS

from openset import load
from openset.base.archive import pack_arrays, read_archive, unpack_arrays, write_archive
from openset.model.verdict import COLUMNS

FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
KILLED = "import os; os.fsync = lambda _: os.kill(os.getpid(), {})"


def test_the_same_seed_gives_the_same_file(openset, model_file, photos, tiny, tmp_path):
    for seed in (0, 1):
        path = tmp_path / f"{seed}.openset"
        openset("fit", photos / "train", "-o", path, *tiny, "--seed", seed, "--no-cache")
    assert (tmp_path / "0.openset").read_bytes() == model_file.read_bytes()
    arrays = [read_archive(tmp_path / f"{n}.openset")["arrays.safetensors"] for n in (0, 1)]
    assert arrays[0] != arrays[1]


def test_loading_and_saving_loses_nothing(model_file, tmp_path):
    load(model_file).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == model_file.read_bytes()


def test_arrays_that_are_not_contiguous_survive():
    array = np.arange(12.0).reshape(3, 4).T
    np.testing.assert_array_equal(unpack_arrays(pack_arrays({"a": array}))["a"], array)


def test_damage_is_refused(openset, model_file, tmp_path):
    content, path = model_file.read_bytes(), tmp_path / "m"
    middle = len(content) // 2
    flipped = content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
    for damaged in (b"", b"hello", content[:middle], flipped):
        path.write_bytes(damaged)
        openset("info", path).refused("is damaged or not an openset model", "copy it again")
    members = read_archive(model_file)
    for changed in ({"examples.json": b"[]"}, {"manifest.json": b"[]"}, {"manifest.json": b"{}"}):
        write_archive(path, members | changed)
        openset("info", path).refused("is damaged")


def test_a_newer_file_asks_for_an_upgrade(openset, model_file, tmp_path):
    members = read_archive(model_file)
    manifest = json.loads(members["manifest.json"])
    for change in (
        {"format_version": 99},
        {"config": manifest["config"] | {"chosen_scorer": "future"}},
        {"modality": "sounds"},
    ):
        changed = {"manifest.json": json.dumps(manifest | change).encode()}
        write_archive(tmp_path / "m", members | changed)
        openset("info", tmp_path / "m").refused("newer than", "upgrade openset")


@pytest.mark.parametrize("command", ["fit", "predict"])
@pytest.mark.parametrize(
    ("mishap", "status"),
    [
        (FULL_DISK, 2),
        (KILLED.format(signal.SIGTERM), 128 + signal.SIGTERM),
        (KILLED.format(KILL), KILLED_STATUS),
    ],
    ids=["full disk", "terminated", "killed"],
)
def test_a_mishap_leaves_the_old_file(command, mishap, status, model_file, photos, tiny, tmp_path):
    old = tmp_path / "old.csv"
    before = model_file.read_bytes() if command == "fit" else ",".join(COLUMNS).encode()
    old.write_bytes(before)
    arguments = [photos / "train", *tiny] if command == "fit" else [model_file, photos / "test"]
    program = [sys.executable, "-c", f"{mishap}; from openset.cli import main; main()"]
    result = subprocess.run(
        [*program, command, *map(str, arguments), "-o", old, "--no-cache"], capture_output=True
    )
    assert (result.returncode, old.read_bytes()) == (status, before)
    assert b"Traceback" not in result.stderr
    assert status == KILLED_STATUS or {p.suffix for p in tmp_path.iterdir()} <= {".csv", ".journal"}
