"""The tiny backbone, prepared with PyTorch beforehand for tests that run without it.

    python tests/prepared.py FOLDER
    OPENSET_TEST_PREPARED=FOLDER pytest ...

openset exports a backbone once, and then takes it from its cache with no PyTorch. So the folder
holds the weights, and the exports that the tests' own caches start with.
"""

import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from made_up import write_classes, write_weights

from openset.cli import run

_NAMED = os.environ.get("OPENSET_TEST_PREPARED")
PREPARED = Path(_NAMED).resolve() if _NAMED else None
METHODS = ("auto", "frozen", "patch")  # each exports the backbone with other outputs


def resnet_in(folder):
    if PREPARED:
        return Path(shutil.copy(PREPARED / "test_resnet.safetensors", folder))
    return write_weights(folder, "test_resnet")


def new_cache(folder):
    if PREPARED:
        shutil.copytree(PREPARED / "exports", folder / "exports")
    return folder


def prepare(folder):
    shutil.rmtree(folder / "exports", ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["OPENSET_CACHE"] = str(folder)
    weights = write_weights(folder, "test_resnet")
    with TemporaryDirectory() as scratch:
        photos = write_classes(Path(scratch, "photos"), ["red"], 20, seed=0)
        for method in METHODS:
            fit = ["fit", photos, "-o", Path(scratch, method), "--method", method, "--no-cache"]
            assert run([*map(str, fit), "--backbone", str(weights), "--size", "32"]) == 0


if __name__ == "__main__":
    prepare(Path(sys.argv[1]))
