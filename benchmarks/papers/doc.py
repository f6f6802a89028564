"""DOC beside the frozen features that it starts from, with and without references.

Each of three scorers is run on each set's one-class tasks, and a set's column is the mean AUROC.
"Error left" is the sum of 1 - AUROC over the sets, as a share of the frozen features' sum. The
share caught is the sets' mean, and the false alarms are their median.

It needs a reference set of varied photos, such as one picture of each ImageNet class.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument

from benchmarks.helpers.command_line import Sets, command
from benchmarks.helpers.markdown import print_row
from benchmarks.helpers.protocols import read_protocol
from openset.executors.executor import LocalExecutor
from openset.model.config import Config
from openset.workflows.benchmark.entries import Entry
from openset.workflows.benchmark.running import run_benchmark

SCORERS = ("templates", "mahalanobis", "support")


def make_entries(backbone, reference):
    """Return what is compared, by its scorer and the name of its way of training."""
    ways = {
        "frozen": ("frozen", {}),
        "DOC": ("doc", {"reference": str(reference)}),
        "DOC, no reference": ("doc", {}),
    }
    entries = {}
    for scorer in SCORERS:
        for way, (method, further_settings) in ways.items():
            settings = {"precision": "auto", **further_settings}
            config = Config(method=method, scorer=scorer, backbone=backbone, settings=settings)
            entries[scorer, way] = Entry(config)
    return entries


@command(__doc__)
def main(
    backbone: Annotated[str, Argument(metavar="BACKBONE", help="Such as dinov2-small.")],
    reference: Annotated[
        Path, Argument(metavar="REFERENCE", exists=True, help="The reference set's folder.")
    ],
    sets: Sets,
) -> None:
    entries = make_entries(backbone, reference)
    executor = LocalExecutor.on("cpu", cache=True)
    columns = []
    for folder in sets:
        protocol = read_protocol(folder, "one-class")
        rows = run_benchmark([protocol], list(entries.values()), executor).rows
        columns.append({key: row.mean for key, row in zip(entries, rows, strict=True)})

    def across_sets(scorer, way, figure):
        return np.array([column[scorer, way][figure] for column in columns])

    print_row("", *(folder.name for folder in sets), "Error left", "Caught", "False alarms")
    for scorer, way in entries:
        aurocs = across_sets(scorer, way, "auroc")
        frozen_aurocs = across_sets(scorer, "frozen", "auroc")
        error_left = (1 - aurocs).sum() / (1 - frozen_aurocs).sum()
        caught = across_sets(scorer, way, "unknown_recall").mean()
        false_alarms = np.median(across_sets(scorer, way, "false_alarm_rate"))
        shares = [f"{share:.1%}" for share in (error_left, caught, false_alarms)]
        print_row(f"`{scorer}`, {way}", *aurocs, *shares)
