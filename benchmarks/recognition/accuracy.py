"""The accuracy and the false alarms of the default, over several sets.

It runs 'openset benchmark' on each set's one-class and open-set tasks, and prints one column a set.
A figure is the mean over the set's tasks. The false alarms are pooled over the known test pictures,
and their last column leaves out the tasks with too few training pictures for a rate of 5%.

Flags after the sets, such as --preset best, are passed on to 'openset benchmark'.
"""

import json
import subprocess
from itertools import takewhile
from pathlib import Path
from statistics import fmean
from typing import Annotated

from typer import Argument, BadParameter

from benchmarks.helpers.command_line import command
from benchmarks.helpers.markdown import print_row
from benchmarks.helpers.processes import OPENSET
from benchmarks.helpers.protocols import FALSE_ALARM

FIGURES = {
    "one-class": ["unknown_recall", "auroc"],
    "open-set": ["unknown_recall", "auroc", "closed_set_accuracy"],
}


def run_tasks(kind, folder, flags):
    """Run 'openset benchmark', and return its first row: each task's run, and their means."""
    printed = subprocess.check_output([*OPENSET, "benchmark", kind, folder, "--json", *flags])
    return json.loads(printed)["rows"][0]


def format_pooled_false_alarms(runs):
    """Write the share of all the runs' known test pictures that were flagged."""
    if not runs:
        return ""
    rates = [run["figures"]["false_alarm_rate"] for run in runs]
    weights = [run["known_samples"] for run in runs]
    return f"{fmean(rates, weights):.1%}"


@command(__doc__, ignore_unknown_options=True)
def main(
    words: Annotated[list[str], Argument(metavar="SET", help="Sets of classes, then any flags.")],
) -> None:
    folders = list(takewhile(lambda word: not word.startswith("-"), words))
    flags = words[len(folders) :]
    if not folders:
        raise BadParameter("name at least one set before the flags")
    print_row("", *(Path(folder).name for folder in folders), "All")
    print_row(*["---"] * (len(folders) + 2))
    for kind, figures in FIGURES.items():
        results = [run_tasks(kind, folder, flags) for folder in folders]
        for figure in figures:
            means = [result["mean"][figure] for result in results]
            print_row(f"{kind} {figure}", *means, fmean(means))
        all_runs = [run for result in results for run in result["runs"]]
        large_enough = [run for run in all_runs if run["expected_rate"] <= FALSE_ALARM]
        by_set = [format_pooled_false_alarms(result["runs"]) for result in results]
        print_row(f"{kind} false alarms", *by_set, format_pooled_false_alarms(large_enough))
