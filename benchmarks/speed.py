"""openset beside a peer as whole processes on the CPU: time, ratio, peak memory and AUROC."""

import argparse
import csv
import os
import shlex
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from processes import OPENSET, measure
from sklearn.metrics import roc_auc_score
from tasks import show

ADDED, COLD_ROUNDS = 10, 3


class Ours:
    def __init__(self, flags):
        self.flags = flags

    def fit(self, train, model, cache="--no-cache"):
        return measure(*OPENSET, "fit", train, "-o", model, "--device", "cpu", cache, *self.flags)

    def predict(self, model, test, out):
        return measure(*OPENSET, "predict", model, test, "-o", out, "--device", "cpu")

    def scores(self, out):
        with out.open() as file:
            return [float(row["novelty"]) for row in csv.DictReader(file)]


class Peer:
    def __init__(self, command):
        self.command = command

    def fit(self, train, model):
        return measure(*self.command, "fit", train, model)

    def predict(self, model, test, out):
        return measure(*self.command, "predict", model, test, out)

    def scores(self, out):
        return np.loadtxt(out)


def job(tool, scratch, test, unknown):
    model, out = (scratch / f"{type(tool).__name__}{end}" for end in (".model", ".csv"))
    fit, predict = tool.fit(scratch / "train", model), tool.predict(model, test, out)
    auroc = roc_auc_score(unknown, tool.scores(out)) if any(unknown) else None
    cold = min(tool.predict(model, scratch / "one", out).seconds for _ in range(COLD_ROUNDS))
    return fit, predict, cold, auroc


def fit_again(tool, scratch):
    """With a cache that knows all but the last few files. The peers have none."""
    train, model = scratch / "train", scratch / "model"
    files = sorted(train.glob("*/*"))
    hidden = {f: f.with_name(f".{f.name}") for f in files[:: len(files) // ADDED][:ADDED]}
    for file, name in hidden.items():
        file.rename(name)
    tool.fit(train, model, "--cache")
    for file, name in hidden.items():
        name.rename(file)
    return tool.fit(train, model, "--cache").seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train/ and test/")
    parser.add_argument("--peer", required=True, help="such as 'python benchmarks/peer_pyod.py'")
    parser.add_argument("--classes", help="A,B: learn only these, so that the rest are unknown")
    parser.add_argument("--ours", nargs="+", default=["", "--preset fast"], help="flags of fit")
    arguments = parser.parse_args()
    train, test = arguments.data / "train", arguments.data / "test"
    known = arguments.classes.split(",") if arguments.classes else [p.name for p in train.iterdir()]
    tests = sorted(test.glob("*/*"), key=str)
    unknown = [path.parent.name not in known for path in tests]
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ |= {"CUDA_VISIBLE_DEVICES": "", "OPENSET_CACHE": str(scratch / "cache")}
        for name in known:
            shutil.copytree(train / name, scratch / "train" / name)
        for name, files in (("one", tests[:1]), ("few", tests[:3])):
            (scratch / name / "a").mkdir(parents=True)
            for file in files:
                shutil.copy(file, scratch / name / "a")
        peer = job(Peer(shlex.split(arguments.peer)), scratch, test, unknown)
        columns = "Fit", "Predict", "Both", "One image", "Fit again", "Memory, fit", "and predict"
        show("", *columns, "AUROC", "First use")
        show(*["---"] * (len(columns) + 3))
        show_row("peer", peer, peer[0].seconds, None, "")
        for flags in arguments.ours:
            tool = Ours(shlex.split(flags))
            first = tool.fit(scratch / "few", scratch / "model").seconds  # with the export
            ours = job(tool, scratch, test, unknown)
            show_row(f"openset {flags}", ours, fit_again(tool, scratch), peer, f"{first:.0f} s")


def figures(result, again):
    fit, predict, cold, _ = result
    times = [fit.seconds, predict.seconds, fit.seconds + predict.seconds, cold, again]
    return [(each, "s") for each in times] + [(each.megabytes, "MB") for each in (fit, predict)]


def show_row(name, result, again, peer, first):
    cells = [
        f"{value:.{3 if unit == 's' else 4}g} {unit}" for value, unit in figures(result, again)
    ]
    if peer:
        pairs = zip(cells, figures(result, again), figures(peer, peer[0].seconds), strict=True)
        cells = [f"{cell} ({theirs / ours:.1f}x)" for cell, (ours, _), (theirs, _) in pairs]
    show(name.strip(), *cells, result[3] or "", first)


if __name__ == "__main__":
    sys.exit(main())
