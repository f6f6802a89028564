"""``openset remove``."""

from typing import Annotated

from typer import Option

from openset.cli import options, terminal
from openset.cli.learned import learned_lines
from openset.workflows import update


def remove(
    model_file: options.ModelFile,
    label: Annotated[str, Option(metavar="NAME", help="The class to forget.")],
) -> None:
    """Have a model forget a class and its examples, in place."""
    model = update.updated_file(model_file, lambda model: update.remove(model, label))
    terminal.say(f"Forgot {label}.", *learned_lines(model), f"Saved {model_file}.")
