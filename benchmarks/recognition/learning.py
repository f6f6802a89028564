"""What --adapt and ten examples of the unknown add to the catch.

On each open-set task it judges batches with and without --adapt: the whole test set, its known
samples alone, and those with 10% or 2% unknowns. It then teaches ten examples of the unknown,
either from all the unknown classes, or from half of them while the other half is tested.

A cell is AUROC / share caught, as a mean over a set's tasks. The sets may hold pictures or call
graphs.
"""

import warnings
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from benchmarks.helpers.command_line import Sets, command
from benchmarks.helpers.files import fit_files, judge_files, model_inside, read_file_tasks
from benchmarks.helpers.markdown import format_auroc_and_catch, print_row
from benchmarks.helpers.protocols import FALSE_ALARM, Outcome
from openset import OpensetWarning

EXAMPLES = 10
UNKNOWN_SHARES = (0.1, 0.02)
DRAWS_A_SHARE = 3


class Run(NamedTuple):
    """An outcome, and its weight among the pooled false alarms.

    The weight is the count of known test samples, or 0 if the model had too few training samples to
    promise the rate.
    """

    outcome: Outcome
    weight: int


def judge(classifier, files, *, adapt=False):
    outcome = judge_files(classifier, files, adapt=adapt)
    if model_inside(classifier).calibration.expected_rate(FALSE_ALARM) > FALSE_ALARM:
        return Run(outcome, weight=0)
    return Run(outcome, weight=len(files.among(classifier.classes_).paths))


def draw_batches(task, rng):
    """Return the batches to judge, each with the name of its row."""
    known = task.test.among(task.known)
    unknown = task.test.outside(task.known)
    batches = [("all unknowns", task.test), ("no unknowns", known)]
    for share in UNKNOWN_SHARES * DRAWS_A_SHARE:
        count = max(1, round(len(known.paths) * share / (1 - share)))
        batches.append((f"{share:.0%} unknowns", known.join(unknown.draw(count, rng))))
    return batches


def run_cases(task, rng):
    """Yield the name of a row and a Run, for each case of one task."""
    train = task.train.among(task.known)
    untaught = fit_files(train)
    for name, batch in draw_batches(task, rng):
        yield name, judge(untaught, batch)
        yield f"{name}, adapted", judge(untaught, batch, adapt=True)

    others = task.train.outside(task.known)
    taught = fit_files(train, unknown=others.draw(EXAMPLES, rng).paths.tolist())
    yield "ten examples", judge(taught, task.test)

    other_classes = rng.permutation(np.unique(others.labels))
    shown = other_classes[: len(other_classes) // 2]
    if len(shown) > 0:
        taught = fit_files(train, unknown=others.among(shown).draw(EXAMPLES, rng).paths.tolist())
        yield "other kinds", judge(untaught, task.test.outside(shown))
        yield "other kinds, ten examples", judge(taught, task.test.outside(shown))


def print_case(name, runs_by_set):
    means = [
        np.mean([(run.outcome.auroc, run.outcome.caught) for run in runs], axis=0)
        for runs in runs_by_set
    ]
    cells = [format_auroc_and_catch(*pair) for pair in [*means, np.mean(means, axis=0)]]
    all_runs = [run for runs in runs_by_set for run in runs]
    rates = np.array([run.outcome.false_alarms for run in all_runs])
    weights = np.array([run.weight for run in all_runs])
    print_row(name, *cells, f"{rates @ weights / max(weights.sum(), 1):.1%}")


@command(__doc__)
def main(sets: Sets) -> None:
    warnings.simplefilter("ignore", OpensetWarning)
    runs: dict[str, dict] = defaultdict(lambda: defaultdict(list))
    for folder in sets:
        rng = np.random.default_rng(0)
        for task in read_file_tasks(folder, "open-set"):
            for name, run in run_cases(task, rng):
                runs[name][folder].append(run)
    print_row("", *(folder.name for folder in sets), "Mean", "False alarms")
    for name, by_folder in runs.items():
        print_case(name, list(by_folder.values()))
