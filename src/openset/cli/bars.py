"""Progress with time left: bars on a terminal, an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BETWEEN_LINES = 10
_showing: list["Progress"] = []  # a task inside another joins its display


@contextmanager
def live(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    with ExitStack() as stack:
        if not _showing:
            _showing.append(stack.enter_context(_display()))
            stack.callback(_showing.clear)
        display = _showing[0]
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
def logged(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    start = last = time.monotonic()
    done = 0

    def advance() -> None:
        nonlocal done, last
        done += 1
        if total and (now := time.monotonic()) - last >= _SECONDS_BETWEEN_LINES:
            last, left = now, timedelta(seconds=round((now - start) / done * (total - done)))
            print(f"{description} {done:,}/{total:,}, {left} left", file=sys.stderr, flush=True)

    if total is None:
        print(description, file=sys.stderr, flush=True)
    yield advance
