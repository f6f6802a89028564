"""Build the full wheel and the light one, and do the main job with each outside the checkout.

The light one gets an empty environment of its own. The full one borrows this one's dependencies.
Both download the default backbone, unless it is in the hub's cache.
"""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from made_up import write_classes

ROOT = Path(__file__).parents[1]
MOST_LIGHT_BYTES = 600e6
JOB = [
    "fit train -o m",
    "predict m test -o v.csv --report r.html",
    "audit train --report a.html",
    "export m -o m.onnx",
    "fit train/red -o p --method patch",
    "predict p test/stripes --regions r.json",
]


def run(*words, **options):
    return subprocess.run([*map(str, words)], text=True, **{"check": True, **options})


def novelty_from(project, folder):
    light, python = project != ROOT, folder / "env/bin/python"
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, project)
    venv.create(folder / "env", with_pip=True)
    flags = ["-c", ROOT / "constraints.txt"] if light else ["--no-deps"]
    run(python, "-m", "pip", "install", "-q", *flags, *folder.glob("*.whl"))
    if not light:
        own = next(folder.glob("env/lib/*/site-packages"))
        (own / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    write_classes(folder / "train", ["red", "blue"], 10, 0)
    write_classes(folder / "test", ["red", "stripes"], 3, 1)
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    here = {"cwd": folder, "env": environment | {"OPENSET_CACHE": str(folder / "cache")}}
    run(
        python, "-c", f"import openset; assert openset.__file__.startswith({str(folder)!r})", **here
    )
    for command in JOB:
        run(folder / "env/bin/openset", *command.split(), stdout=subprocess.DEVNULL, **here)
    training = ["fit", "train", "-o", "fd", "--method", "fd", "--steps", "2", "--size", "8"]
    trained = run(python, "-m", "openset", *training, check=False, capture_output=True, **here)
    assert "pip install ." in trained.stderr if light else not trained.returncode, trained.stderr
    if light:
        size = sum(each.lstat().st_size for each in (folder / "env").rglob("*"))
        print(f"The light install takes {size / 1e6:.0f} MB.")
        assert size <= MOST_LIGHT_BYTES
    return np.loadtxt(folder / "v.csv", delimiter=",", skiprows=1, usecols=3)


if __name__ == "__main__":
    with TemporaryDirectory() as first, TemporaryDirectory() as second:
        full, light = novelty_from(ROOT, Path(first)), novelty_from(ROOT / "lite", Path(second))
    np.testing.assert_allclose(light, full)
