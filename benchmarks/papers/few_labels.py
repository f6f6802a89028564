"""FD with few labels, with and without pre-training on unlabelled pictures.

It trains on 10 and on 100 labelled pictures of each known class, and is tested on the set's first
3,000 test pictures. The unlabelled pictures are other training pictures of the known classes. A
figure is the mean over the tasks.

It needs a whole set in a packed form, such as Fashion-MNIST's IDX files.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
from typer import Argument

from benchmarks.helpers.command_line import WholeSet, command
from benchmarks.helpers.markdown import print_row
from benchmarks.helpers.protocols import read_protocol
from openset.executors.executor import LocalExecutor
from openset.model.config import Config
from openset.samples.splits import positions_in_class
from openset.workflows.benchmark.entries import Entry
from openset.workflows.benchmark.running import run_benchmark

FIGURES = ("auroc", "unknown_recall", "false_alarm_rate", "closed_set_accuracy")
LABELS_A_CLASS = (10, 100)
TEST_PICTURES = 3000


@command(__doc__)
def main(
    data: WholeSet,
    unlabelled_count: Annotated[
        int, Argument(metavar="UNLABELLED", help="How many unlabelled pictures there are.")
    ],
    tasks: Annotated[list[str], Argument(metavar="A,B,C", help="The known classes of each task.")],
) -> None:
    whole = read_protocol(data, "open-set", [task.split(",") for task in tasks])
    places = positions_in_class(whole.train.labels)
    is_never_labelled = places >= max(LABELS_A_CLASS)
    test = whole.test[np.arange(TEST_PICTURES)]
    results = defaultdict(list)
    with TemporaryDirectory() as scratch:
        for known in whole.tasks:
            unlabelled = whole.train[whole.train.is_of_classes(known) & is_never_labelled]
            pool = Path(scratch, f"{'-'.join(known)}.npz")
            np.savez(pool, x=[source.pixels for source in unlabelled.sources[:unlabelled_count]])
            ways = {"none": {"pretext": "none"}, "FD": {"unlabelled": str(pool)}}
            entries = [Entry(Config(method="fd", settings=settings)) for settings in ways.values()]
            for label_count in LABELS_A_CLASS:
                train = whole.train[places < label_count]
                protocol = replace(whole, train=train, test=test, tasks=[known])
                rows = run_benchmark([protocol], entries, LocalExecutor.on("cpu", cache=True)).rows
                for way, row in zip(ways, rows, strict=True):
                    results[label_count, way].append([row.mean[figure] for figure in FIGURES])
    print_row("Labels a class", "Pre-training", *FIGURES)
    for (label_count, way), by_task in results.items():
        print_row(str(label_count), way, *np.mean(by_task, axis=0))
