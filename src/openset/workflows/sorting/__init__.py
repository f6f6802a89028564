"""Copying or moving files into a folder for each verdict, and undoing that.

Each step is recorded before it is taken, and a file gets its new name only once it is complete. So
if the process is killed, every file is whole in one place or in both, and the next run can tell
which.
"""

from openset.workflows.sorting.record import RECORD
from openset.workflows.sorting.sorter import Sorter, sorter_for
from openset.workflows.sorting.undoing import (
    Undone,
    paths_after_sorting,
    undo_audits_or_sort,
    unsort,
)

__all__ = [
    "RECORD",
    "Sorter",
    "Undone",
    "paths_after_sorting",
    "sorter_for",
    "undo_audits_or_sort",
    "unsort",
]
