"""Printing for the commands: results on standard output, progress and warnings on standard error.

Text may hold file names that others chose, so control characters in it are printed as escapes.
"""

import errno
import json
import logging
import math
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

# What would break a line or be obeyed by a terminal, and the surrogates that cannot be encoded.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_MOST_UNREADABLE_LISTED = 10
_CLOSED_PIPE = 141  # what a shell reports for a program that SIGPIPE ended
_NEVER_WRAPS = 10_000  # the width, in characters, that a table is laid out for


class Terminated(SystemExit):
    """The exception that SIGTERM raises, so that clean-up runs and no half-written file is left."""

    @classmethod
    def throw(cls, number: int, frame: object) -> None:
        """Raise this exception. This is the handler to give to ``signal.signal``.

        Parameters
        ----------
        number : int
            The signal's number.
        frame : object
            The frame that was interrupted, which is not used.

        Raises
        ------
        Terminated
            Always, with the exit status that a shell reports for that signal.
        """
        raise cls(128 + number)


def _printable(text: object, stream: TextIO) -> str:
    """Put text on one line, with nothing in it that a terminal would obey."""
    escaped = _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], str(text))
    encoding = stream.encoding or "utf-8"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


@contextmanager
def results() -> Iterator[TextIO]:
    """Open a block that writes to standard output, which may be a closed pipe or a full disk.

    Yields
    ------
    TextIO
        Standard output. It is flushed when the block ends.

    Raises
    ------
    typer.Exit
        If the reader has closed the pipe, as ``head`` does. The command then ends quietly.
    OpensetError
        If writing fails for any other reason.
    """
    try:
        yield sys.stdout
        sys.stdout.flush()
    except OSError as error:
        # Python flushes standard output at exit, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if _is_closed_pipe(error):
            raise typer.Exit(_CLOSED_PIPE) from error
        raise OpensetError(f"cannot write the results: {cause_of(error)}; use -o") from error


def _is_closed_pipe(error: OSError) -> bool:
    # Windows reports a closed pipe as an invalid argument.
    as_on_windows = sys.platform == "win32" and error.errno == errno.EINVAL
    return as_on_windows or isinstance(error, BrokenPipeError)


def say(*lines: str) -> None:
    """Print results on standard output.

    Parameters
    ----------
    *lines : str
        The lines, without line ends. An empty string gives a blank line.
    """
    with results() as out:
        out.writelines(_printable(line, out) + "\n" for line in lines)


def say_json(value: object) -> None:
    """Print a result on standard output as indented JSON.

    Parameters
    ----------
    value : object
        Anything that ``json.dumps`` takes.
    """
    with results() as out:
        out.write(json.dumps(value, indent=2) + "\n")


def say_table(
    header: Sequence[str] | None, rows: Iterable[Sequence[object]], text_columns: int = 1
) -> None:
    """Print a table on standard output, with its columns aligned and never wrapped.

    Parameters
    ----------
    header : sequence of str, or None
        The columns' headings. With None the table has none, and must have at least one row.
    rows : iterable of sequence
        The cells of each row, which are printed as strings.
    text_columns : int, default=1
        How many of the first columns are aligned to the left. The others hold numbers, and are
        aligned to the right.
    """
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    cells = [[Text(_printable(cell, sys.stdout)) for cell in row] for row in rows]
    columns = [
        Column(
            Text(_printable(name, sys.stdout)), justify="left" if number < text_columns else "right"
        )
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
    """Print a remark on standard error, where it does not mix with piped results.

    Parameters
    ----------
    line : str
        The remark, without a line end.
    """
    print(_printable(line, sys.stderr), file=sys.stderr, flush=True)


def size_in_words(byte_count: int) -> str:
    """Give a file's size as a message shows it.

    Parameters
    ----------
    byte_count : int
        The size in bytes.

    Returns
    -------
    str
        The size in megabytes, or for a smaller file in kilobytes. Those are rounded up, so that a
        tiny file does not look empty.

    Examples
    --------
    >>> [size_in_words(count) for count in (120, 23_000, 999_999, 88_640_000)]
    ['1 kB', '23 kB', '1.0 MB', '88.6 MB']
    """
    kilobytes = math.ceil(byte_count / 1000)
    if kilobytes < 1000:
        return f"{kilobytes} kB"
    return f"{byte_count / 1e6:.1f} MB"


def skipped_in_words(count: int, noun: str) -> str:
    """Say how many files or hidden folders were not taken as samples.

    Parameters
    ----------
    count : int
        The number of files and folders that are hidden or of another kind.
    noun : str
        The word for one sample, such as "image".

    Returns
    -------
    str
        A sentence without its full stop.
    """
    return f"Skipped {counted(count, 'item')} (hidden, or not {noun}s)"


def report_unreadable(unreadable: Mapping[str, str]) -> None:
    """Warn of the inputs that could not be read, as the last step of a command.

    Parameters
    ----------
    unreadable : mapping of str to str
        The cause for each such input, by its path. If it is empty, nothing happens.

    Raises
    ------
    typer.Exit
        With status 1, if there are any.
    """
    for path, why in list(unreadable.items())[:_MOST_UNREADABLE_LISTED]:
        note(f"warning: could not read {path}: {why}")
    if (rest := len(unreadable) - _MOST_UNREADABLE_LISTED) > 0:
        note(f"warning: could not read {counted(rest, 'other file')}; 'openset predict' lists all")
    if unreadable:
        raise typer.Exit(1)


@contextmanager
def showing_progress_and_warnings() -> Iterator[None]:
    """Show progress and openset's warnings on standard error while the block runs.

    Each warning is shown once. Other libraries' warnings and logs are hidden, since they would mean
    nothing to a user.
    """
    seen: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            note(f"warning: {message}")

    listener = bars.progress_bar if sys.stderr.isatty() else bars.progress_lines
    with warnings.catch_warnings(action="ignore"), progress.listening(listener):
        warnings.simplefilter("always", OpensetWarning)
        warnings.showwarning = show
        logging.disable(logging.ERROR)
        try:
            yield
        finally:
            logging.disable(logging.NOTSET)
