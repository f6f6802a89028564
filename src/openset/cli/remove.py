"""``openset remove``."""

from typing import Annotated

from typer import Argument, Option

from openset.base.errors import OpensetError, listed
from openset.cli import options, terminal
from openset.cli.learned import learned_lines
from openset.workflows import update


def remove(
    model_file: options.ModelFile,
    more: Annotated[list[str] | None, Argument(metavar="[PATH]...", hidden=True)] = None,
    label: Annotated[str | None, Option(metavar="NAME", help="The class to forget.")] = None,
    file: Annotated[
        list[str] | None, Option(metavar="PATH...", help="Training files, or folders, to forget.")
    ] = None,
) -> None:
    """Have a model forget a class, or some of its examples, in place."""
    if (label is None) == (not file) or (more and not file):
        raise OpensetError("say what to forget, with either --label NAME or --file PATH...")
    paths = [*(file or ()), *(more or ())]
    model = update.updated_file(
        model_file,
        lambda old: update.remove_files(old, paths) if label is None else update.remove(old, label),
    )
    forgot = listed(paths, 3) if label is None else label
    terminal.say(f"Forgot {forgot}.", *learned_lines(model), f"Saved {model_file}.")
