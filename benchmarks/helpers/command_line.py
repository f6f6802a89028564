"""The making of a benchmark's command line, and the arguments that several of them take.

A peer's own Python imports this file too, so it must not import openset.
"""

import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

_SET_HELP = "holds train/CLASS/, test/CLASS/ and splits.json."
OneSet = Annotated[Path, Argument(metavar="SET", exists=True, help=f"A folder that {_SET_HELP}")]
Sets = Annotated[list[Path], Argument(metavar="SET", exists=True, help=f"Each {_SET_HELP}")]
PartSets = Annotated[
    list[Path],
    Argument(metavar="SET", exists=True, help="Each holds train/good/ and test/KIND/."),
]
TrainingSets = Annotated[
    list[Path], Argument(metavar="SET", exists=True, help="Each holds train/CLASS/.")
]
WholeSet = Annotated[
    Path,
    Argument(
        metavar="WHOLE_SET",
        exists=True,
        help="A large set that comes with a test part, such as Fashion-MNIST's IDX files.",
    ),
]
KnownClasses = Annotated[str, Argument(metavar="A,B,C", help="The known classes.")]
ModelFile = Annotated[
    Path, Argument(metavar="MODEL", exists=True, help="A file that 'openset fit' wrote.")
]
Photos = Annotated[Path, Argument(metavar="FOLDER", exists=True, help="A folder of photos.")]


def command_with_jobs(explanation: str | None) -> Typer:
    """Make a command line whose first argument names a job. Its ``command()`` adds each job."""
    return Typer(
        help=explanation,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"max_content_width": 100},
    )


def command(explanation: str | None, **parsing: bool) -> Callable[[Callable[..., None]], Typer]:
    """Make a decorator that turns a function into a command line with that help.

    ``parsing`` holds settings of typer's context, such as ``ignore_unknown_options``.
    """

    def decorate(function: Callable[..., None]) -> Typer:
        program = command_with_jobs(explanation)
        settings = {"max_content_width": 100, **parsing}
        program.command(help=explanation, context_settings=settings)(function)
        return program

    return decorate


def require(*modules: str) -> None:
    """End the program if a module is missing, before any long work has been done.

    What openset does not install is imported only inside the function that uses it, so that the
    help works without it.
    """
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        sys.exit(f"error: cannot import {', '.join(missing)}; --help says what to install")
