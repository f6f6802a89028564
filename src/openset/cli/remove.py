"""The command ``openset remove``, which makes a saved model forget a class or some samples."""

from typing import Annotated

from typer import Argument, Option

from openset.base.errors import OpensetError, listed
from openset.cli import options, terminal
from openset.cli.learned import learned_lines
from openset.model.file.updating import update_model_file
from openset.model.model import Model
from openset.workflows import update


def remove(
    model_file: options.ModelFile,
    # An option takes one value, so the further paths of "--file A B C" arrive as arguments.
    more: Annotated[list[str] | None, Argument(metavar="[PATH]...", hidden=True)] = None,
    label: Annotated[str | None, Option(metavar="NAME", help="The class to forget.")] = None,
    file: Annotated[
        list[str] | None, Option(metavar="PATH...", help="The training files or folders to forget.")
    ] = None,
    suspects: Annotated[
        bool, Option("--suspects", help="Forget all the files that fit asked you to check.")
    ] = False,
    output: options.NewModel = None,
) -> None:
    """Make a model forget a class, or some of its examples."""
    choices_made = sum([label is not None, bool(file), suspects])
    if choices_made != 1 or (more and not file):
        raise OpensetError(
            "say what to forget, with either --label NAME, --file PATH... or --suspects"
        )
    paths = [*(file or ()), *(more or ())]

    def change(model: Model) -> Model:
        if label is not None:
            return update.remove(model, label)
        if not suspects:
            return update.remove_files(model, paths)
        paths[:] = [suspect.path for suspect in model.suspects]  # for the message below
        return update.remove_suspects(model)

    model = update_model_file(model_file, change, output)
    saved = output or model_file
    forgot = listed(paths, 3) if label is None else label
    terminal.say(f"Forgot {forgot}.", *learned_lines(model, saved), f"Saved {saved}.")
