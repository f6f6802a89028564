"""``openset unsort``."""

from pathlib import Path
from typing import Annotated

import typer

from openset.base.errors import counted
from openset.cli import terminal
from openset.workflows import sorting


def unsort(
    folder: Annotated[
        Path,
        typer.Argument(metavar="DIR", help="What was given to --sort-into, or to audit --apply."),
    ],
) -> None:
    """Undo --sort-into or audit --apply: move the files back, and delete the copies."""
    undone = sorting.undo_latest(folder)
    terminal.say(f"Undid the sorting of {counted(undone.done, 'file')}.")
    if undone.left:
        raise typer.Exit(1)
