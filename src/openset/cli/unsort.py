"""The command ``openset unsort``, which undoes the sorting of files into folders."""

from pathlib import Path
from typing import Annotated

import typer

from openset.base.errors import counted
from openset.cli import terminal
from openset.workflows import sorting


def unsort(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="DIR",
            help="The folder that was given to --sort-into, or that 'audit --apply' cleaned.",
        ),
    ],
) -> None:
    """Undo --sort-into or 'audit --apply'.

    Files that were moved go back to where they came from, and copies are deleted.
    """
    undone = sorting.undo_audits_or_sort(folder)
    terminal.say(f"Undid the sorting of {counted(undone.done, 'file')}.")
    if undone.left:
        raise typer.Exit(1)
