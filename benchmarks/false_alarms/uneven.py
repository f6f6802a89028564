"""The false alarms within classes of 200, 20 and 5 training pictures.

Three classes of each set are drawn ten times, and fitted with and without --per-class. A figure is
the mean over all the sets and draws. The sets need 200 training pictures of every class.
"""

import warnings
from functools import reduce

import numpy as np

from benchmarks.helpers.command_line import Sets, command
from benchmarks.helpers.files import Files, fit_files, judge_files, read_file_tasks
from benchmarks.helpers.markdown import print_row
from openset import OpensetWarning

CLASS_SIZES = (200, 20, 5)
DRAWS = 10


def run_draw(train, test, per_class, rng):
    """Return the false alarms within each of three random classes, followed by the catch."""
    known = rng.permutation(np.unique(train.labels))[: len(CLASS_SIZES)]
    by_class = [
        train.among([name]).draw(size, rng) for name, size in zip(known, CLASS_SIZES, strict=True)
    ]
    classifier = fit_files(reduce(Files.join, by_class), per_class=per_class)
    false_alarms = [judge_files(classifier, test.among([name])).false_alarms for name in known]
    return [*false_alarms, judge_files(classifier, test).caught]


@command(__doc__)
def main(sets: Sets) -> None:
    warnings.simplefilter("ignore", OpensetWarning)
    # Any one task holds all of its set's files.
    tasks = [read_file_tasks(folder, "open-set")[0] for folder in sets]
    print_row("", *(f"Class of {size}" for size in CLASS_SIZES), "Caught")
    for name, per_class in (("default", False), ("--per-class", True)):
        rng = np.random.default_rng(0)
        runs = [run_draw(task.train, task.test, per_class, rng) for task in tasks * DRAWS]
        print_row(name, *(f"{share:.1%}" for share in np.mean(runs, axis=0)))
