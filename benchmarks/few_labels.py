"""FD with few labels a class, with and without pre-training on unlabelled images.

few_labels.py PACKED_SET UNLABELLED_COUNT A,B,C...

Each A,B,C is one task's known classes. The unlabelled images are of those classes too.
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tasks import show

from openset.executors.executor import LocalExecutor
from openset.model.config import Config
from openset.samples.splits import turns_in_class
from openset.workflows.benchmark.entries import Entry
from openset.workflows.benchmark.running import run_benchmark
from openset.workflows.benchmark.splits import Choice, read_protocols

FIGURES = ("auroc", "unknown_recall", "false_alarm_rate", "closed_set_accuracy")
TESTED = 3000


def main(data, count, *tasks):
    (whole,) = read_protocols(data, "open-set", Choice([task.split(",") for task in tasks]), [0])
    turns, results = turns_in_class(whole.train.labels), {}
    with TemporaryDirectory() as scratch:
        for known in whole.tasks:
            pool = Path(scratch, f"{'-'.join(known)}.npz")
            others = whole.train[whole.train.among(known) & (turns >= 100)].sources[: int(count)]
            np.savez(pool, x=[source.pixels for source in others])
            ways = {"none": {"pretext": "none"}, "FD": {"unlabelled": str(pool)}}
            entries = [Entry(Config(method="fd", settings=each)) for each in ways.values()]
            for labels in (10, 100):
                train, test = whole.train[turns < labels], whole.test[np.arange(TESTED)]
                protocol = replace(whole, train=train, test=test, tasks=[known])
                rows = run_benchmark([protocol], entries, LocalExecutor.on("cpu", cache=True)).rows
                for way, row in zip(ways, rows, strict=True):
                    results.setdefault((labels, way), []).append([row.mean[k] for k in FIGURES])
    show("Labels a class", "Pre-training", *FIGURES)
    for (labels, way), found in results.items():
        show(str(labels), way, *np.mean(found, axis=0))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 3 else sys.exit(__doc__)
