"""DOC beside the frozen features that it starts from, with and without a reference set.

doc.py BACKBONE REFERENCE SET...

It prints each set's mean one-class AUROC, and last the error that is left of the frozen features'.
"""

import sys

import numpy as np
from tasks import show

from openset.executors.executor import LocalExecutor
from openset.model.config import Config
from openset.workflows.benchmark.entries import Entry
from openset.workflows.benchmark.running import run_benchmark
from openset.workflows.benchmark.splits import Choice, read_protocols

SCORERS = ("templates", "mahalanobis", "support")


def main(backbone, reference, *folders):
    ways = {
        "frozen": ("frozen", {}),
        "DOC": ("doc", {"reference": reference}),
        "DOC, no reference": ("doc", {}),
    }
    entries = [
        Entry(
            Config(
                method=method,
                scorer=scorer,
                backbone=backbone,
                settings={"precision": "auto", **own},
            )
        )
        for scorer in SCORERS
        for method, own in ways.values()
    ]
    executor, columns = LocalExecutor.on("cpu", cache=True), []
    for folder in folders:
        protocols = read_protocols(folder, "one-class", Choice(), [0])
        rows = run_benchmark(protocols, entries, executor).rows
        columns.append(
            [[r.mean[k] for k in ("auroc", "unknown_recall", "false_alarm_rate")] for r in rows]
        )
    figures = np.transpose(columns, (1, 2, 0)).reshape(len(SCORERS), len(ways), 3, -1)
    show("", *folders, "Error left", "Caught", "False alarms")
    for scorer, block in zip(SCORERS, figures, strict=True):
        for way, (auroc, caught, alarms) in zip(ways, block, strict=True):
            left = (1 - auroc).sum() / (1 - block[0, 0]).sum()
            shares = (f"{each:.1%}" for each in (left, caught.mean(), np.median(alarms)))
            show(f"`{scorer}`, {way}", *auroc, *shares)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 3 else sys.exit(__doc__)
