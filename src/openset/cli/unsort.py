"""``openset unsort``."""

from pathlib import Path
from typing import Annotated

import typer

from openset.base.errors import counted
from openset.cli import terminal
from openset.workflows import sorting


def unsort(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What was given to --sort-into.")],
) -> None:
    """Undo --sort-into: move the files back, and delete the copies."""
    terminal.say(f"Undid the sorting of {counted(sorting.unsort(folder), 'file')}.")
    if (folder / sorting.RECORD).exists():
        raise typer.Exit(1)
