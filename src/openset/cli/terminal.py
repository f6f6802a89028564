"""Results on standard output; progress and warnings on standard error."""

import errno
import json
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

import typer

from openset.base import progress
from openset.base.errors import OpensetError, OpensetWarning, cause_of, counted
from openset.cli import bars

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_MOST_UNREADABLE_LISTED = 10
_CLOSED_PIPE = 141  # what a shell reports for a program that SIGPIPE ended
_NEVER_WRAPS = 10_000


class Terminated(SystemExit):
    """SIGTERM raises this, since leaving by an exception removes a half-written file."""

    @classmethod
    def throw(cls, number: int, frame: object) -> None:
        raise cls(128 + number)


def _shown(text: object, stream: TextIO) -> str:
    """Put text on one line, with nothing in it that a terminal would obey."""
    escaped = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))
    encoding = stream.encoding or "utf-8"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


@contextmanager
def results() -> Iterator[TextIO]:
    """Write to standard output, which may be a closed pipe or a full disk."""
    try:
        yield sys.stdout
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        if _is_closed_pipe(error):
            raise typer.Exit(_CLOSED_PIPE) from error
        raise OpensetError(f"cannot write the results: {cause_of(error)}; use -o") from error


def _is_closed_pipe(error: OSError) -> bool:
    as_on_windows = sys.platform == "win32" and error.errno == errno.EINVAL
    return as_on_windows or isinstance(error, BrokenPipeError)


def say(*lines: str) -> None:
    with results() as out:
        out.writelines(_shown(line, out) + "\n" for line in lines)


def say_json(value: object) -> None:
    with results() as out:
        out.write(json.dumps(value, indent=2) + "\n")


def say_table(
    header: Sequence[str] | None, rows: Iterable[Sequence[object]], texts: int = 1
) -> None:
    """Print a table whose first ``texts`` columns stand to the left and the others to the right."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    cells = [[Text(_shown(cell, sys.stdout)) for cell in row] for row in rows]
    columns = [
        Column(Text(_shown(name, sys.stdout)), justify="left" if number < texts else "right")
        for number, name in enumerate(header or [""] * len(cells[0]))
    ]
    table = Table(*columns, box=None, pad_edge=False, show_header=header is not None)
    for row in cells:
        table.add_row(*row)
    console = Console(width=_NEVER_WRAPS, color_system=None)
    with console.capture() as capture:
        console.print(table)
    say(*(line.rstrip() for line in capture.get().splitlines()))


def note(line: str) -> None:
    print(_shown(line, sys.stderr), file=sys.stderr, flush=True)


def finish(unreadable: Mapping[str, str]) -> None:
    """End with status 1 if some inputs could not be read."""
    for path, why in list(unreadable.items())[:_MOST_UNREADABLE_LISTED]:
        note(f"warning: could not read {path}: {why}")
    if (rest := len(unreadable) - _MOST_UNREADABLE_LISTED) > 0:
        note(f"warning: could not read {counted(rest, 'other file')}; 'openset predict' lists all")
    if unreadable:
        raise typer.Exit(1)


@contextmanager
def attached() -> Iterator[None]:
    """Show progress, and each of our warnings once. Other libraries' are not for our users."""
    seen: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            note(f"warning: {message}")

    listener = bars.live if sys.stderr.isatty() else bars.logged
    with warnings.catch_warnings(action="ignore"), progress.listening(listener):
        warnings.simplefilter("always", OpensetWarning)
        warnings.showwarning = show
        logging.disable(logging.ERROR)
        try:
            yield
        finally:
            logging.disable(logging.NOTSET)
