"""The time and memory of fitting and predicting, beside a peer's.

Each tool runs as whole processes on the CPU, with an empty cache. It fits the set's training
folder, predicts its test folder, and predicts one picture. "Fit again" is a fit after ten files
were added. "First use" is a fit of three pictures, which includes preparing the network if no
earlier row has. In brackets is the peer's figure over openset's. The AUROC needs unknown pictures.

It needs a peer, such as peer_pyod or peer_anomalib, and Linux or macOS.
"""

import csv
import os
import shlex
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score
from typer import Option

from benchmarks.helpers.command_line import OneSet, command
from benchmarks.helpers.markdown import print_row
from benchmarks.helpers.processes import OPENSET, Cost, run_measured

ADDED_FILES = 10
ROUNDS_OF_ONE_PICTURE = 3
DEFAULT_FLAGS = ("", "--preset fast")
HEADINGS = ("Fit", "Predict", "Both", "One image", "Fit again", "Memory, fit", "and predict")


class Openset:
    """The openset command, with some flags for its fit."""

    def __init__(self, flags):
        self.flags = shlex.split(flags)

    def fit(self, train, model, cache_flag="--no-cache"):
        flags = ["--device", "cpu", cache_flag, *self.flags]
        return run_measured(*OPENSET, "fit", train, "-o", model, *flags)

    def predict(self, model, test, out):
        return run_measured(*OPENSET, "predict", model, test, "-o", out, "--device", "cpu")

    def read_scores(self, out):
        with out.open() as file:
            return [float(row["novelty"]) for row in csv.DictReader(file)]


class Peer:
    """A command that takes 'fit FOLDER MODEL' and 'predict MODEL FOLDER OUT.csv'."""

    def __init__(self, command_line):
        self.words = shlex.split(command_line)

    def fit(self, train, model):
        return run_measured(*self.words, "fit", train, model)

    def predict(self, model, test, out):
        return run_measured(*self.words, "predict", model, test, out)

    def read_scores(self, out):
        return np.loadtxt(out)


class Job(NamedTuple):
    """What one tool's job cost. The AUROC is None if no test picture is unknown."""

    fit: Cost
    predict: Cost
    one_picture_seconds: float
    auroc: float | None

    def figures(self, refit_seconds):
        """List the figures in the order of HEADINGS, each with its unit."""
        return [
            (self.fit.seconds, "s"),
            (self.predict.seconds, "s"),
            (self.fit.seconds + self.predict.seconds, "s"),
            (self.one_picture_seconds, "s"),
            (refit_seconds, "s"),
            (self.fit.megabytes, "MB"),
            (self.predict.megabytes, "MB"),
        ]


def run_job(tool, scratch, test, is_unknown):
    model = scratch / f"{type(tool).__name__}.model"
    out = model.with_suffix(".csv")
    fit = tool.fit(scratch / "train", model)
    predict = tool.predict(model, test, out)
    auroc = roc_auc_score(is_unknown, tool.read_scores(out)) if any(is_unknown) else None
    one_picture = [tool.predict(model, scratch / "one", out) for _ in range(ROUNDS_OF_ONE_PICTURE)]
    return Job(fit, predict, min(cost.seconds for cost in one_picture), auroc)


def time_refit(tool, scratch):
    """Time a fit whose cache holds all but a few files, which the fit before it did not see."""
    train = scratch / "train"
    files = sorted(train.glob("*/*"))
    added = files[:: len(files) // ADDED_FILES][:ADDED_FILES]
    hidden_names = {file: file.with_name(f".{file.name}") for file in added}
    for file, hidden in hidden_names.items():
        file.rename(hidden)
    tool.fit(train, scratch / "model", "--cache")
    for file, hidden in hidden_names.items():
        hidden.rename(file)
    return tool.fit(train, scratch / "model", "--cache").seconds


def copy_inputs(train, known, test_files, scratch):
    """Fill train/ with the known classes, one/ with a test picture, and few/ with three."""
    for name in known:
        shutil.copytree(train / name, scratch / "train" / name)
    for name, files in (("one", test_files[:1]), ("few", test_files[:3])):
        (scratch / name / "a").mkdir(parents=True)
        for file in files:
            shutil.copy(file, scratch / name / "a")


def format_figure(value, unit):
    digits = 3 if unit == "s" else 4
    return f"{value:.{digits}g} {unit}"


@command(__doc__)
def main(
    data: OneSet,
    peer: Annotated[
        str, Option(metavar="COMMAND", help="Such as 'python -m benchmarks peer_pyod'.")
    ],
    classes: Annotated[
        str | None, Option(metavar="A,B", help="Learn only these, so that the rest are unknown.")
    ] = None,
    ours: Annotated[
        list[str] | None,
        Option(
            metavar="FLAGS",
            help="The flags of fit for one row; repeatable. By default a row has none, and a "
            "second row has '--preset fast'.",
        ),
    ] = None,
) -> None:
    train, test = data / "train", data / "test"
    known = classes.split(",") if classes else [path.name for path in train.iterdir()]
    test_files = sorted(test.glob("*/*"), key=str)
    is_unknown = [path.parent.name not in known for path in test_files]
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ |= {"CUDA_VISIBLE_DEVICES": "", "OPENSET_CACHE": str(scratch / "cache")}
        copy_inputs(train, known, test_files, scratch)

        peer_job = run_job(Peer(peer), scratch, test, is_unknown)
        peer_figures = peer_job.figures(refit_seconds=peer_job.fit.seconds)  # it has no cache
        peer_cells = [format_figure(value, unit) for value, unit in peer_figures]
        print_row("", *HEADINGS, "AUROC", "First use")
        print_row(*["---"] * (len(HEADINGS) + 3))
        print_row("peer", *peer_cells, peer_job.auroc or "", "")

        for flags in ours or DEFAULT_FLAGS:
            tool = Openset(flags)
            first_use = tool.fit(scratch / "few", scratch / "model").seconds
            job = run_job(tool, scratch, test, is_unknown)
            figures = job.figures(refit_seconds=time_refit(tool, scratch))
            cells = [
                f"{format_figure(value, unit)} ({peer_value / value:.1f}x)"
                for (value, unit), (peer_value, _) in zip(figures, peer_figures, strict=True)
            ]
            print_row(f"openset {flags}".strip(), *cells, job.auroc or "", f"{first_use:.0f} s")
