"""The command line: each command parses, calls and prints.

Exit status: 0 done; 1 done, but some inputs could not be read; 2 refused; 3 a fault of ours;
4 drift, if that was asked for.
"""

import gc
import glob
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from openset import __version__
from openset.base.errors import OpensetError
from openset.base.streams import cpu_quota, usable_cores
from openset.cli import terminal
from openset.cli.force import with_force

_REFUSED, _FAULT = 2, 3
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
    for name in [name for name in _COMMANDS if name in arguments[:1]] or _COMMANDS:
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
    """Show it folders of what you know. For each new image or call graph it answers a known
    class or 'unknown', at a false-alarm rate that you choose."""


def run(arguments: Sequence[str]) -> int:
    """Run one command and give its exit status."""
    try:
        with terminal.attached():
            _app(arguments)(list(arguments), prog_name="openset")
    except SystemExit as stop:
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


def expanded(arguments: Sequence[str]) -> list[str]:
    """Expand ``*`` and ``?`` in names, which Windows leaves to each program."""
    patterns = (each.replace("[", "[[]") if {"*", "?"} & {*each} else "" for each in arguments)
    found = (sorted(glob.glob(each)) for each in patterns)  # noqa: PTH207 - it may be absolute
    return [name for each, names in zip(arguments, found, strict=True) for name in names or [each]]


def _run_on_windows(arguments: Sequence[str]) -> int:
    status = run(expanded(arguments))
    # Windows takes the end of "my photos\" for a quote within the name, and not for its end.
    if status == _REFUSED and (misread := [each for each in arguments if '"' in each]):
        terminal.note(
            f"Windows read this as one name: {misread[0]}; leave out the backslash at the end of "
            "a name in quotes"
        )
    return status


def main() -> None:
    signal.signal(signal.SIGTERM, terminal.Terminated.throw)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # the search reads every package
    if cpu_quota():  # BLAS and PyTorch would start a thread for each of the host's cores
        os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))
    gc.set_threshold(50_000)  # starting makes many objects, and next to no garbage
    status = _run_on_windows(sys.argv[1:]) if sys.platform == "win32" else run(sys.argv[1:])
    gc.freeze()  # or the exit would spend a tenth of a second collecting
    sys.exit(status)
