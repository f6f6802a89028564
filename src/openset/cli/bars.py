"""Showing progress and the time left: as bars on a terminal, or as occasional lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BETWEEN_LINES = 10
# This holds the display while there is one, so that a task inside another task can join it.
_open_displays: list["Progress"] = []


@contextmanager
def progress_bar(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    """Show a task as a bar on standard error, which vanishes when the task ends.

    Parameters
    ----------
    description : str
        What is being done, such as "Encoding".
    total : int or None
        The number of items in the task, or None if that is not known.

    Yields
    ------
    callable
        The function to call each time an item is done.
    """
    with ExitStack() as stack:
        if not _open_displays:
            _open_displays.append(stack.enter_context(_display()))
            stack.callback(_open_displays.clear)
        display = _open_displays[0]
        task = display.add_task(description, total=total)
        stack.callback(display.remove_task, task)
        yield lambda: display.advance(task)


def _display() -> "Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn("{task.completed:,}/{task.total:,}"),
        progress.TimeRemainingColumn(compact=True),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )


@contextmanager
def progress_lines(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    """Show a task as a line on standard error every ten seconds, where that is not a terminal.

    Parameters
    ----------
    description : str
        What is being done, such as "Encoding".
    total : int or None
        The number of items in the task. With None, only the description is printed, once.

    Yields
    ------
    callable
        The function to call each time an item is done.
    """
    start = time.monotonic()
    last_printed = start
    done = 0

    def advance() -> None:
        nonlocal done, last_printed
        done += 1
        if not total:
            return
        now = time.monotonic()
        if now - last_printed >= _SECONDS_BETWEEN_LINES:
            last_printed = now
            left = timedelta(seconds=round((now - start) / done * (total - done)))
            print(f"{description} {done:,}/{total:,}, {left} left", file=sys.stderr, flush=True)

    if total is None:
        print(description, file=sys.stderr, flush=True)
    yield advance
