"""The default's accuracy and false alarms over several sets, as a Markdown table."""

import json
import subprocess
import sys
from itertools import takewhile
from pathlib import Path
from statistics import fmean

from tasks import show

RATE = 0.05
FIGURES = {
    "one-class": ["unknown_recall", "auroc"],
    "open-set": ["unknown_recall", "auroc", "closed_set_accuracy"],
}


def row_of(kind, folder, flags):
    command = [sys.executable, "-m", "openset", "benchmark", kind, folder, "--json", *flags]
    return json.loads(subprocess.check_output(command))["rows"][0]


def pooled(runs):
    shares = [run["figures"]["false_alarm_rate"] for run in runs]
    return fmean(shares, [run["known_samples"] for run in runs])


def main(folders, flags):
    show("", *(Path(folder).name for folder in folders), "All")
    show(*["---"] * (len(folders) + 2))
    for kind, figures in FIGURES.items():
        rows = [row_of(kind, folder, flags) for folder in folders]
        for figure in figures:
            means = [row["mean"][figure] for row in rows]
            show(f"{kind} {figure}", *means, fmean(means))
        enough = [run for row in rows for run in row["runs"] if run["expected_rate"] <= RATE]
        rates = [*(pooled(row["runs"]) for row in rows), pooled(enough)]
        show(f"{kind} false alarms", *(f"{rate:.1%}" for rate in rates))


if __name__ == "__main__":
    sets = list(takewhile(lambda word: not word.startswith("-"), sys.argv[1:]))
    main(sets or sys.exit("usage: accuracy.py SET... [FLAG...]"), sys.argv[1 + len(sets) :])
