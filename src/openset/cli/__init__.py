"""The command line. Each command has a module, which parses its flags, calls a workflow and prints.

A command's docstring and its parameters' ``help`` are its ``--help``. The exit status is:

- 0 if it is done;
- 1 if it is done, but some inputs could not be read;
- 2 if it refused, with one line that names the cause and the remedy;
- 3 if openset itself has a fault;
- 4 if ``drift --fail-on-drift`` found drift.
"""

import gc
import glob
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from itertools import pairwise
from typing import Annotated

import typer

from openset import __version__
from openset.base.errors import OpensetError
from openset.base.streams import cpu_quota, usable_cores
from openset.cli import terminal
from openset.cli.force import with_force

# Exit statuses.
_REFUSED = 2
_FAULT = 3
# In the order of ``--help``. Each is a function of that name, in a module of that name.
_COMMANDS = (
    "app",
    "fit",
    "predict",
    "evaluate",
    "audit",
    "drift",
    "add",
    "remove",
    "rename",
    "calibrate",
    "compare",
    "info",
    "export",
    "serve",
    "watch",
    "unsort",
    "benchmark",
    "demo",
)
_WRITE_NO_FILE = ("app", "drift", "info")  # all the other commands take --force


def _app(arguments: Sequence[str]) -> typer.Typer:
    """Build the command line. Only the named command is imported, so that it starts sooner."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    named = [name for name in _COMMANDS if name in arguments[:1]]
    for name in named or _COMMANDS:
        command = getattr(import_module(f"openset.cli.{name}"), name)
        app.command()(command if name in _WRITE_NO_FILE else with_force(command))
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        terminal.say(f"openset {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Learn what is known from your examples, and then spot what is not.

    For each new image, call graph or row of a table, openset answers with a known class or with
    'unknown'. You choose how often a known sample may wrongly be called unknown, which is a false
    alarm. Start with 'openset demo', or with 'openset app' to work in a browser.
    """


def run(arguments: Sequence[str]) -> int:
    """Run one command, and turn any error into a message and an exit status.

    Parameters
    ----------
    arguments : sequence of str
        The words that follow ``openset`` on the command line.

    Returns
    -------
    int
        The exit status, as this module's docstring lists them.

    Examples
    --------
    >>> run(["--version"])
    openset ...
    0
    """
    try:
        _check_none_is_empty(arguments)
        with terminal.showing_progress_and_warnings():
            _app(arguments)(list(arguments), prog_name="openset")
    except SystemExit as stop:  # Typer ends every command in this way, even one that succeeds
        return int(stop.code or 0)
    except OpensetError as error:
        terminal.note(f"error: {error}")
        return _REFUSED
    except MemoryError:
        terminal.note("error: out of memory; close other programs, or use a smaller --size")
        return _REFUSED
    except Exception:  # noqa: BLE001 - the exit status tells our faults from refusals
        traceback.print_exc()
        terminal.note("error: this is a fault in openset; please report it with the lines above")
        return _FAULT
    return 0


def _check_none_is_empty(arguments: Sequence[str]) -> None:
    """Refuse an empty argument, which as a path would stand for the working folder."""
    for before, argument in pairwise(["openset", *arguments]):
        if not argument:
            raise OpensetError(
                f"the argument after {before} is empty; if it is a variable, check that it is set"
            )


def expand_wildcards(arguments: Sequence[str]) -> list[str]:
    """Expand ``*`` and ``?`` in file names, which Windows leaves to each program.

    Parameters
    ----------
    arguments : sequence of str
        The words of the command line.

    Returns
    -------
    list of str
        The same words, with each pattern replaced by the names that match it, in sorted order. A
        pattern that matches nothing stays as it is.
    """
    names = []
    for argument in arguments:
        matches = []
        if "*" in argument or "?" in argument:
            pattern = argument.replace("[", "[[]")  # a bracket in a name stands for itself
            matches = sorted(glob.glob(pattern))  # noqa: PTH207 - it may be absolute
        names += matches or [argument]
    return names


def _run_on_windows(arguments: Sequence[str]) -> int:
    """Run a command with its wildcards expanded, and explain a quote that Windows has misread."""
    status = run(expand_wildcards(arguments))
    # Windows takes the end of "my photos\" for a quote within the name, and not for its end.
    misread = [argument for argument in arguments if '"' in argument]
    if status == _REFUSED and misread:
        terminal.note(
            f"Windows read this as one name: {misread[0]}; leave out the backslash at the end of "
            "a name in quotes"
        )
    return status


def main() -> None:
    """Set up the process, run the command in ``sys.argv``, and exit with its status."""
    signal.signal(signal.SIGTERM, terminal.Terminated.throw)
    # pydantic's search for plugins would read the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    if cpu_quota():  # BLAS and PyTorch would start a thread for each of the host's cores
        os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))
    # Collect garbage less often, since starting makes many objects and nearly all of them last.
    gc.set_threshold(50_000)
    status = _run_on_windows(sys.argv[1:]) if sys.platform == "win32" else run(sys.argv[1:])
    gc.freeze()  # or the exit would spend a tenth of a second collecting
    sys.exit(status)
