"""The command ``openset rename``, which renames or merges a saved model's classes."""

from typing import Annotated

from typer import Argument

from openset.base.errors import listed
from openset.cli import options, terminal
from openset.model.file.updating import update_model_file
from openset.workflows import update


def rename(
    model_file: options.ModelFile,
    old: Annotated[str, Argument(metavar="OLD", help="The class to rename.")],
    new: Annotated[
        str, Argument(metavar="NEW", help="Its new name, or the class to merge it into.")
    ],
    output: options.NewModel = None,
) -> None:
    """Give a class another name, or merge it into another class."""
    model = update_model_file(model_file, lambda model: update.rename(model, old, new), output)
    terminal.say(
        f"{old} is now {new}. The classes are {listed(model.classes, 12)}.",
        f"Saved {output or model_file}.",
    )
