"""``openset remove``."""

from typing import Annotated

from typer import Option

from openset.base.atomic import locked
from openset.cli import options, terminal
from openset.cli.learned import learned_lines
from openset.methods.editing import without_class
from openset.model.file import check_model_path, load_model, save_model


def remove(
    model_file: options.ModelFile,
    label: Annotated[str, Option(metavar="NAME", help="The class to forget.")],
) -> None:
    """Have a model forget a class and its examples, in place."""
    check_model_path(model_file)
    with locked(model_file):
        fitted = without_class(load_model(model_file), label)
        save_model(fitted.model, model_file)
    terminal.say(f"Forgot {label}.", *learned_lines(fitted, []), f"Saved {model_file}.")
